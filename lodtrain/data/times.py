"""The times of a series' rows, and the step that leads from one to the next."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from enum import IntFlag
from typing import Literal

import numpy as np

from lodtrain.lod import Array, Indices
from lodtrain.options import Count, Options, Positive, Size, option

HOUR, DAY = 3600, 86400
_MONTH = 365.25 / 12 * DAY
_SHORTEST_SLOT = 60  # seconds; a week of shorter ones would be a long list to store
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
    unit: Literal["number", "second", "month"] = option("A number is that of the column itself.")
    at_end: bool = option("Whether months are dated by their last days.", default=False)
    period: Size = option("The steps of a day or a week, if some are never in use.", default=1)
    slots: list[Count] = option("Those of the period that are, such as the opening hours.", default=[0])

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        units = _UNITS if self.unit == "second" else {"month": 1}
        name = next((name for name, size in units.items() if not self.size % size), self.unit)
        count = self.size / units[name]
        in_use = f" ({len(self.slots):,} of every {self.period:,})" * (self.period > 1)
        return f"{count:g} {name}{'s' * (count != 1)}{in_use}"

    @property
    def seconds(self) -> float | None:
        """About so many, if the times are dates."""
        size = {"second": 1, "month": _MONTH}.get(self.unit)
        return size and size * self.size

    def count_in(self, seconds: float) -> int:
        """The steps that are in use in such a span, or 0 if the times are no dates."""
        count = seconds / (self.seconds or np.inf)
        if 1 <= count < self.period:
            return len({slot % round(count) for slot in self.slots})
        return round(count * len(self.slots) / self.period)

    def between(self, times: Array) -> Array:
        """How many steps lie between each row and the next."""
        if self.unit == "month":
            return np.diff(days(times).astype("datetime64[M]").astype(np.int64)) / self.size
        if self.period > 1:
            return np.diff(self._ranks(local(times) // self.size))
        # A day lasts until the clock next shows that time, also where summer time begins.
        return np.diff(local(times) if self.size >= DAY else times[:, MOMENT]) / self.size

    def _ranks(self, steps: Array) -> Indices:
        """Counting only the steps that are in use."""
        periods, slots = np.divmod(steps.astype(np.int64), self.period)
        return np.asarray(periods * len(self.slots) + np.searchsorted(self.slots, slots, "right") - 1)

    def skipped(self, times: Array) -> Array:
        """How many steps are missing between each row and the next."""
        return np.asarray(np.maximum(np.ceil(self.between(times) - 1.5), 0))

    def after(self, times: Array, counts: Indices) -> Array:
        """The moment that lies `counts` steps after each of the times."""
        if self.unit == "month":
            day = days(times)
            later = _months_after(day, counts * int(self.size), self.at_end)
            return np.asarray(times[:, MOMENT] + (later - day).astype(np.int64) * DAY)
        if self.period > 1:
            steps = local(times) // self.size
            periods, ranks = np.divmod(self._ranks(steps) + counts, len(self.slots))
            counts = periods * self.period + np.take(self.slots, ranks) - steps
        return np.asarray(times[:, MOMENT] + counts * self.size)

    def extended(self, times: Array, sources: Indices, counts: Indices) -> Array:
        """For each of the `sources`, the time that lies `counts` steps after that row's."""
        rows, form = times[sources], int(times[0, FORM])
        moments = np.where(counts, self.after(rows, counts), rows[:, MOMENT])
        has_clock = self.unit == "second" and self.size % DAY
        return make_times(moments, rows[:, OFFSET], form | (Form.CLOCK if has_clock else 0))


def _months_after(day: Array, months: Indices | int, at_end: bool) -> Array:
    month = day.astype("datetime64[M]")
    first, last = (month + months).astype(day.dtype), (month + months + 1).astype(day.dtype) - 1
    return np.asarray(last if at_end else np.minimum(first + (day - month.astype(day.dtype)), last))


def find_step(series: Iterable[Array]) -> Step | None:
    """The median gap, unless a shorter one or the calendar explains the gaps better."""
    times = np.concatenate([np.zeros((0, WIDTH)), *series])
    later = np.flatnonzero(times[:, GAP] > 0)
    if not len(later):
        return None
    gaps = np.sort(times[later, GAP])
    size, least = (float(f"{gaps[(len(gaps) - 1) // part]:.9g}") for part in (2, 20))  # 0.3 - 0.2 has noise
    if size < 28 * DAY and np.mean(np.abs(gaps / least - np.rint(gaps / least)) < 1e-6) > 0.99:
        size = least  # most steps have no row, as in a log of sales
    if not are_dated(times):
        return Step(size=size, unit="number")
    if size >= 28 * DAY:
        day, months = days(times), round(size / _MONTH)
        at_end = bool(np.mean(day == _months_after(day, 0, at_end=True)) > 0.5)
        monthly = Step(size=float(months), unit="month", at_end=at_end)
        by_calendar = _months_after(day[later - 1], months, at_end) == day[later]
        # The last workday of a month moves about, but unlike steps of four weeks, its gaps differ.
        is_near = (monthly.between(times)[later - 1] == 1).mean() > 0.9 and (gaps == size).mean() < 0.9
        if by_calendar.mean() > 0.5 or is_near:
            return monthly
    plain = Step(size=size, unit="second")
    if size < _SHORTEST_SLOT or np.mean(gaps % size == 0) < 0.95:
        return plain
    steps = np.unique(local(times) // size).astype(np.int64)
    periods = (int(span // size) for span in (7 * DAY, DAY) if size < span and not span % size)
    return next(filter(None, (_in_slots(plain, steps, period) for period in periods)), plain)


def _in_slots(step: Step, steps: Indices, period: int) -> Step | None:
    """If some slots of a period stay empty more often than chance explains, as weekends and nights do."""
    slots, turns = np.unique(steps % period), (np.ptp(steps) + 1) / period
    missing = max(1 - len(steps) / (turns * len(slots)), 0)
    is_clear = turns >= 2 and 1 - len(slots) / period > max(10 * missing**turns, 0.01)
    return replace(step, period=period, slots=slots.tolist()) if is_clear else None
