"""How a table's rows form sequences: the columns that tell them apart, and the one that orders them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations
from typing import final

import numpy as np

from lodtrain.advice.init.columns import NEARLY_ALL, NUMBERED_TIMES, Kind, Profile
from lodtrain.advice.init.time_parts import completed_time
from lodtrain.data import DataOptions
from lodtrain.data.conventions import Conventions, Reading
from lodtrain.data.fields.time import Time, usual_cycles
from lodtrain.data.readers.sort_keys import MONTH, read_times
from lodtrain.data.times import GAP, MOMENT, Step, are_dated, find_step, make_times
from lodtrain.errors import UserError, Where
from lodtrain.lod import Array, Indices, Level

_GROUP_NAME = re.compile(
    r"(case|trace|ticket|user|customer|account|client|patient|subject|session|visitor|device|unit|engine|"
    r"machine|series|sequence|store|shop|sentence|sent|doc|document)(_?(#|no|nr|num|number|name)|:.*name)?"
)
EVENT_NAME = re.compile(r"(event|activity|action)(_?(name|type|code))?|(activity|action)_?id|concept:name")
_MANY_GROUPS = 10  # with fewer values, a sorted column is as likely to hold classes
_MOST_PAIRED = 8


@final
class Layout:
    """Without `ids`, all rows are one sequence. Without `time`, they are in the file's order."""

    def __init__(self, rows: int, ids: Sequence[Profile] = (), time: Profile | None = None) -> None:
        self.rows = rows
        self.ids = list(ids)
        self.time = time

    @property
    def columns(self) -> list[Profile]:
        return self.ids + (self.time.parts if self.time else [])

    @property
    def name(self) -> str:
        """What messages call a sequence."""
        return " and ".join(map(str, self.ids))

    @cached_property
    def groups(self) -> Indices:
        """The number of each row's sequence."""
        return _combined(self.rows, [_filled_down(column.codes) for column in self.ids])

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.groups)

    @cached_property
    def date_format(self) -> str | None:
        """That of dates which are written as numbers."""
        values = self.time.values if self.time else ()
        fitting = (
            name for name, form in NUMBERED_TIMES.items() if all(map(re.compile(form).fullmatch, values))
        )
        return next(fitting, None) if values else None

    @cached_property
    def times(self) -> Array | None:
        """Each row's, without gaps. A time that cannot be read is reported when the config is tried."""
        if self.time is None:
            return None
        if self.time.numbers is not None and not (
            self.date_format or all(map(MONTH.fullmatch, self.time.values))
        ):
            return make_times(self.time.numbers, np.zeros(self.rows), 0)
        with suppress(UserError):
            options = DataOptions(train="-", fields={"time": Time()}, date_format=self.date_format)
            reading = Reading(None, Conventions(), is_train=True)
            keys, offsets, form = read_times(dict.fromkeys(self.time.values, Where()), options, reading)
            moments = np.array([keys.get(text, np.nan) for text in self.time.texts])
            return make_times(moments, np.array([offsets.get(text, 0) for text in self.time.texts]), form)
        return None

    @property
    def moments(self) -> Array | None:
        return None if self.times is None else self.times[:, MOMENT]

    @property
    def is_dated(self) -> bool:
        return self.times is not None and are_dated(self.times)

    @property
    def cycles(self) -> list[str]:
        return [] if self.times is None else usual_cycles(self.times)

    @cached_property
    def order(self) -> Indices:
        """The rows by sequence, and then by time."""
        return np.lexsort((np.zeros(self.rows) if self.moments is None else self.moments, self.groups))

    @cached_property
    def neighbours(self) -> tuple[Indices, Indices]:
        """The rows that have a next one in their sequence, and those next rows."""
        is_inside = np.diff(self.groups[self.order]) == 0
        return self.order[:-1][is_inside], self.order[1:][is_inside]

    @cached_property
    def _sorted_times(self) -> Array | None:
        if self.times is None or np.isnan(self.times[:, MOMENT]).any():
            return None
        times = self.times[self.order]
        times[:, GAP] = np.diff(times[:, MOMENT], prepend=np.nan)
        times[np.cumsum(self.sizes) - self.sizes, GAP] = np.nan
        return times

    @cached_property
    def step(self) -> Step | None:
        return None if self._sorted_times is None else find_step([self._sorted_times])

    @cached_property
    def _skipped(self) -> Indices:
        """For each row in `order`, the steps that are missing before it."""
        if self.step is None or self._sorted_times is None:
            return np.zeros(self.rows, np.int64)
        skipped = np.append(0, self.step.skipped(self._sorted_times))
        return np.where(np.isnan(self._sorted_times[:, GAP]), 0, skipped).astype(np.int64)

    @property
    def missing_steps(self) -> int:
        return int(self._skipped.sum())

    def series(self, values: Array, grid: bool, zeros: bool) -> list[Array]:
        """Each sequence's values up to its last. On a `grid`, a missing step is 0 or the one before."""
        repeats = 1 + np.roll(self._skipped, -1) * grid
        ends = np.cumsum(repeats)[np.cumsum(self.sizes) - 1]
        filled = values[self.order].repeat(repeats)
        parts = np.split(np.where(zeros & (Level.from_lengths(repeats).positions > 0), 0, filled), ends[:-1])
        return [part[: len(part) - np.isnan(part[::-1]).argmin()] for part in parts]

    def changes(self, values: Array) -> Array:
        """From each row to the next of its sequence."""
        before, after = self.neighbours
        differences: Array = values[after] - values[before]
        return differences

    @cached_property
    def has_distinct_times(self) -> bool:
        """Whether a sequence has one row for each time."""
        if self.time is None:
            return False
        pairs = _combined(self.rows, [self.groups, self.time.codes]).max() + 1
        return bool(pairs >= NEARLY_ALL * self.rows)

    @cached_property
    def has_even_times(self) -> bool:
        """Whether most steps are about as long as the usual one, as working days and months are."""
        if self.moments is None or not self.has_distinct_times or not len(self.neighbours[0]):
            return False
        steps = self.changes(self.moments)
        return bool(np.isclose(steps, np.nanmedian(steps), rtol=0.1, atol=0).mean() > 0.5)

    def is_constant(self, column: Profile) -> bool:
        """Whether it has one value in each sequence."""
        filled = column.codes >= 0
        groups = self.groups[filled]
        pairs = np.unique(groups * self.rows + column.codes[filled])
        return bool(self.ids) and len(pairs) == len(np.unique(groups))

    def change_rate(self, column: Profile) -> float:
        """The share of steps at which its value changes."""
        changes = self.changes(column.codes)
        return np.count_nonzero(changes) / max(len(changes), 1)


def find_layout(
    rows: int, columns: Sequence[Profile], ids: Sequence[Profile], time: Profile | None
) -> Layout:
    """Complete what the flags say, from the columns that are free to be ids and times."""

    def under(time: Profile | None) -> Layout:
        others = [other for other in columns if time is None or other not in time.parts]
        return Layout(rows, ids or _find_ids(others, time), time)

    if time := completed_time(columns, time):
        return under(time)
    # A year or a counter is the time only where no sequence has it twice.
    for column in columns:
        if column.numbers is not None and (column.is_named_calendar or _restarts(column)):
            layout = under(column)
            if layout.has_distinct_times and (column.is_named_calendar or all(map(_is_in_runs, layout.ids))):
                return layout
    return under(None)


def is_written_once(column: Profile) -> bool:
    """Whether it is an id that stands only on the first row of its sequence."""
    return (
        bool(column.texts[0]) and 1 < len(column.values) == column.values.total() <= len(column.cells) / 1.5
    )


def _find_ids(columns: Sequence[Profile], time: Profile | None) -> list[Profile]:
    for column in columns:
        if is_written_once(column) and (column is columns[0] or _is_named(column)):
            return [column]
    candidates = sorted(filter(_could_group, columns), key=lambda c: (not _is_named(c), not _is_in_runs(c)))
    if time and not Layout(len(time.cells), (), time).has_distinct_times:
        for ids in chain(combinations(candidates, 1), combinations(candidates[:_MOST_PAIRED], 2)):
            if _tells_apart(ids, time):
                return list(ids)
    for column in candidates:
        is_many = len(column.values) >= _MANY_GROUPS
        if _is_named(column) and (time or is_many or _is_in_runs(column)):
            return [column]
        if column is columns[0] and is_many and _is_in_runs(column):
            return [column]
    return []


def _could_group(column: Profile) -> bool:
    is_code = column.kind in (Kind.ID, Kind.LABEL) or (column.kind is Kind.NUMBER and column.is_whole)
    has_role = column.is_named_target or column.is_named_calendar or EVENT_NAME.fullmatch(column.name)
    return is_code and not has_role and not column.has_gaps and len(column.values) <= len(column.cells) / 1.5


def _tells_apart(ids: Sequence[Profile], time: Profile) -> bool:
    """Whether the rows of one time differ in these columns, and not just because those have many values."""
    layout = Layout(len(time.cells), ids, time)
    is_full_grid = len(layout.sizes) * len(time.values) <= 2 * layout.rows
    is_credible = is_full_grid or (len(ids) == 1 and (_is_named(ids[0]) or _is_in_runs(ids[0])))
    return is_credible and layout.has_distinct_times


def _is_named(column: Profile) -> bool:
    return column.is_named_id or bool(_GROUP_NAME.fullmatch(column.name))


def _is_in_runs(column: Profile) -> bool:
    """Whether the rows of each value stand together."""
    return bool((np.diff(_filled_down(column.codes)) >= 0).all())


def _restarts(column: Profile) -> bool:
    """Whether it counts up by one, and starts again."""
    if column.kind is not Kind.NUMBER or column.numbers is None or _is_named(column):
        return False
    counts_on = np.diff(column.numbers) == 1
    starts = column.numbers[1:][~counts_on]
    return bool(0 < len(starts) < counts_on.sum() and (starts == column.numbers[0]).all())


def _filled_down(codes: Indices) -> Indices:
    return codes[np.maximum.accumulate(np.where(codes >= 0, np.arange(len(codes)), 0))]


def _combined(rows: int, columns: Sequence[Indices]) -> Indices:
    """A number for each distinct row of these codes."""
    combined = np.zeros(rows, np.int64)
    for codes in columns:
        combined = np.unique(combined * (rows + 1) + codes + 1, return_inverse=True)[1]
    return combined
