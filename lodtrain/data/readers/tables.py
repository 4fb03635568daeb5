"""CSV and TSV, as programs, spreadsheets and people write them."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.request import Request, check_line_ends, is_blank
from lodtrain.errors import UserError, Where, log

Lines = Iterator[tuple[Where, str]]

MAX_TITLE_LINES = 30
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CR_STAND_IN = "\udc0d"  # the csv module would end a row at a lone CR; decoded text has no surrogate


def read_table(lines: Lines, request: Request, usual: str) -> Iterator[Example]:
    """`usual` is the separator that the format's name promises."""
    found = (
        _find_header(lines, request, usual) if request.options.header else _first_row(lines, request, usual)
    )
    if found is None:
        return
    header, delimiter, lines = found
    split = _tab_rows if delimiter == usual == "\t" else _quoted_rows
    width = header.positional
    named = max((index + 1 for index, name in enumerate(header.names) if name), default=width)
    spills, first_spill = 0, Where()
    for where, cells in split(lines, delimiter):
        cells = [cell.strip(" ") for cell in cells]
        if not any(map(str.strip, cells)) and not (request.predicting and width == 1):
            continue
        if width > 1 and cells == header.names:
            continue  # the header again, where files were joined
        if len(cells) > named and _spills(cells, header, named, request, where):
            spills, first_spill = spills + 1, first_spill if spills else where
        if len(cells) < width:
            _check_short_row(cells, header, request, where)
        yield Example(header, cells + [""] * (width - len(cells)), where)
    if spills:
        log.warning(
            f"{first_spill}: text spills past the named columns in {spills} row(s), first here, and is not "
            f"read. Put quotes around a cell that holds {delimiter!r}"
        )


def is_header(line: str, request: Request) -> bool:
    return any(_missing(_header(line, it), request) == 0 for it in _delimiters(request, ","))


def _delimiters(request: Request, usual: str) -> list[str]:
    given = request.options.delimiter
    return [given] if given else list(dict.fromkeys([usual, "\t", ",", ";", "|"]))


def _header(line: str, delimiter: str) -> Header:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])
    except csv.Error:
        cells = line.split(delimiter)
    return Header([cell.strip() for cell in cells], len(cells), "," if delimiter == ";" else None)


def _missing(header: Header, request: Request) -> int:
    return sum(not header.matches(column) for column in request.columns)


def _find_header(lines: Lines, request: Request, usual: str) -> tuple[Header, str, Lines] | None:
    """The first line that names every wanted column, under any common separator."""
    tried: list[tuple[int, bool, int, Header, Where]] = []
    for where, line in islice(lines, MAX_TITLE_LINES):
        check_line_ends(line, where)
        if is_blank(line) or re.fullmatch("sep=.", line):
            continue
        headers = {delimiter: _header(line, delimiter) for delimiter in _delimiters(request, usual)}
        for delimiter in sorted(headers, key=lambda it: headers[it].positional == 1):
            header = headers[delimiter]
            if not (missing := _missing(header, request)):
                for column in request.columns:
                    header.index(column, where)  # refuses a name that two columns have
                if tried:
                    log.info(f"{where}: this line is the header; the text above it is not read")
                return header, delimiter, lines
            tried.append((missing, header.positional == 1, len(tried), header, where))
    if not tried:
        return None
    *_, header, where = min(tried)
    try:
        for column in request.columns:
            header.index(column, where)
    except UserError as error:
        raise UserError(f"{error} (for a file with no header, set data.header to false)") from None
    return None


def _first_row(lines: Lines, request: Request, usual: str) -> tuple[Header, str, Lines] | None:
    first = next((it for it in lines if it[1].strip(" \t,;")), None)
    if first is None:
        return None
    line = first[1]
    check_line_ends(line, first[0])
    delimiters = _delimiters(request, usual)
    if ";" in delimiters and usual == "," and not re.search(r"(?<!\d),|,(?!\d)", line):
        delimiters.insert(0, ";")  # any comma is a decimal one
    sizes = {
        it: line.count(it) + 1 if it == usual == "\t" else _header(line, it).positional for it in delimiters
    }
    enough = [it for it in delimiters if sizes[it] > 1 and not _missing(Header([], sizes[it]), request)]
    # A lone column of text holds commas that separate nothing.
    lone = sizes.get(usual) == 1 and request.columns in ([0], [request.only_input])
    delimiter = usual if lone else enough[0] if enough else request.options.delimiter or usual
    names = [""] * sizes[delimiter]
    if len(names) == 1 and request.only_input is not None:
        names = [str(request.only_input)]
    return Header(names, len(names), "," if delimiter == ";" else None), delimiter, chain([first], lines)


def _tab_rows(lines: Lines, delimiter: str) -> Iterator[tuple[Where, list[str]]]:
    """A line is a row, whatever quotes it holds. Only a cell that is quoted whole loses them."""
    for where, line in lines:
        cells = line.split(delimiter)
        if '"' in line:
            cells = [it[1:-1].replace('""', '"') if _QUOTED.fullmatch(it) else it for it in cells]
        yield where, cells


def _quoted_rows(lines: Lines, delimiter: str) -> Iterator[tuple[Where, list[str]]]:
    places: list[Where] = []

    def feed() -> Iterable[str]:
        for where, line in lines:
            places.append(where)
            line = line.rstrip(" ") if line.endswith(" ") and line.rstrip(" ").endswith('"') else line
            yield line.replace("\r", _CR_STAND_IN) + "\n"

    csv.field_size_limit(min(sys.maxsize, 2**31 - 1))
    try:
        for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=True):
            yield places[0], [cell.replace(_CR_STAND_IN, "\r") for cell in cells]
            places.clear()
    except csv.Error:
        raise UserError(
            'a quote opens a cell in this row and does not close it. Inside a quoted cell, write " as ""',
            places[0],
        ) from None


def _spills(cells: list[str], header: Header, named: int, request: Request, where: Where) -> bool:
    """Whether there is text past the named columns. It is an error where it may have shifted other cells."""
    read = {header.index(column, where) for column in request.columns}
    extra = [index for index in range(named, len(cells)) if cells[index].strip() and index not in read]
    if extra and extra[-1] >= header.positional:
        texts = [
            header.matches(it.columns(name)[0]) for name, it in request.options.fields.items() if it.is_text
        ]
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
