"""Tables whose cells have types: data frames, arrays and records. Each gives the cells that JSON would."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Request
from lodtrain.data.readers.records import from_record
from lodtrain.errors import UserError, Where
from lodtrain.lod import Array

Part: TypeAlias = Sequence[Sequence[Any]]  # some rows of a table, column by column

ROWS_A_PART = 4096
_EXACT = 2**53


def plain(cell: Any) -> Any:
    """A column with a gap holds its whole numbers as floats, and NaN for the gap."""
    if cell is None or type(cell) in (str, int, bool):
        return cell
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")  # nanoseconds would become a count
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, float | Decimal | datetime | timedelta) and cell != cell:
        return None
    if isinstance(cell, float | Decimal):
        number = float(cell)
        return int(number) if number.is_integer() and abs(number) < _EXACT else number
    if isinstance(cell, timedelta):
        return plain(cell.total_seconds())
    return str(cell) if isinstance(cell, date | time) else cell


def plain_column(cells: Sequence[Any]) -> list[Any]:
    """Times that are all midnight are dates, as in the CSV that pandas writes."""
    column = list(map(plain, cells))
    is_timed = isinstance(next((cell for cell in cells if cell is not None), None), datetime | np.datetime64)
    if is_timed and all(cell is None or str(cell).endswith(" 00:00:00") for cell in column):
        return [cell and cell.partition(" ")[0] for cell in column]
    return column


def table_rows(names: Sequence[object], parts: Iterable[Part], source: str) -> Iterator[Example]:
    """An example's line is its row's number, from 1."""
    header, numbers = Header(list(map(str, names)), len(names)), count(1)
    for part in parts:
        for cells in zip(*map(plain_column, part), strict=True):
            yield Example(header, cells, Where(source, next(numbers)))


def array_rows(array: Array, request: Request, source: str) -> Iterator[Example]:
    """A matrix is a table of numbered columns, unless the one input has a name. Then a row is its cell."""
    if not array.ndim:
        raise UserError("this array is a single value. Give one with a row for each example", source)
    only = request.only_input
    is_table = array.ndim == 2 and not isinstance(only, str)
    names = array.dtype.names or ([""] * array.shape[1] if is_table else ["" if only is None else only])

    def columns(rows: Array) -> Part:
        if rows.dtype.names:
            return [list(rows[name]) for name in rows.dtype.names]
        return [list(column) for column in (rows.T if is_table else [rows])]

    return table_rows(names, (columns(array[span]) for span in _spans(len(array))), source)


def is_table(data: object) -> bool:
    """Looping over a frame gives its columns, or their names."""
    return hasattr(data, "columns") or (isinstance(data, np.ndarray) and data.dtype != object)


def memory_rows(data: Any, request: Request, source: str) -> Iterator[Example]:
    """From a frame of pandas, Polars or Arrow, an array, a mapping of columns, or records."""
    if hasattr(data, "collect") and hasattr(data, "explain"):
        raise UserError("this frame is lazy. Call its collect()", source)
    if isinstance(data, np.ndarray) and is_table(data):
        return array_rows(data, request, source)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _pandas_rows(data, source)
    if hasattr(data, "get_columns"):
        parts = (data[span].get_columns() for span in _spans(len(data)))
        return table_rows(data.columns, ([column.to_list() for column in part] for part in parts), source)
    if hasattr(data, "column_names"):
        parts = (data[span].columns for span in _spans(len(data)))
        return table_rows(
            data.column_names, ([column.to_pylist() for column in part] for part in parts), source
        )
    if isinstance(data, Mapping):
        return _column_rows(data, source)
    if is_table(data) or isinstance(data, str | bytes) or not isinstance(data, Iterable):
        kinds = "a pandas, Polars or Arrow frame, an array, a dict of columns, or a list of records"
        raise UserError(f"expected {kinds}, and got {type(data).__name__}", source)
    records = (_plain_record(record) for record in data)
    return (from_record(record, Where(source, line), request) for line, record in enumerate(records, 1))


def _spans(rows: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_A_PART) for start in range(0, rows, ROWS_A_PART))


def _pandas_rows(frame: Any, source: str) -> Iterator[Example]:
    """An index that has a name is a further column."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]

    def columns(rows: Any) -> Part:
        held = [
            *(rows.iloc[:, place] for place in range(rows.shape[1])),
            *map(rows.index.get_level_values, names),
        ]
        return [column.to_numpy(object, na_value=None).tolist() for column in held]

    return table_rows(
        [*frame.columns, *names], (columns(frame.iloc[span]) for span in _spans(len(frame))), source
    )


def _column_rows(columns: Mapping[object, Any], source: str) -> Iterator[Example]:
    lengths = {name: len(cells) for name, cells in columns.items() if hasattr(cells, "__len__")}
    if len(set(lengths.values())) != 1 or len(lengths) < len(columns) or str in map(type, columns.values()):
        raise UserError(f"a dict of columns needs lists or arrays of one length, and has {lengths}", source)
    return table_rows(list(columns), [list(map(list, columns.values()))], source)


def _plain_record(record: object) -> object:
    return (
        {key: plain(cell) for key, cell in record.items()} if isinstance(record, Mapping) else plain(record)
    )
