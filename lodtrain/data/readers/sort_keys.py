"""The texts of `order_by` as moments to sort by. A form is accepted only if every value has it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np

from lodtrain.data.conventions import Reading
from lodtrain.data.numbers import Mark, NumberReader
from lodtrain.data.options import DataOptions
from lodtrain.data.times import DAY, HOUR, Form
from lodtrain.errors import UserError, Where, log

_DAYS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *(
        form.replace("M", month)
        for month in ("%b", "%B")
        for form in ("%d M %Y", "M %d %Y", "%d M %y", "M %Y")
    ),
)
_EITHER_FIRST = {"%d %m %y", "%m %d %y"}
MONTH = re.compile(r"(0[1-9]|1[0-2])\.(19|20)\d\d")
_QUARTER = re.compile(r"(\d{4})[- ]?Q([1-4])", re.I)
_MIDNIGHT = re.compile(r"[ T]00:00(:00)?$")
_SPAN = re.compile(r"(\d+) days?")
_CLOCK = re.compile(
    r"(?:^|[ T,]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?([a-z]{1,5})? ?(?:([-+])(\d\d?):?(\d\d)?)?$",
    re.I,
)
# Hours east of UTC. Some names stand for several zones, but the rows of one zone sort alike under any offset.
_ZONES = {
    name: float(hours)
    for name, hours in re.findall(
        r"([A-Z]+)([-+][\d.]+)",
        "Z+0 UTC+0 GMT+0 WET+0 WEST+1 BST+1 CET+1 CEST+2 MEZ+1 MESZ+2 EET+2 EEST+3 SAST+2 MSK+3 HKT+8 SGT+8 "
        "JST+9 KST+9 AWST+8 ACST+9.5 ACDT+10.5 AEST+10 AEDT+11 NZST+12 NZDT+13 BRT-3 AST-4 ADT-3 EST-5 EDT-4 "
        "CST-6 CDT-5 MST-7 MDT-6 PST-8 PDT-7 AKST-9 AKDT-8 HST-10",
    )
}
_MONTHS_OF_CLOCK_CHANGES = (3, 4, 9, 10, 11)  # autumn, on either side of the equator
_SUNDAY = 6
_NUMBER = "number"  # in place of a form
_EPOCH_UNITS = {"unix": 1, "unix_ms": 1000}

Parser = Callable[[str], float]


class ReadTimes(NamedTuple):
    """Each text's key, which is its moment, and the offset of each that has a zone."""

    keys: dict[str, float]
    offsets: dict[str, float]
    form: Form


def read_times(
    values: Mapping[str, Where], options: DataOptions, reading: Reading, dialect: Mark | None = None
) -> ReadTimes:
    """`values` are distinct, and each comes with the first place that holds it."""
    numbers = NumberReader(options.decimal)
    numbers.enter(Where(next(iter(values.values()), Where()).source), dialect)
    keys, are_numbers = _keys(values, options, reading, numbers)
    first = next(iter(values))
    if are_numbers or not (options.date_format or _has_day(first)):
        return ReadTimes(keys, {}, Form(0))
    form, offsets = Form.DATE, {}
    clock = _CLOCK.search(first)
    if clock or any(key % DAY for key in keys.values()):
        form |= Form.CLOCK | (Form.JOINED if clock and clock[0][0] == "T" else Form(0))
    if clock and (clock[5] or clock[6]):
        clocks = {text: _CLOCK.search(text) for text in values}
        with suppress(ValueError):  # date_format may have read the letters as something else
            offsets = {text: _offset(*own.groups()[4:]) for text, own in clocks.items() if own}
            form |= Form.ZONE
    return ReadTimes(keys, offsets, form)


def joined_time(parts: Sequence[str]) -> str:
    """From a date, or a year, month and day; and then a clock time, or an hour, minute and second."""
    date, *clock = (re.sub(r"^(\d+)\.0+$", r"\1", part) for part in parts)
    if len(date) == 4 and date.isdecimal():
        month, day, *clock = clock if len(clock) > 1 else (*clock, "1")
        date = f"{date}-{month:0>2}-{day:0>2}" if month.isdecimal() else f"{day} {month} {date}"
    if clock and all(map(str.isdecimal, clock)):
        clock = [":".join(f"{part:0>2}" for part in (clock if len(clock) > 1 else (*clock, "0")))]
    return " ".join([_MIDNIGHT.sub("", date) if clock else date, *clock])


def _has_day(text: str) -> bool:
    """A time of day or a span counts as a number of seconds."""
    day = _CLOCK.sub("", text)
    return bool(day) and not _SPAN.fullmatch(day)


def _keys(
    values: Mapping[str, Where], options: DataOptions, reading: Reading, numbers: NumberReader
) -> tuple[dict[str, float], bool]:
    """And whether they are written as plain numbers."""
    fitting: dict[str, dict[str, float]] = {}
    furthest = -1
    for form, parse in _parsers(options, reading.date_order, numbers):
        keys = {}
        try:
            for value in values:
                keys[value] = parse(value)
        except (ValueError, OverflowError, re.error):
            furthest = max(furthest, len(keys))
            continue
        if form in ("", _NUMBER):
            return keys, form == _NUMBER
        fitting[form] = keys
    if not fitting:
        value = list(values)[furthest]
        clock = _CLOCK.search(value)
        if clock and clock[5] and clock[5].upper() not in _ZONES and not options.date_format:
            problem = f"the time zone {clock[5]!r} is unknown. Write an offset such as +02:00, or remove it"
            raise UserError(f"column {options.order_by!r}: {problem}", values[value])
        advice = "Correct it" + ", or set data.date_format, as in '%d/%m/%Y %H:%M'" * reading.is_train
        problem = f"does not fit {options.date_format!r}" if options.date_format else "is no number or date"
        like = " like those above it" if furthest and not options.date_format else ""
        raise UserError(
            f"column {options.order_by!r}: {value[:60]!r} {problem}{like}. {advice}", values[value]
        )
    orders = [sorted(keys, key=keys.__getitem__) for keys in fitting.values()]
    for order in orders[1:]:
        if value := next((one for one, other in zip(orders[0], order, strict=True) if one != other), ""):
            advice = (
                "Set data.date_format, as in '%d/%m/%Y' or '%m/%d/%Y'"
                if reading.is_train
                else "Train does not show which, so write the year first, as in 2024-01-31"
            )
            raise UserError(
                f"column {options.order_by!r}: {value!r} may have the day or the month first, and the order "
                f"depends on it. {advice}",
                values[value],
            )
    form, *others = fitting
    if options.reads_times and any(fitting[other] != fitting[form] for other in others):
        form, others = min(fitting, key=lambda form: _unevenness(fitting[form])), []
        log.warning(
            f"{next(iter(values.values())).source}: the dates of {options.order_by!r} may have the day or "
            f"the month first, and are read as {form!r}. To settle it, set data.date_format"
        )
    if reading.is_train and not others:
        reading.date_order = form
    elif reading.date_order and {form.lower(), reading.date_order.lower()} == _EITHER_FIRST:
        source = next(iter(values.values())).source
        log.warning(
            f"{source}: not all dates of {options.order_by!r} fit train's order, {reading.date_order!r}, so "
            f"all are read as {form!r}"
        )
    return fitting[form], False


def _unevenness(keys: Mapping[str, float]) -> float:
    """The first of each month also reads as twelve days of each January."""
    gaps = np.diff(np.unique(list(keys.values())))
    return round(gaps.max() / gaps.min()) if len(gaps) else 1


def clock_went_back(time: str, key: float, key_before: float) -> bool:
    """Whether a local time can follow a later one because summer time ended, early on a Sunday."""
    clock = _CLOCK.search(time)
    if not 0 < key_before - key < HOUR or clock is None or clock[5] or clock[6]:
        return False
    moment = datetime(1970, 1, 1) + timedelta(seconds=key)
    is_that_night = moment.month in _MONTHS_OF_CLOCK_CHANGES and moment.weekday() == _SUNDAY
    return is_that_night and moment.hour < 4 and key_before <= (key // HOUR + 1) * HOUR


def _parsers(
    options: DataOptions, date_order: str | None, numbers: NumberReader
) -> Iterator[tuple[str, Parser]]:
    """Each parser, with its form if another may fit the same text."""
    if unit := _EPOCH_UNITS.get(options.date_format or ""):
        yield "", lambda text: _since_epoch(_number(numbers, text) / unit)
        return
    if form := options.date_format:
        yield "", lambda text: _seconds(datetime.strptime(text, form))
        return
    yield _NUMBER, int  # exact, where a float would round nanoseconds
    yield "", _month
    yield _NUMBER, partial(_number, numbers)
    yield _NUMBER, partial(_number, NumberReader(options.decimal or ","))
    yield "", lambda text: _seconds(datetime.fromisoformat(text))
    yield "", partial(_written_date, "", {})  # a time of day, a span of days or a quarter
    for day in _DAYS:
        if date_order and day.lower() == date_order.lower():  # train's order, with a year of either length
            yield "", partial(_written_date, day, {})
    for day in _DAYS:
        yield day, partial(_written_date, day, {})


def _month(text: str) -> float:
    """As 03.2024, which would also pass for a number."""
    if not MONTH.fullmatch(text):
        raise ValueError(text)
    return _seconds(datetime.strptime(text, "%m.%Y"))


def _number(reader: NumberReader, text: str) -> float:
    if math.isnan(value := reader.read(text)):
        raise ValueError(text)
    return value


def _since_epoch(seconds: float) -> float:
    return _seconds(datetime(1970, 1, 1) + timedelta(seconds=seconds))  # overflows for what is no date


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _offset(name: str | None, sign: str | None, hours: str | None, minutes: str | None) -> float:
    """Seconds east of UTC. An offset that is written out counts before a zone's name."""
    if sign:
        return int(f"{sign}1") * (int(hours or 0) * HOUR + int(minutes or 0) * 60)
    if name and name.upper() not in _ZONES:
        raise ValueError(name)
    return _ZONES[name.upper()] * HOUR if name else 0


def _written_date(form: str, days: dict[str, float], text: str) -> float:
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hour, minute, second, half, *zone = clock.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        seconds = hours * HOUR + int(minute) * 60 + float(second or 0) - _offset(*zone)
        text = text[: clock.start()]
    elif not text:
        raise ValueError(text)
    if text not in days:
        days[text] = _day(text, form)
    return days[text] + seconds


def _day(text: str, form: str) -> float:
    if not text and not form:
        return 0
    if not form and (span := _SPAN.fullmatch(text)):  # as pandas writes a Timedelta
        return int(span[1]) * 24 * HOUR
    if not form and (quarter := _QUARTER.fullmatch(text)):
        return _seconds(datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1))
    return _seconds(datetime.strptime(" ".join(re.split("[-/., 年月日년월일]+", text)).strip(), form))
