"""CSV and TSV, as programs, spreadsheets and people write them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, final

from lodtrain.data.example import Column, Example, Header
from lodtrain.data.options import SPACES
from lodtrain.data.readers.base import Description, Evidence, File, Request
from lodtrain.data.readers.dialect import DialectSearch, split_rows
from lodtrain.data.readers.header_rows import is_figure, is_number
from lodtrain.data.readers.tables import Table
from lodtrain.errors import UserError, Where, log

_SUMMARY = re.compile(r"(grand |sub-?)?totals?:?|sum|summe|gesamt|average|mean|all|合计|合計", re.I)


class Delimited(Table):
    """A table in text, with one character between its cells."""

    options = (*Table.options, "delimiter")
    usual_delimiter: ClassVar[str]

    def read(self, file: File, request: Request) -> Iterator[Example]:
        dialect = DialectSearch(file, request, self.usual_delimiter).find()
        if dialect is None:
            return
        header, delimiter = dialect.header, dialect.delimiter
        width = header.positional
        named = max((index + 1 for index, name in enumerate(header.names) if name), default=width)
        spills, first_spill = 0, Where()
        above: list[str] = []
        lines = islice(file.lines(), dialect.lines_above, None)
        verbatim = _annotated_columns(header, request)
        trim = not verbatim or (request.options.header and f"{delimiter} " in file.first_line())
        for where, written in split_rows(lines, delimiter, self.usual_delimiter, trim=trim):
            cells = [cell.strip(" ") for cell in written]
            if not any(map(str.strip, cells)) and not (request.predicting and width == 1):
                continue
            if width > 1 and cells == header.names:
                continue  # the header again, where files were joined
            if above and _SUMMARY.fullmatch(cells[0] if cells else ""):
                _refuse_summary(cells, above, where)
            above = cells
            if len(cells) > named and _spills(cells, header, named, request, where):
                spills, first_spill = spills + 1, first_spill if spills else where
            if len(cells) < width:
                _check_short_row(cells, header, request, where)
            if verbatim:
                cells = [written[index] if index in verbatim else cell for index, cell in enumerate(cells)]
            yield Example(header, cells + [""] * (width - len(cells)), where)
        if spills:
            log.warning(
                f"{first_spill}: text spills past the named columns in {spills} row(s), first here, and is "
                f"not read. Put quotes around a cell that holds {delimiter!r}"
            )

    def recognise(self, file: File, request: Request) -> Evidence:
        search = DialectSearch(file, request, self.usual_delimiter)
        fits = search.starts_with_header() if request.predicting else search.is_regular()
        return Evidence.SHAPE if fits else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        dialect = DialectSearch(file, request, self.usual_delimiter).guess()
        header = dialect.header
        if not any(header.names):
            unusual = {} if dialect.delimiter == self.usual_delimiter else {"delimiter": dialect.delimiter}
            return Description(list(range(header.positional)), {"header": False} | unusual)
        columns: list[Column] = [name for name in header.names if name]
        for column in columns:
            header.index(column, dialect.where)  # refuses a name that two columns have
        # An unnamed first column is a row index, which is of use only if it holds times.
        below = file.peek(dialect.lines_above)
        _, first = next(split_rows(below, dialect.delimiter, self.usual_delimiter, strict=False), (None, []))
        is_timed = not header.names[0] and bool(first) and is_figure(first[0]) and not is_number(first[0])
        unnamed = [index for index, name in enumerate(header.names) if not name and (index or not is_timed)]
        left_out = {f"column {index}": "it has no name" for index in unnamed}
        spaced = {"delimiter": SPACES} if dialect.delimiter == SPACES else {}  # no header search tries that
        return Description([0, *columns] if is_timed else columns, spaced, left_out=left_out)


@final
class Csv(Delimited, format="csv"):
    """A row is an example. A quoted cell may hold the separator or a line break."""

    extensions = (".csv",)
    usual_delimiter = ","


@final
class Tsv(Delimited, format="tsv"):
    """A line is a row, and a row is an example."""

    extensions = (".tsv", ".tab")
    usual_delimiter = "\t"


def _annotated_columns(header: Header, request: Request) -> set[int]:
    """Those that spans point into. Offsets count the spaces at a text's start too."""
    fields = request.options.fields.items()
    texts = [field.segmenter(name) for name, field in fields if field.holds_spans]
    return {index for text in texts if text for index in header.matches(text.column)}


def _refuse_summary(cells: list[str], above: list[str], where: Where) -> None:
    """Below a date or a number, a word such as Total starts no example."""
    numbers = [cell for cell in cells[1:] if cell]
    if is_figure(above[0]) and numbers and all(map(is_number, numbers)):
        raise UserError(f"the row {cells[0]!r} sums up the others, and is no example. Remove it", where)


def _spills(cells: list[str], header: Header, named: int, request: Request, where: Where) -> bool:
    """Whether there is text past the named columns. It is an error where it may have shifted other cells."""
    read = {header.index(column, where) for column in request.columns}
    extra = [index for index in range(named, len(cells)) if cells[index].strip() and index not in read]
    if extra and extra[-1] >= header.positional:
        fields = request.options.fields
        texts = [header.matches(field.columns(name)[0]) for name, field in fields.items() if field.is_text]
        if [named - 1] not in texts:
            raise UserError(
                f"{extra[-1] + 1} columns here and {named} above. Does a cell hold the separator? "
                "Put quotes around it",
                where,
            )
    return bool(extra)


def _check_short_row(cells: list[str], header: Header, request: Request, where: Where) -> None:
    for column in request.columns:
        if cells and header.index(column, where) >= len(cells):
            raise UserError(
                f"{len(cells)} column(s) here and {header.positional} above, so {column!r} is missing. "
                "Is a separator missing, or does a cell hold a line break?",
                where,
            )
