"""The times of a series' rows, and the step that leads from one to the next."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from enum import IntFlag
from typing import Literal

import numpy as np

from lodtrain.lod import Array, Indices
from lodtrain.options import Options, Positive, option

HOUR, DAY = 3600, 86400
_MONTH = 365.25 / 12 * DAY
_EPOCH = datetime(1970, 1, 1)
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}

# Times are float64 rows of these columns. A moment is a plain number, or seconds since 1970 in UTC. The
# offset leads from it to the local clock. The gap is the time since the row before, and NaN on the first.
MOMENT, OFFSET, FORM, GAP = range(WIDTH := 4)


class Form(IntFlag):
    """How a time is written. A plain number has none of these."""

    DATE = 1
    CLOCK = 2
    JOINED = 4  # by a T
    ZONE = 8


def make_times(moments: Array, offsets: Array, form: float) -> Array:
    return np.column_stack([moments, offsets, np.full(len(moments), form), np.diff(moments, prepend=np.nan)])


def are_dated(times: Array) -> bool:
    return bool(times[:1, FORM].any())


def local(times: Array) -> Array:
    seconds: Array = times[:, MOMENT] + times[:, OFFSET]
    return seconds


def days(times: Array) -> Array:
    return (local(times) // DAY).astype(np.int64).astype("datetime64[D]")


def written(times: Array) -> list[str | float]:
    """Each as a number, or in ISO 8601."""
    return [_written(moment, offset, Form(int(form))) for moment, offset, form, _ in times.tolist()]


def _written(moment: float, offset: float, form: Form) -> str | float:
    if not form:
        return int(moment) if moment.is_integer() else float(f"{moment:.14g}")
    clock = _EPOCH + timedelta(seconds=moment + offset)
    if Form.CLOCK not in form:
        return clock.date().isoformat()
    zone = timezone(timedelta(seconds=offset)) if Form.ZONE in form else None
    return clock.replace(tzinfo=zone).isoformat("T" if Form.JOINED in form else " ")


class Step(Options):
    """The usual time from one row to the next."""

    size: Positive = option("So many of the unit.")
    unit: Literal["number", "second", "workday", "month"] = option("A number is that of the column itself.")

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        units: dict[str, int] = _UNITS if self.unit == "second" else {self.unit: 1}
        name = next((name for name, size in units.items() if not self.size % size), self.unit)
        count = self.size / units[name]
        return f"{count:g} {name}{'s' * (count != 1)}"

    @property
    def seconds(self) -> float | None:
        """About so many, if the times are dates."""
        size = {"second": 1, "workday": DAY * 7 / 5, "month": _MONTH}.get(self.unit)
        return size and size * self.size

    def between(self, times: Array) -> Array:
        """How many steps lie between each row and the next."""
        if self.unit == "month":
            places = days(times).astype("datetime64[M]").astype(np.int64)
        elif self.unit == "workday":
            places = np.busday_count(np.datetime64("1970-01-01"), days(times))
        else:  # a day lasts until the clock next shows that time, also where summer time begins
            places = local(times) if self.size >= DAY else times[:, MOMENT]
        return np.diff(places) / self.size

    def skipped(self, times: Array) -> Array:
        """How many steps are missing between each row and the next."""
        return np.asarray(np.maximum(np.ceil(self.between(times) - 1.5), 0))

    def after(self, times: Array, counts: Indices) -> Array:
        """The moment that lies `counts` steps after each of the times."""
        if self.unit in ("number", "second"):
            moments: Array = times[:, MOMENT] + counts * self.size
            return moments
        day, steps = days(times), counts * int(self.size)
        later = (
            _months_after(day, steps) if self.unit == "month" else np.busday_offset(day, steps, "backward")
        )
        return np.asarray(times[:, MOMENT] + (later - day).astype(np.int64) * DAY)

    def extended(self, times: Array, sources: Indices, counts: Indices) -> Array:
        """For each of the `sources`, the time that lies `counts` steps after that row's."""
        rows = times[sources]
        moments = np.where(counts, self.after(rows, counts), rows[:, MOMENT])
        return make_times(moments, rows[:, OFFSET], times[0, FORM])


def _months_after(day: Array, months: Indices) -> Array:
    """The last day of a month leads to last days."""
    month = day.astype("datetime64[M]")
    first, last = (month + months).astype(day.dtype), (month + months + 1).astype(day.dtype) - 1
    is_last = (day + 1).astype(month.dtype) != month
    return np.asarray(np.where(is_last, last, np.minimum(first + (day - month.astype(day.dtype)), last)))


def find_step(series: Iterable[Array]) -> Step | None:
    """The median gap, unless the calendar explains the gaps better. None if no time follows another."""
    times = np.concatenate([np.zeros((0, WIDTH)), *series])
    later = np.flatnonzero(times[:, GAP] > 0)
    if not len(later):
        return None
    gaps = np.sort(times[later, GAP])
    size = float(f"{gaps[(len(gaps) - 1) // 2]:.9g}")  # without the noise of 0.3 - 0.2
    if not are_dated(times):
        return Step(size=size, unit="number")
    day = days(times)
    if size >= 28 * DAY:
        monthly = Step(size=float(round(size / _MONTH)), unit="month")
        by_calendar = _months_after(day[later - 1], np.full(len(later), int(monthly.size))) == day[later]
        # The last workday of a month moves about, but unlike steps of four weeks, its gaps differ.
        is_near = (monthly.between(times)[later - 1] == 1).mean() > 0.9 and (gaps == size).mean() < 0.9
        if by_calendar.mean() > 0.5 or is_near:
            return monthly
    if size == DAY and np.is_busday(day).all() and np.ptp(day) > np.timedelta64(7, "D"):
        return Step(size=1.0, unit="workday")
    return Step(size=size, unit="second")
