"""Sentences for a tagger that was trained on a column file: a line each, or a table's column of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import final

from lodtrain.data.cells import words, written_symbols
from lodtrain.data.example import Column, Example, Header, Layout, Steps
from lodtrain.data.readers.base import Evidence, File, Reader, Request, by_extension
from lodtrain.data.readers.delimited import Csv, Tsv
from lodtrain.data.readers.dialect import DialectSearch, split_rows
from lodtrain.data.readers.header_rows import SENTENCE_NAMES
from lodtrain.errors import UserError, Where, log

_ROWS_TO_TELL = 8


@final
class SentenceLines(Reader):
    """A sentence a line."""

    def read(self, file: File, request: Request) -> Iterator[Example]:
        if request.columns != [request.only_input]:
            raise UserError(
                f"these look like plain sentences, but the columns {request.columns} are needed. Write a "
                "token a line with its columns, as in training, and a blank line after each sentence",
                file.source,
            )
        if not request.format:
            log.info(
                f"{file.source}: this is no column file, so each line is read as a sentence. "
                "If it is one, pass --input-format conll"
            )
        header = Header([str(request.only_input)])
        for where, line in file.lines():
            yield _sentence(header, line, where)


def _sentence(header: Header, text: str, where: Where, kept: Sequence[str] = ()) -> Example:
    """Laid out a token a line, so that its tags can be written as a column file."""
    listed = written_symbols(text)
    tokens = list(map(str, listed)) if isinstance(listed, list) else words(text)
    running = " ".join(tokens) if isinstance(listed, list) else text
    layout = Layout(tokens, where.line or 1, list(range(len(tokens))), conllu=False, text=running)
    return Example(header, [Steps(tokens), *kept], where, layout=layout)


def could_be_columns(rows: Sequence[Sequence[str]], request: Request, ends_block: bool) -> bool:
    """Whether a few short lines may be tokens with their columns, rather than sentences."""
    wide = [row for row in rows if len(row) > 1]
    if not wide or request.columns != [request.only_input] or not isinstance(request.only_input, int):
        return True
    if sum(_has_known_tag(row, request) for row in wide) >= len(wide) / 2:
        return True
    if len({len(row) for row in rows}) > 1:
        return False
    width = len(rows[0])
    lacks_tags = any(isinstance(column, int) and column >= width for column in request.tags)
    # Columns that the model does not read hold codes, such as NNP or a placeholder, and sentences hold words.
    others = [cell for row in rows for index, cell in enumerate(row) if index != request.only_input % width]
    has_case = any(cell != cell.upper() for row in rows for cell in row)
    are_codes = all(cell.isascii() and cell == cell.upper() and cell not in ".!?" for cell in others)
    is_placeholder = set(others) in ({"_"}, {"-"}, {"O"}, {"X"})
    return (ends_block and lacks_tags) or (are_codes and has_case) or is_placeholder


def _has_known_tag(row: Sequence[str], request: Request) -> bool:
    header = Header([], len(row))
    return any(
        row[index] in classes for column, classes in request.tags.items() for index in header.matches(column)
    )


@final
class SentenceTable(Reader):
    """The tagger's columns are indices into a column file, so a table's text is found by its name."""

    def recognise(self, file: File, request: Request) -> Evidence:
        _, line = next(file.peek(), (None, ""))
        names = _first_names(file, request)
        is_conllu = line.startswith("# ") or (line.startswith("1") and line.count("\t") == 9)
        if not line or is_conllu or _has_known_tag(names, request) or _has_known_tag(words(line), request):
            return Evidence.NONE
        if "\t" in line:
            is_table = _has_phrases(file, request, "\t")
        elif isinstance(by_extension(file.source.name), Csv):
            was_csv = isinstance(by_extension(request.options.first_train_path), Csv)
            is_table = not was_csv or _has_phrases(file, request, ",")
        else:
            is_table = len(names) > 1 and _text_column(names, request) is not None
        return Evidence.SHAPE if is_table else Evidence.NONE

    def read(self, file: File, request: Request) -> Iterator[Example]:
        names = _first_names(file, request)
        text = _text_column(names, request)
        if text is None and len(names) == 1 and request.only_input is not None:
            text = names[0]
        if text is None:
            listing = ", ".join(repr(name[:40]) for name in names[:40])
            advice = (
                "Call the column of sentences 'text'"
                if request.only_input is not None
                else "This model reads several columns for each token, so give it a column file"
            )
            raise UserError(f"this is a table, whose columns are {listing}. {advice}", file.source)
        log.info(f"{file.source}: this is a table, so its column {text!r} is tagged")
        kept = [column for column in request.columns if column != request.only_input]
        header = Header([str(column) for column in (request.only_input, *kept)])
        table = Tsv() if "\t" in file.first_line() else Csv()
        for row in table.read(file, request._replace(columns=[text, *kept])):
            yield _sentence(header, row[text], row.where, [row[column] for column in kept])


def _first_names(file: File, request: Request) -> list[str]:
    return DialectSearch(file, request, ",").first_row()


def _text_column(names: Sequence[str], request: Request) -> Column | None:
    """The column that is named like the input field, or like a text."""
    fields = request.options.fields
    own = [name for name, field in fields.items() if field.columns(name) == [request.only_input]]
    header = Header(names)
    wanted = (*own, *SENTENCE_NAMES) if own else ()
    return next((names[found[0]] for name in wanted if (found := header.matches(name))), None)


def _has_phrases(file: File, request: Request, delimiter: str) -> bool:
    """Whether the first rows hold sentences. A token with a space in it is told apart by its tag."""
    phrases = 0
    for _, row in islice(split_rows(file.peek(), delimiter, delimiter, strict=False), _ROWS_TO_TELL):
        if not any(row) or row[0].startswith("#") or _has_known_tag(row, request):
            return False
        phrases += any(len(words(cell)) > 1 for cell in row)
        # Only an unnamed table needs more evidence than one phrase, which could be a name such as New York.
        if phrases > 1 or (phrases and _text_column(_first_names(file, request), request) is not None):
            return True
    return False
