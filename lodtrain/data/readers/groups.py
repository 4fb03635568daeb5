"""The rows of a long table, gathered into one example for each series."""

from __future__ import annotations

import math
import sys
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data.cells import as_text
from lodtrain.data.conventions import Reading
from lodtrain.data.example import Column, Example, Header, Steps
from lodtrain.data.numbers import Mark
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.sort_keys import HOUR, clock_went_back, sort_keys
from lodtrain.errors import UserError, Where, log

_CLOCK_STEPS_BACK = "steps back here, as when summer time ends, so the rows stay in the order they have"


class _Group(NamedTuple):
    key: dict[str, Any] | None
    decimal: Mark | None
    rows: list[Where]
    times: list[str]
    cells: list[list[Any]]


def gather(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column], reading: Reading
) -> Iterator[Example]:
    """Groups in the order of their first rows. With a window and no `group_by`, each file is one series."""
    for example in _gather(rows, options, columns, reading) if options.gathers_rows else rows:
        example.reading = reading
        yield example


def _gather(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column], reading: Reading
) -> Iterator[Example]:
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    rows = chain([first], rows)
    if _is_whole(first, options, columns):
        for example in rows:
            present = [column for column in options.group_columns if example.header.matches(column)]
            example.key = {str(column): example[column] for column in present} or None
            if _is_unsorted(example, options) and reading.is_news("", "unsorted"):
                log.warning(
                    f"{example.where}: {options.order_by!r} is not in order, and lists are not sorted"
                )
            yield example
        return
    for column, option in options.structural_columns.items():
        first.header.index(column, first.where, option)
    groups, times = _collect(rows, options, columns)
    keys = sort_keys(times, options, reading, first.header.decimal) if times else {}
    names = [str(column) for column in columns]
    said: set[str] = set()

    def warn_once(where: Where, message: str) -> None:
        if message not in said:
            said.add(message)
            log.warning(f"{where}: {options.order_by!r} {message}")

    while groups:
        group = groups.pop()
        order: Sequence[int] = range(len(group.rows))
        if keys:
            moments = [keys[time] for time in group.times]
            if turn := _across_clock_changes(group.times, moments):
                moments, row = turn
                warn_once(group.rows[row], _CLOCK_STEPS_BACK)
            order = sorted(order, key=moments.__getitem__)
            if options.window and (uneven := _uneven_step([moments[index] for index in order])):
                warn_once(group.rows[order[uneven[0]]], uneven[1])
        cells = [Steps(map(column.__getitem__, order)) for column in group.cells]
        places = [group.rows[index] for index in order]
        yield Example(Header(names, 0, group.decimal), cells, group.rows[0], group.key, places)


def _across_clock_changes(times: Sequence[str], keys: Sequence[float]) -> tuple[list[float], int] | None:
    """Keys that keep rising where a clock was set back, and the first such row.

    Only the order of the rows tells the repeated hour apart, so they must be in order otherwise, either way.
    """
    if list(keys) == sorted(keys):
        return None
    for order in (range(len(keys)), range(len(keys))[::-1]):
        if turns := _clock_changes(times, keys, order):
            moved = [key + HOUR * bisect_right(turns, order.index(row)) for row, key in enumerate(keys)]
            return moved, order[turns[0]]
    return None


def _clock_changes(times: Sequence[str], keys: Sequence[float], order: range) -> list[int]:
    """The positions in `order` at which the clock went back, unless the rows are otherwise unsorted."""
    turns: list[int] = []
    for position, (before, row) in enumerate(pairwise(order), 1):
        if keys[row] < keys[before]:
            is_same_night = bool(turns) and keys[row] - keys[order[turns[-1]]] < 24 * HOUR
            if is_same_night or not clock_went_back(times[row], keys[row], keys[before]):
                return []
            turns.append(position)
    return turns


def _uneven_step(moments: Sequence[float]) -> tuple[int, str] | None:
    """A window counts rows, so it should be known if they are not evenly spaced."""
    steps = [later - earlier for earlier, later in pairwise(moments)]
    if 0 in steps:
        return steps.index(0) + 1, "repeats an earlier row's. If there are several series, set data.group_by"
    usual = sorted(steps)[(len(steps) - 1) // 2] if steps else 0
    gap = next((index for index, step in enumerate(steps, 1) if step > 1.5 * usual), None)
    return None if gap is None else (gap, "leaves a gap before this row. Windows count rows, not time")


def _is_whole(example: Example, options: DataOptions, columns: Sequence[Column]) -> bool:
    """Whether the sequences come ready-made, as lists in a record or a case of a .ts file."""
    cells = [
        example[column]
        for name, field in options.fields.items()
        if field.lod_level == 1
        for column in field.columns(name)
        if column in columns
    ]
    if not cells or not all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return False
    # A row that can be placed in a group holds one step's vector instead.
    wanted = list(options.structural_columns)[-1:]
    return not wanted or not example.header.matches(wanted[0]) or isinstance(example[wanted[0]], list)


def _is_unsorted(example: Example, options: DataOptions) -> bool:
    """Whether a whole sequence's own times show that its steps are out of order."""
    column = options.order_by
    if column is None or not example.header.matches(column) or not isinstance(example[column], list):
        return False
    with suppress(UserError):
        times = [_text(cell, column, example) for cell in example[column]]
        reading = Reading(options.decimal, options.conventions, is_train=False)
        keys = sort_keys(dict.fromkeys(times, example.where), options, reading)
        return any(keys[later] < keys[earlier] for earlier, later in pairwise(times))
    return False


def _collect(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column]
) -> tuple[list[_Group], dict[str, Where]]:
    """The groups, last first, and where each value of `order_by` first occurs."""
    groups: dict[tuple[str, ...], _Group] = {}
    times: dict[str, Where] = {}
    for row, key in _with_keys(rows, options.group_columns):
        identity = tuple([_text(cell, column, row) for column, cell in key.items()]) or (row.where.source,)
        if identity not in groups:
            shown = {
                str(column): cell.strip() if isinstance(cell, str) else cell for column, cell in key.items()
            }
            groups[identity] = _Group(shown or None, row.header.decimal, [], [], [[] for _ in columns])
        group = groups[identity]
        group.rows.append(row.where)
        if options.order_by is not None:
            group.times.append(time := sys.intern(_text(row[options.order_by], options.order_by, row)))
            times.setdefault(time, row.where)
        for cells, column in zip(group.cells, columns, strict=True):
            cell = row[column]
            cells.append(sys.intern(cell) if type(cell) is str else cell)  # event logs repeat a few values
    repeated = [identity for identity, group in groups.items() if len(group.rows) > 1]
    if repeated == [("NA",)] and 2 < len(groups) <= len(missing := groups["NA",].rows):  # as R writes gaps
        problem = "most rows have the id NA, and no other id has two rows"
        raise UserError(f"{problem}. If NA continues the group above, leave it empty", missing[0])
    return list(reversed(groups.values())), times


def _with_keys(rows: Iterable[Example], by: Sequence[Column]) -> Iterator[tuple[Example, dict[Column, Any]]]:
    """Each row with its cells of `group_by`. An id that is written only once holds for the rows below it.

    Where rows do repeat their id, an empty one is simply missing, and joining it to a group would be a guess.
    """
    above: dict[Column, Any] = {}
    written: set[str] = set()
    source = ""
    first_empty: Where | None = None
    repeats = False
    for row in rows:
        key = {column: row[column] for column in by}
        if row.where.source != source:
            source, above, written, first_empty, repeats = row.where.source, {}, set(), None, False
        if above and (empty := [column for column in by if _is_empty(key[column])]):
            key |= {column: above[column] for column in empty}
            if first_empty is None and not repeats:
                log.info(f"{row.where}: {empty[0]!r} is empty, so such a row continues the group above it")
            first_empty = first_empty or row.where
        elif not repeats:
            repeats = str(key) in written
            written.add(str(key))
        if repeats and first_empty:
            problem = "an id is empty, so this row has no place in a series"
            raise UserError(f"{problem}. Other rows repeat theirs, so fill it in here too", first_empty)
        above = key
        yield row, key


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def _text(cell: Any, column: Column, row: Example) -> str:
    try:
        text = cell.isoformat() if hasattr(cell, "isoformat") else as_text(cell).strip()
    except ValueError as error:
        raise UserError(f"column {column!r}: {error}", row.where) from None
    if not text:
        raise UserError(f"column {column!r} is empty, so this row has no place in a series", row.where)
    return unicodedata.normalize("NFC", text)
