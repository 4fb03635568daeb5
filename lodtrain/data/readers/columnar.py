"""Parquet and Arrow files, read a part at a time, and NumPy's .npy."""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import Any, BinaryIO, final

import numpy as np

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, File, Request
from lodtrain.data.readers.frames import ROWS_A_PART, Part, array_rows, table_rows
from lodtrain.data.readers.tables import Table
from lodtrain.errors import UserError, require_extra
from lodtrain.files import Source
from lodtrain.files.streams import open_bytes

_PANDAS_INDEX = "__index_level_0__"


@contextmanager
def open_seekable(source: Source) -> Iterator[BinaryIO]:
    """These formats have their index at the end, so a pipe is read whole."""
    with open_bytes(source) as stream:
        yield stream if stream.seekable() else io.BytesIO(stream.read())


class _Columnar(Table, ABC):
    options = ("group_by", "order_by", "wide")
    is_binary = True

    @abstractmethod
    def _open(self, stream: BinaryIO) -> tuple[list[str], Any]:
        """The columns' names, and what `_batches` takes."""

    @abstractmethod
    def _batches(self, opened: Any, names: list[str]) -> Iterator[Any]: ...

    def read(self, file: File, request: Request) -> Iterator[Example]:
        require_extra("tables", ["pyarrow"], file.source)
        import pyarrow

        with open_seekable(file.source) as stream:
            try:
                names, opened = self._open(stream)
                header = Header(names, len(names))
                wanted = {names[place] for column in request.columns for place in header.matches(column)}
                read = [name for name in names if name in wanted or request.options.wide or not wanted]
                parts = (_part(batch, names, read) for batch in self._batches(opened, read))
                yield from table_rows(names, parts, str(file.source))
            except (pyarrow.ArrowException, OSError, OverflowError, UnicodeError) as error:
                problem = f"this is no readable {self.name} file ({error})"
                raise UserError(f"{problem}. Is it complete?", file.source) from None

    def describe(self, file: File, request: Request) -> Description:
        columns = super().describe(file, request._replace(columns=[])).columns
        return Description([column for column in columns if column != _PANDAS_INDEX])


def _part(batch: Any, names: list[str], read: list[str]) -> Part:
    """The columns that no field reads stay undecoded."""
    unread = [None] * batch.num_rows
    return [
        _cells(batch.column(name)) if name in read and names.count(name) == 1 else unread for name in names
    ]


def _cells(column: Any) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):  # Python's times end at microseconds
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    return list(column.to_pylist())


@final
class Parquet(_Columnar, format="parquet"):
    """A row is an example. This needs the `tables` extra."""

    extensions = (".parquet", ".pq")

    def _open(self, stream: BinaryIO) -> tuple[list[str], Any]:
        from pyarrow import parquet

        opened = parquet.ParquetFile(stream, pre_buffer=False)
        return opened.schema_arrow.names, opened

    def _batches(self, opened: Any, names: list[str]) -> Iterator[Any]:
        for group in range(opened.num_row_groups):
            yield from opened.iter_batches(ROWS_A_PART, [group], names, use_threads=False)


@final
class Arrow(_Columnar, format="arrow"):
    """Arrow's file (Feather) or its stream. A row is an example. This needs the `tables` extra."""

    extensions = (".arrow", ".feather", ".ipc")

    def _open(self, stream: BinaryIO) -> tuple[list[str], Any]:
        from pyarrow import ipc

        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        opened = ipc.open_file(stream) if is_file else ipc.open_stream(stream)
        batches = map(opened.get_batch, range(opened.num_record_batches)) if is_file else opened
        return opened.schema.names, batches

    def _batches(self, opened: Any, names: list[str]) -> Iterator[Any]:
        for batch in opened:
            batch.validate(full=True)  # a damaged offset would crash the process
            yield from (batch.slice(start, ROWS_A_PART) for start in range(0, batch.num_rows, ROWS_A_PART))


@final
class Npy(Table, format="npy"):
    """A NumPy array with a row for each example. A matrix has numbered columns."""

    extensions = (".npy",)
    options = ("group_by", "order_by", "wide")
    is_binary = True

    def read(self, file: File, request: Request) -> Iterator[Example]:
        with open_seekable(file.source) as stream:
            try:
                array = np.lib.format.read_array(stream, allow_pickle=False)
            except (ValueError, SyntaxError, TypeError, TokenError) as error:  # its header is Python
                advice = "Save an array of numbers or texts with np.save"
                raise UserError(f"this is no readable .npy file ({error}). {advice}", file.source) from None
        return array_rows(array, request, str(file.source))
