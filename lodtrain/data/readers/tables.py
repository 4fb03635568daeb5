"""What the formats of rows and columns share: a model of one takes any other."""

from __future__ import annotations

from lodtrain.data.readers.base import Evidence, File, Reader, Request, by_extension
from lodtrain.data.readers.text import Text
from lodtrain.errors import log


class Table(Reader):
    """A format whose rows have named or numbered columns."""

    options = (*Reader.options, "header", "wide")
    is_table = True

    def for_prediction(self, file: File, request: Request) -> Reader:
        reader = super().for_prediction(file, request)
        named = by_extension(file.source.name)
        if (named is not None and named.is_table) or reader.name not in (self.name, Text.name):
            return reader
        # A pipe has no extension, so its first line tells what it holds.
        if table := recognise_table(file, request, self):
            return table
        if request.options.header and request.columns == [request.only_input]:
            if next(file.peek(), None):
                column = request.only_input
                log.info(f"{file.source}: no header names {column!r}, so each line is read as one text")
            return Text()
        return self


def recognise_table(file: File, request: Request, preferred: Reader) -> Reader | None:
    """The table format that a file's first line shows, if any."""
    tables = [reader for reader in (preferred, *Reader.by_name.values()) if reader.is_table]
    best = max(tables, key=lambda reader: reader.recognise(file, request))
    return best if best.recognise(file, request) > Evidence.NONE else None
