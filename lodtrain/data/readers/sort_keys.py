"""The column of `order_by` as numbers to sort by. A form is accepted only if every value has it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from functools import partial

from lodtrain.data.numbers import NumberReader
from lodtrain.data.options import DataOptions
from lodtrain.errors import UserError, Where

_DAYS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m", "%m %Y"),
    *(
        form.replace("M", month)
        for month in ("%b", "%B")
        for form in ("%d M %Y", "M %d %Y", "%d M %y", "M %Y")
    ),
)
_CLOCK = re.compile(r"(?:^|[ T,]+)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?(?: ?(?:Z|UTC))?$", re.I)

Parser = Callable[[str], float]


def sort_keys(values: Mapping[str, Where], options: DataOptions) -> dict[str, float]:
    """A key for each distinct value, which comes with the first place that holds it."""
    readings: list[dict[str, float]] = []
    furthest = -1
    for form, parse in _parsers(options):
        keys = {}
        try:
            for value in values:
                keys[value] = parse(value)
        except (ValueError, OverflowError, re.error):
            furthest = max(furthest, len(keys))
            continue
        if not form:
            return keys
        readings.append(keys)
    if not readings:
        value = list(values)[furthest]
        advice = "Correct it, or set data.date_format, as in '%d/%m/%Y %H:%M'"
        problem = f"does not fit {options.date_format!r}" if options.date_format else "is no number or date"
        like = " like those above it" if furthest and not options.date_format else ""
        raise UserError(
            f"column {options.order_by!r}: {value[:60]!r} {problem}{like}. {advice}", values[value]
        )
    orders = [sorted(keys, key=keys.__getitem__) for keys in readings]
    for order in orders[1:]:
        if value := next((one for one, other in zip(orders[0], order, strict=True) if one != other), ""):
            raise UserError(
                f"column {options.order_by!r}: {value!r} may have the day or the month first, and the order "
                "depends on it. Set data.date_format, as in '%d/%m/%Y' or '%m/%d/%Y'",
                values[value],
            )
    return readings[0]


def _parsers(options: DataOptions) -> Iterator[tuple[str, Parser]]:
    """Each parser, with its form if another may fit the same text."""
    if form := options.date_format:
        yield "", lambda text: _seconds(datetime.strptime(text, form))
        return
    yield "", int  # exact, where a float would round nanoseconds
    yield "", partial(_number, NumberReader(options.decimal))
    yield "", partial(_number, NumberReader(options.decimal or ","))
    yield "", lambda text: _seconds(datetime.fromisoformat(text))
    yield "", partial(_written_date, "", {})  # a time of day alone
    for day in _DAYS:
        yield day, partial(_written_date, day, {})


def _number(reader: NumberReader, text: str) -> float:
    if math.isnan(value := reader.read(text)):
        raise ValueError(text)
    return value


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _written_date(form: str, days: dict[str, float], text: str) -> float:
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hour, minute, second, half = clock.groups()
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        seconds = hours * 3600 + int(minute) * 60 + float(second or 0)
        text = text[: clock.start()]
    elif not text:
        raise ValueError(text)
    if text not in days:
        days[text] = _seconds(datetime.strptime(" ".join(re.split("[-/., ]+", text)).strip(), form))
    return days[text] + seconds
