"""A table's delimiter and header. `init`, `train` and `predict` all find them here."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, final

from lodtrain.data.example import Header
from lodtrain.data.numbers import Mark
from lodtrain.data.options import SPACES
from lodtrain.data.readers.base import File, Lines, Request, check_line_ends, is_blank
from lodtrain.data.readers.header_rows import count_subheaders, header_index, is_figure, lacks_row_names
from lodtrain.errors import UserError, Where, log

MAX_TITLE_LINES = 30
_SAMPLE_ROWS = 1000
_ROWS_TO_TELL = 20
_MOST_HEADER_LINES = 10
_EXCEL_HINT = re.compile("sep=.")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+')  # as R's write.table has them by default
_DECIMAL_MARKS: dict[str, Mark] = {",": ".", ";": ","}  # of the locales that use these delimiters
_BARE_COMMA = re.compile(r"(?<!\d),(?! )|,(?![\d ])")  # neither between digits nor before a space
_CR_STAND_IN = "\udc0d"  # the csv module would end a row at a lone CR; decoded text has no surrogate


class Dialect(NamedTuple):
    header: Header
    delimiter: str
    where: Where  # the header's line, or else the first row's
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
        # Once fields are known, numbers with spaces between them may be one cell that holds a series.
        if not given and any(_SPACED_NAMES.fullmatch(line) for _, line in islice(file.peek(), 1)):
            self._delimiters.append(" ")
        elif not given and not request.options.fields and _has_spaced_numbers(file):
            self._delimiters.append(SPACES)

    def find(self) -> Dialect | None:
        """The dialect under which the table has the requested columns, or None for an empty file."""
        return self._with_header() if self._request.options.header else self._without_header()

    def guess(self) -> Dialect:
        """The dialect that the table's shape suggests. `find` gives the same, asked for its columns."""
        samples = {delimiter: self._sample(delimiter) for delimiter in self._delimiters}
        regular = [tried for tried, rows in samples.items() if _regularity(rows) >= 0.5]
        delimiter = max(regular, key=lambda tried: self._merit(samples[tried]), default=self._delimiters[0])
        rows = samples[delimiter]
        if not rows:
            raise UserError("this file holds no examples", self._file.source)
        if self._lacks_row_names(rows[0]):
            return self._below(rows[0])
        index = header_index([row.names for row in rows], MAX_TITLE_LINES)
        if index is None:
            header = _header([""] * _commonest_width(rows)[0], delimiter)
            return Dialect(header, delimiter, rows[0].where, 0)
        return self._below(rows[index])

    def is_regular(self) -> bool:
        """Whether one delimiter cuts nearly all lines alike. Tabs count for TSV, and the others for CSV."""
        delimiters = [tried for tried in self._delimiters if (tried == "\t") == (self._usual == "\t")]
        samples = map(self._sample, delimiters)
        return any(
            len(rows) > 2 and _regularity(rows[1:]) > 0.95 and not self._is_prose(rows) for rows in samples
        )

    def first_row(self) -> list[str]:
        first = next(self._file.peek(), None)
        return [] if first is None else self._readings(*first)[0].names

    def starts_with_header(self) -> bool:
        """Whether the first line names the requested columns."""
        first = next(self._file.peek(), None)
        if first is None or not self._request.options.header:
            return False
        return any(not self._missing(row.names) for row in self._readings(*first))

    def _merit(self, rows: Sequence[_Row]) -> tuple[int, float, bool]:
        """A mark inside cells, as in `HUM|ind`, may cut every row alike, but it leaves the header whole.

        Of two that fit alike the earlier wins, unless it is a comma that could be a decimal mark or prose.
        """
        uncut = sum(len(row.cells) == 1 for row in rows[:MAX_TITLE_LINES])
        lines = islice(self._file.peek(), _ROWS_TO_TELL)
        separates = rows[0].delimiter != "," or all(_BARE_COMMA.search(line) for _, line in lines if line)
        return -uncut, round(_regularity(rows), 2), separates

    def _is_prose(self, rows: Sequence[_Row]) -> bool:
        """Whether the rows are sentences that happen to have one comma each."""
        are_clauses = all(len(row.cells) == 2 and all(" " in cell for cell in row.names) for row in rows)
        return are_clauses and rows[0].delimiter == "," and ", " in self._file.first_line()

    def _with_header(self) -> Dialect | None:
        """The header is the first line that names every requested column, under any common delimiter."""
        tried: list[_Row] = []
        for where, line in islice(self._file.peek(), MAX_TITLE_LINES):
            check_line_ends(line, where)
            if is_blank(line) or _EXCEL_HINT.fullmatch(line):
                continue
            for row in self._readings(where, line):
                if not self._missing(row.names):
                    dialect = self._lower_header(row) or self._below(row)
                    self._check_columns(dialect.header, dialect.where)
                    if tried or dialect.where != row.where:
                        log.info(f"{dialect.where}: this line is the header; the text above it is not read")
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
        return Dialect(_header(names, delimiter), delimiter, where, (where.line or 1) - 1)

    def _lower_header(self, row: _Row) -> Dialect | None:
        """A title may happen to name the columns too. If the next line does so, the shape decides."""
        following = next(self._file.peek(row.last_line), None)
        if following is None or not all(isinstance(column, str) for column in self._request.columns):
            return None
        readings = [other.names for other in self._readings(*following)]
        if not any(names != row.names and not self._missing(names) for names in readings):
            return None
        guessed = self.guess()
        return None if self._missing(guessed.header.names) else guessed

    def _below(self, header_row: _Row) -> Dialect:
        """The dialect of the table that a row is the header of."""
        names, delimiter, lines_above = header_row.names, header_row.delimiter, header_row.last_line
        if self._lacks_row_names(header_row):
            log.info(f"{header_row.where}: the header is one cell short, so each row starts with its name")
            names = ["", *names]
        # A pipe's first row is answered at once, unless all rows must be gathered anyway.
        if not self._file.source.is_stdin or self._request.options.gathers_rows:
            rows = list(islice(self._rows(delimiter, lines_above), _ROWS_TO_TELL))
            if count := count_subheaders([row.names for row in rows]):
                log.warning(
                    f"{rows[0].where}: words above numbers, so {count} more row(s) count as the header"
                )
                lines_above = rows[count - 1].last_line
        return Dialect(_header(names, delimiter), delimiter, header_row.where, lines_above)

    def _lacks_row_names(self, header_row: _Row) -> bool:
        rows = self._rows(header_row.delimiter, header_row.last_line)
        first = next(rows, None)
        if first is None or len(first.cells) != len(header_row.cells) + 1:
            return False
        below = [row.names for row in (first, *islice(rows, _ROWS_TO_TELL))]
        _, line = next(self._file.peek(first.line - 1))
        return lacks_row_names(header_row.names, below, header_row.delimiter, line)

    def _readings(self, where: Where, line: str) -> list[_Row]:
        """The row that starts at a line, under each delimiter. Those that cut it come first."""
        rows = [self._row(where, line, delimiter) for delimiter in self._delimiters]
        return sorted(rows, key=lambda row: len(row.cells) == 1)

    def _row(self, where: Where, line: str, delimiter: str) -> _Row:
        """A quoted name may hold line breaks. A quote that is not closed soon is part of a title."""
        lines = islice(self._file.peek((where.line or 1) - 1), _MOST_HEADER_LINES)
        try:
            _, cells = next(_quoted_rows(lines, delimiter, strict=True))
        except UserError:
            _, cells = next(_quoted_rows(iter([(where, line)]), delimiter, strict=False))
            cells = [cell.rstrip("\n") for cell in cells]
        return _Row(cells, delimiter, where)

    def _rows(self, delimiter: str, skip: int) -> Iterator[_Row]:
        """The rows with any text in them, after the first `skip` lines."""
        lines = islice(self._file.peek(skip), _SAMPLE_ROWS)
        for where, cells in split_rows(lines, delimiter, self._usual, strict=False):
            if any(map(str.strip, cells)) and not _EXCEL_HINT.fullmatch(delimiter.join(cells)):
                yield _Row(cells, delimiter, where)

    def _sample(self, delimiter: str) -> list[_Row]:
        first = next(self._rows(delimiter, 0), None)
        if first is None:
            return []
        first = self._row(*next(self._file.peek(first.line - 1)), delimiter)  # even in TSV it may span lines
        return [first, *self._rows(delimiter, first.last_line)]

    def _missing(self, names: Sequence[str]) -> int:
        header = Header(names, len(names))
        return sum(not header.matches(column) for column in self._request.columns)

    def _check_columns(self, header: Header, where: Where) -> None:
        """Refuse a requested name that no column has, or that two have."""
        for column in self._request.columns:
            header.index(column, where, self._request.options.structural_columns.get(column))


def _has_spaced_numbers(file: File) -> bool:
    """Whether the lines below the first are mostly numbers, with only spaces between them."""
    lines = [line for _, line in islice(file.peek(1), _ROWS_TO_TELL) if not is_blank(line)]
    if not lines or any(re.search("[\t,;|]", line) for line in lines):
        return False
    return all(1 < len(cells) <= 2 * sum(map(is_figure, cells)) for cells in map(str.split, lines))


def _header(names: Sequence[str], delimiter: str) -> Header:
    return Header(names, len(names), _DECIMAL_MARKS.get(delimiter) if len(names) > 1 else None)


def _commonest_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """The width, and how many rows have it."""
    return Counter(len(row.cells) for row in rows).most_common(1)[0] if rows else (1, 0)


def _regularity(rows: Sequence[_Row]) -> float:
    """The share of rows that have the commonest width, or 0 if that is one."""
    width, count = _commonest_width(rows)
    return count / len(rows) if width > 1 else 0


def split_rows(
    lines: Lines, delimiter: str, usual: str, strict: bool = True, trim: bool = True
) -> Iterator[tuple[Where, list[str]]]:
    """Each row's cells, with the place of its first line. Only `strict` refuses a quote that stays open."""
    return _tab_rows(lines) if delimiter == usual == "\t" else _quoted_rows(lines, delimiter, strict, trim)


def _tab_rows(lines: Lines) -> Iterator[tuple[Where, list[str]]]:
    """A line is a row, whatever quotes it holds. Only a cell that is quoted whole loses them."""
    for where, line in lines:
        cells = line.split("\t")
        if '"' in line:
            cells = [cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in cells]
        yield where, cells


def _quoted_rows(
    lines: Lines, delimiter: str, strict: bool, trim: bool = True
) -> Iterator[tuple[Where, list[str]]]:
    """`trim` passes over the spaces after a delimiter, so that a quote may follow them."""
    places: list[Where] = []
    is_spaced = delimiter == SPACES
    delimiter, trim = (" ", True) if is_spaced else (delimiter, trim and delimiter != " ")

    def feed() -> Iterator[str]:
        for where, line in lines:
            places.append(where)
            line = line.strip(" ") if is_spaced else line
            line = line.rstrip(" ") if line.endswith(" ") and line.rstrip(" ").endswith('"') else line
            yield line.replace("\r", _CR_STAND_IN) + "\n"

    csv.field_size_limit(2**31 - 1)  # the default would refuse a cell of over 131,072 characters
    rows = csv.reader(feed(), delimiter=delimiter, skipinitialspace=trim, strict=strict)
    try:
        for cells in rows:
            yield places[0], [cell.replace(_CR_STAND_IN, "\r") for cell in cells]
            places.clear()
    except csv.Error:
        raise UserError(
            'a quote opens a cell in this row and does not close it. Inside a quoted cell, write " as ""',
            places[0],
        ) from None
