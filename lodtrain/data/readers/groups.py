"""The rows of a long table, gathered into one example for each series."""

from __future__ import annotations

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data.cells import as_text
from lodtrain.data.example import Column, Example, Header, Steps
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.sort_keys import sort_keys
from lodtrain.errors import UserError, Where, log


class _Group(NamedTuple):
    key: dict[str, Any] | None
    decimal: str | None
    rows: list[Where]
    times: list[str]
    cells: list[list[Any]]


def structural_columns(options: DataOptions) -> list[Column]:
    """The columns that gathering itself reads."""
    return options.group_columns + ([] if options.order_by is None else [options.order_by])


def gather(rows: Iterable[Example], options: DataOptions, columns: Sequence[Column]) -> Iterator[Example]:
    """Groups in the order of their first rows. With a window and no `group_by`, each file is one series."""
    rows = iter(rows)
    first = next(rows, None) if options.gathers_rows else None
    if first is None:
        yield from rows
        return
    rows = chain([first], rows)
    if _is_whole(first, options, columns):
        for example in rows:
            present = [it for it in options.group_columns if example.header.matches(it)]
            example.key = {str(column): example[column] for column in present} or None
            yield example
        return
    groups, times = _collect(rows, options, columns)
    keys = sort_keys(times, options) if times else {}
    names = [str(column) for column in columns]
    warned = options.window is None
    while groups:
        group = groups.pop()
        order: Sequence[int] = range(len(group.rows))
        if keys:
            moments = [keys[time] for time in group.times]
            order = sorted(order, key=moments.__getitem__)
            if not warned and (uneven := _uneven_step([moments[index] for index in order])):
                warned = True
                log.warning(f"{group.rows[order[uneven[0]]]}: {options.order_by!r} {uneven[1]}")
        cells = [Steps(map(column.__getitem__, order)) for column in group.cells]
        places = [group.rows[index] for index in order]
        yield Example(Header(names, 0, group.decimal), cells, group.rows[0], group.key, places)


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
    wanted = structural_columns(options)[-1:]
    return not wanted or not example.header.matches(wanted[0]) or isinstance(example[wanted[0]], list)


def _collect(
    rows: Iterable[Example], options: DataOptions, columns: Sequence[Column]
) -> tuple[list[_Group], dict[str, Where]]:
    """The groups, last first, and where each value of `order_by` first occurs."""
    groups: dict[tuple[str, ...], _Group] = {}
    times: dict[str, Where] = {}
    by = options.group_columns
    for row in rows:
        identity = tuple([_text(row, column) for column in by]) or (row.where.source,)
        if identity not in groups:
            key = {str(it): row[it].strip() if isinstance(row[it], str) else row[it] for it in by}
            groups[identity] = _Group(key or None, row.header.decimal, [], [], [[] for _ in columns])
        group = groups[identity]
        group.rows.append(row.where)
        if options.order_by is not None:
            group.times.append(time := sys.intern(_text(row, options.order_by)))
            times.setdefault(time, row.where)
        for cells, column in zip(group.cells, columns, strict=True):
            cell = row[column]
            cells.append(sys.intern(cell) if type(cell) is str else cell)  # event logs repeat a few values
    return list(reversed(groups.values())), times


def _text(row: Example, column: Column) -> str:
    cell = row[column]
    try:
        text = cell.isoformat() if hasattr(cell, "isoformat") else as_text(cell).strip()
    except ValueError as error:
        raise UserError(f"column {column!r}: {error}", row.where) from None
    if not text:
        raise UserError(f"column {column!r} is empty, so this row has no place in a series", row.where)
    return unicodedata.normalize("NFC", text)
