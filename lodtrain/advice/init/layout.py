"""How a table's rows form sequences: the columns that tell them apart, and the one that orders them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations
from typing import final

import numpy as np

from lodtrain.advice.init.columns import NEARLY_ALL, Kind, Profile
from lodtrain.data import DataOptions
from lodtrain.data.conventions import Conventions, Reading
from lodtrain.data.readers.sort_keys import MONTH, sort_keys
from lodtrain.errors import UserError, Where
from lodtrain.lod import Array, Indices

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
        return self.ids + ([self.time] if self.time else [])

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
    def moments(self) -> Array | None:
        """Each row's time as a number. A time that cannot be read is reported when the config is tried."""
        if self.time is None:
            return None
        if self.time.numbers is not None and not all(map(MONTH.fullmatch, self.time.values)):
            return self.time.numbers
        with suppress(UserError):
            reading = Reading(None, Conventions(), is_train=True)
            keys = sort_keys(
                dict.fromkeys(self.time.values, Where()), DataOptions(train="-", fields={}), reading
            )
            return np.array([keys.get(text, np.nan) for text in self.time.texts])
        return None

    @cached_property
    def neighbours(self) -> tuple[Indices, Indices]:
        """The rows that have a next one in their sequence, and those next rows."""
        order = np.lexsort((np.zeros(self.rows) if self.moments is None else self.moments, self.groups))
        is_inside = np.diff(self.groups[order]) == 0
        return order[:-1][is_inside], order[1:][is_inside]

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
        return Layout(rows, ids or _find_ids([other for other in columns if other is not time], time), time)

    if time := time or next((column for column in columns if column.kind is Kind.TIME), None):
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
