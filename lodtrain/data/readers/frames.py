"""Tables whose cells have types: data frames, arrays and records. Each gives the cells that JSON would."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, islice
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
_MIDNIGHT = " 00:00:00"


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
    if type(cell).__name__ == "NAType":
        return None
    if isinstance(cell, Decimal) and cell.is_finite() and cell == int(cell):  # a database's ids are long
        return int(cell)
    if isinstance(cell, float | Decimal):
        number = float(cell)
        return int(number) if number.is_integer() and abs(number) < _EXACT else number
    if isinstance(cell, timedelta):
        return plain(cell.total_seconds())
    return str(cell) if isinstance(cell, date | time) else cell


def _as_json_would(cell: Any) -> Any:
    """Numbers and lists stay as they are, since a model may know 1.0 apart from 1."""
    return cell if isinstance(cell, float | np.floating | np.ndarray) else plain(cell)


def _date_columns(cells: Iterable[tuple[object, Any]]) -> set[object]:
    """Of some first rows' (column, cell). Times that are all midnight are dates, as pandas writes them."""
    timed = [(column, plain(cell)) for column, cell in cells if isinstance(cell, datetime | np.datetime64)]
    with_clock = {column for column, text in timed if text and not text.endswith(_MIDNIGHT)}
    return {column for column, _ in timed} - with_clock


def _as_date(cell: Any) -> Any:
    return cell.removesuffix(_MIDNIGHT) if isinstance(cell, str) else cell


def table_rows(names: Sequence[object], parts: Iterable[Part], source: str) -> Iterator[Example]:
    """An example's line is its row's number, from 1."""
    header = Header(list(map(str, names)), len(names))
    rows = chain.from_iterable(zip(*part, strict=True) for part in parts)
    first = list(islice(rows, 1))
    if any(cell is None or isinstance(cell, datetime | np.datetime64) for cell in chain(*first)):
        first += islice(rows, ROWS_A_PART - 1)
    dates = _date_columns(chain.from_iterable(map(enumerate, first)))
    for line, row in enumerate(chain(first, rows), 1):
        cells = [_as_date(plain(cell)) if place in dates else plain(cell) for place, cell in enumerate(row)]
        yield Example(header, cells, Where(source, line))


def plain_records(records: Iterable[Any], convert: Callable[[Any], Any] = _as_json_would) -> Iterator[object]:
    """Dicts, or bare cells, with the cells that their table would give."""
    rest = iter(records)
    first = list(islice(rest, ROWS_A_PART))
    dates = _date_columns(chain.from_iterable(record.items() for record in first if isinstance(record, dict)))
    for record in chain(first, rest):
        if isinstance(record, str):
            yield record
        elif isinstance(record, Mapping):
            yield {
                key: _as_date(convert(cell)) if key in dates else convert(cell)
                for key, cell in record.items()
            }
        else:
            yield convert(record)


def array_rows(array: Array, request: Request, source: str) -> Iterator[Example]:
    """A matrix is a table of numbered columns, unless the one input has a name. Then a row is its cell."""
    if not array.ndim:
        raise UserError("this array is a single value. Give one with a row for each example", source)
    only = request.only_input
    if only is not None and array.shape[1:] == (1,) and array.dtype.kind in "OU":  # as frame[["text"]] gives
        array = array[:, 0]
    is_table = array.ndim == 2 and not isinstance(only, str)
    names = array.dtype.names or ([""] * array.shape[1] if is_table else ["" if only is None else only])

    def columns(rows: Array) -> Part:
        if rows.dtype.names:
            return [list(rows[name]) for name in rows.dtype.names]
        return [list(column) for column in (rows.T if is_table else [rows])]

    return table_rows(names, (columns(array[span]) for span in _spans(len(array))), source)


def is_table(data: object) -> bool:
    """Looping over a frame gives its columns, or their names."""
    if isinstance(data, np.ndarray):
        return data.dtype != object or data.ndim == 2
    return hasattr(data, "explain") or hasattr(data, "columns")  # a lazy frame warns of the second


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
    records = plain_records(data, plain)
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
