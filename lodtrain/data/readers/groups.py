"""The rows of a long table, gathered into one example for each series."""

from __future__ import annotations

import math
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data.cells import as_text
from lodtrain.data.conventions import Reading
from lodtrain.data.example import Column, Example, Header, Steps
from lodtrain.data.numbers import Mark
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.sort_keys import joined_time
from lodtrain.data.readers.timeline import Timeline
from lodtrain.data.times import GAP
from lodtrain.errors import UserError, Where, log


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
    rows = map(partial(_under, reading), rows)
    if options.gathers_rows:
        return _gather(rows, options, columns, reading)
    return rows if options.order_by is None else (_whole(example, options, reading) for example in rows)


def _under(reading: Reading, example: Example) -> Example:
    example.reading = reading
    return example


def _gather(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column], reading: Reading
) -> Iterator[Example]:
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    rows = chain([first], rows)
    if _is_whole(first, options, columns):
        yield from (_whole(example, options, reading) for example in rows)
        return
    for column, option in options.structural_columns.items():
        first.header.index(column, first.where, option)
    groups, texts = _collect(rows, options, columns)
    timeline = Timeline(texts, options, reading, first.header.decimal) if texts else None
    orders = [
        timeline.sort(group.times, group.rows) if timeline else (range(len(group.rows)), None)
        for group in groups
    ]
    if timeline and options.window:
        timeline.settle_step([times for _, times in orders if times is not None], first.where)
    names = [str(column) for column in columns]
    while groups:
        group, (order, times) = groups.pop(), orders.pop()
        cells = [Steps(map(column.__getitem__, order)) for column in group.cells]
        places = [group.rows[index] for index in order]
        example = Example(
            Header(names, 0, group.decimal), cells, group.rows[0], group.key, places, None, times
        )
        example.reading = reading
        yield timeline.regular(example) if timeline else example
    if timeline:
        timeline.announce()


def _whole(example: Example, options: DataOptions, reading: Reading) -> Example:
    """A ready-made sequence is not sorted, and needs times only if a field or a split reads them."""
    present = [column for column in options.group_columns if example.header.matches(column)]
    example.key = {str(column): example[column] for column in present} or None
    columns = options.time_columns
    lists = [example[column] for column in columns if example.header.matches(column)]
    if not columns or sum(isinstance(cell, list | tuple | np.ndarray) for cell in lists) < len(columns):
        return example
    try:
        texts = [_time(cells, options, example) for cells in zip(*lists, strict=False)]
        if not texts:
            return example
        timeline = Timeline(dict.fromkeys(texts, example.where), options, reading, None)
    except UserError:
        if options.reads_times:
            raise
        return example
    times = timeline.as_given(texts)
    if (times[:, GAP] < 0).any():
        problem = f"{options.order_by!r} is not in order, and lists are not sorted"
        if options.reads_times:
            raise UserError(f"{problem}. Sort them, or give a record for each row", example.where)
        if reading.is_news("", "unsorted"):
            log.warning(f"{example.where}: {problem}")
        return example
    example.times = times
    if options.window:
        timeline.settle_step([times], example.where)
    example = timeline.regular(example)
    timeline.announce()
    return example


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


def _collect(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column]
) -> tuple[list[_Group], dict[str, Where]]:
    """The groups, last first, and where each value of `order_by` first occurs."""
    groups: dict[tuple[str, ...], _Group] = {}
    times: dict[str, Where] = {}
    time_columns = options.time_columns
    for row, key in _with_keys(rows, options.group_columns):
        identity = tuple([_text(cell, column, row) for column, cell in key.items()]) or (row.where.source,)
        if identity not in groups:
            shown = {
                str(column): cell.strip() if isinstance(cell, str) else cell for column, cell in key.items()
            }
            groups[identity] = _Group(shown or None, row.header.decimal, [], [], [[] for _ in columns])
        group = groups[identity]
        group.rows.append(row.where)
        if time_columns:
            time = sys.intern(_time([row[column] for column in time_columns], options, row))
            group.times.append(time)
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


def _time(cells: Sequence[Any], options: DataOptions, row: Example) -> str:
    if len(cells) == 1:
        return _text(cells[0], options.order_by, row)
    parts = [_text(cell, column, row) for cell, column in zip(cells, options.time_columns, strict=True)]
    return " ".join(parts) if options.date_format else joined_time(parts)


def _text(cell: Any, column: object, row: Example) -> str:
    try:
        text = cell.isoformat() if hasattr(cell, "isoformat") else as_text(cell).strip()
    except ValueError as error:
        raise UserError(f"column {column!r}: {error}", row.where) from None
    if not text:
        raise UserError(f"column {column!r} is empty, so this row has no place in a series", row.where)
    return unicodedata.normalize("NFC", text)
