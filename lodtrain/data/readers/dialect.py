"""A table's delimiter and header. `init`, `train` and `predict` all find them here."""

from __future__ import annotations

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, final

from lodtrain.data.example import Header
from lodtrain.data.readers.base import File, Lines, Request, check_line_ends, is_blank
from lodtrain.data.readers.header_rows import header_index
from lodtrain.errors import UserError, Where, log

MAX_TITLE_LINES = 30
_DELIMITERS = "\t;,|"  # of two that fit alike the earlier wins, since a comma is also a decimal mark
_SAMPLE_ROWS = 1000
_EXCEL_HINT = re.compile("sep=.")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CR_STAND_IN = "\udc0d"  # the csv module would end a row at a lone CR; decoded text has no surrogate


class Dialect(NamedTuple):
    header: Header
    delimiter: str
    lines_above: int  # the lines before the first row of data


class _Row(NamedTuple):
    cells: list[str]
    delimiter: str
    where: Where

    @property
    def line(self) -> int:
        return self.where.line or 0

    @property
    def last_line(self) -> int:
        return self.line + sum(cell.count("\n") for cell in self.cells)

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells]


@final
class DialectSearch:
    """`usual` is the delimiter that the format's name promises. The file's lines are not used up."""

    def __init__(self, file: File, request: Request, usual: str) -> None:
        self._file = file
        self._request = request
        self._usual = usual
        given = request.options.delimiter
        self._delimiters = [given] if given else list(dict.fromkeys([usual, "\t", ",", ";", "|"]))

    def find(self) -> Dialect | None:
        """The dialect under which the table has the requested columns, or None for an empty file."""
        return self._with_header() if self._request.options.header else self._without_header()

    def guess(self) -> Dialect:
        """The dialect that the table's shape suggests. `find` gives the same, asked for its columns."""
        samples = {delimiter: self._rows(delimiter, 0, _SAMPLE_ROWS) for delimiter in _DELIMITERS}
        delimiter = max(samples, key=lambda tried: round(_regularity(samples[tried]), 2))
        if _regularity(samples[delimiter]) < 0.5:
            delimiter = self._usual
        rows = samples[delimiter]
        if not rows:
            raise UserError("this file holds no examples", self._file.source)
        index = header_index([row.names for row in rows], MAX_TITLE_LINES)
        if index is None:
            return Dialect(_header([""] * _commonest_width(rows)[0], delimiter), delimiter, 0)
        return self._below(rows[index])

    def is_regular(self) -> bool:
        """Whether the usual delimiter cuts nearly all lines alike."""
        rows = self._rows(self._usual, 0, _SAMPLE_ROWS)
        return len(rows) > 2 and _regularity(rows) > 0.95

    def starts_with_header(self) -> bool:
        """Whether the first line names the requested columns."""
        first = next(self._file.peek(), None)
        if first is None or not self._request.options.header:
            return False
        return any(not self._missing(row.names) for row in self._readings(*first))

    def _with_header(self) -> Dialect | None:
        """The header is the first line that names every requested column, under any common delimiter."""
        tried: list[_Row] = []
        for where, line in islice(self._file.peek(), MAX_TITLE_LINES):
            check_line_ends(line, where)
            if is_blank(line) or _EXCEL_HINT.fullmatch(line):
                continue
            for row in self._readings(where, line):
                if not self._missing(row.names):
                    dialect = self._below(row)
                    self._check_columns(dialect.header, row.where)
                    if tried:
                        log.info(f"{row.where}: this line is the header; the text above it is not read")
                    return dialect
                tried.append(row)
        if not tried:
            return None
        nearest = min(tried, key=lambda row: (self._missing(row.names), len(row.cells) == 1))
        try:
            self._check_columns(_header(nearest.names, nearest.delimiter), nearest.where)
        except UserError as error:
            raise UserError(f"{error} (for a file with no header, set data.header to false)") from None
        return None

    def _without_header(self) -> Dialect | None:
        first = next(((where, line) for where, line in self._file.peek() if line.strip(" \t,;")), None)
        if first is None:
            return None
        where, line = first
        check_line_ends(line, where)
        request, usual = self._request, self._usual
        widths = {row.delimiter: len(row.cells) for row in self._readings(where, line)}
        if usual == "\t" and usual in widths:
            widths[usual] = line.count(usual) + 1
        enough = [tried for tried, width in widths.items() if width > 1 and not self._missing([""] * width)]
        only_decimal_commas = usual == "," and not re.search(r"(?<!\d),|,(?!\d)", line)
        if widths.get(usual) == 1 and request.columns in ([0], [request.only_input]):
            delimiter = usual  # a lone column of text holds commas that separate nothing
        elif ";" in enough and only_decimal_commas:
            delimiter = ";"
        else:
            delimiter = enough[0] if enough else self._delimiters[0]
        names = [""] * widths[delimiter]
        if len(names) == 1 and request.only_input is not None:
            names = [str(request.only_input)]
        return Dialect(_header(names, delimiter), delimiter, (where.line or 1) - 1)

    def _below(self, header_row: _Row) -> Dialect:
        delimiter = header_row.delimiter
        return Dialect(_header(header_row.names, delimiter), delimiter, header_row.last_line)

    def _readings(self, where: Where, line: str) -> list[_Row]:
        """The row that starts at a line, under each delimiter. Those that cut it come first."""
        rows = [self._row(where, line, delimiter) for delimiter in self._delimiters]
        return sorted(rows, key=lambda row: len(row.cells) == 1)

    def _row(self, where: Where, line: str, delimiter: str) -> _Row:
        _, cells = next(_quoted_rows(iter([(where, line)]), delimiter, strict=False))
        return _Row([cell.rstrip("\n") for cell in cells], delimiter, where)

    def _rows(self, delimiter: str, skip: int, most: int) -> list[_Row]:
        """The rows with any text in them, after the first `skip` lines."""
        lines = islice(self._file.peek(skip), _SAMPLE_ROWS)
        rows = (
            _Row(cells, delimiter, where)
            for where, cells in split_rows(lines, delimiter, self._usual, strict=False)
            if any(map(str.strip, cells)) and not _EXCEL_HINT.fullmatch(delimiter.join(cells))
        )
        return list(islice(rows, most))

    def _missing(self, names: Sequence[str]) -> int:
        header = Header(names, len(names))
        return sum(not header.matches(column) for column in self._request.columns)

    def _check_columns(self, header: Header, where: Where) -> None:
        """Refuse a requested name that no column has, or that two have."""
        for column in self._request.columns:
            header.index(column, where)


def _header(names: Sequence[str], delimiter: str) -> Header:
    return Header(names, len(names), "," if delimiter == ";" else None)


def _commonest_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """The width, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (1, 0)


def _regularity(rows: Sequence[_Row]) -> float:
    """The share of rows that have the commonest width, or 0 if that is one."""
    width, count = _commonest_width(rows)
    return count / len(rows) if width > 1 else 0


def split_rows(
    lines: Lines, delimiter: str, usual: str, strict: bool = True
) -> Iterator[tuple[Where, list[str]]]:
    """Each row's cells, with the place of its first line. Only `strict` refuses a quote that stays open."""
    return _tab_rows(lines) if delimiter == usual == "\t" else _quoted_rows(lines, delimiter, strict)


def _tab_rows(lines: Lines) -> Iterator[tuple[Where, list[str]]]:
    """A line is a row, whatever quotes it holds. Only a cell that is quoted whole loses them."""
    for where, line in lines:
        cells = line.split("\t")
        if '"' in line:
            cells = [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
        yield where, cells


def _quoted_rows(lines: Lines, delimiter: str, strict: bool) -> Iterator[tuple[Where, list[str]]]:
    places: list[Where] = []

    def feed() -> Iterator[str]:
        for where, line in lines:
            places.append(where)
            line = line.rstrip(" ") if line.endswith(" ") and line.rstrip(" ").endswith('"') else line
            yield line.replace("\r", _CR_STAND_IN) + "\n"

    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    rows = csv.reader(feed(), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)
    try:
        for cells in rows:
            yield places[0], [cell.replace(_CR_STAND_IN, "\r") for cell in cells]
            places.clear()
    except csv.Error:
        raise UserError(
            'a quote opens a cell in this row and does not close it. Inside a quoted cell, write " as ""',
            places[0],
        ) from None
