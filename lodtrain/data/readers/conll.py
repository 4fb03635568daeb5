"""Column files: a token a line, and a blank line after each sentence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import final

from lodtrain.data.cells import words
from lodtrain.data.example import Column, Example, Header, Layout, Steps, folded
from lodtrain.data.readers.base import (
    Description,
    Evidence,
    File,
    Reader,
    Request,
    by_extension,
    check_line_ends,
)
from lodtrain.data.readers.delimited import Csv, Delimited
from lodtrain.data.readers.dialect import split_rows
from lodtrain.data.readers.header_rows import TOKEN_NAMES, is_number
from lodtrain.data.readers.records import Jsonl
from lodtrain.data.readers.sentences import SentenceLines, SentenceTable, could_be_columns
from lodtrain.data.readers.text import Text
from lodtrain.errors import UserError, Where, log

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLLU_LINE = re.compile(r"#.*|[\d.-]+(\t[^\t]*){9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_DOCUMENT_START = "-DOCSTART-"
_KEY_AND_VALUE = re.compile(r"#+ *[\w.-]+ ?=|#+ +([\w-]*[_-])?(id|text|(new)?doc|sent|sentence):?\s+\S")
_TAG_NAME = re.compile(r"(.*_)?(tags?|labels?|ner|u?pos|chunk|entity|class|bio|iob)")
_LINES_TO_TELL = 8
_LONGEST_SENTENCES = 60  # tokens on average; longer blocks are a table with a few blank rows


class ColumnFile(Reader):
    """A format whose sentences are blocks of lines."""

    options = ()

    def for_prediction(self, file: File, request: Request) -> Reader:
        named = super().for_prediction(file, request)
        if not (named is self or isinstance(named, Text | Delimited)):
            return named
        # A name says little here, since column files are also called .txt, .tsv and .csv.
        for table in (Jsonl(), SentenceTable()):
            if table.recognise(file, request):
                return table
        return self

    def for_stated(self, stated: Reader) -> Reader:
        if isinstance(stated, Delimited):
            return SentenceTable()
        return SentenceLines() if isinstance(stated, Text) else stated


@final
class Conll(ColumnFile, format="conll"):
    """A sentence is an example, with a token a line and columns by index."""

    extensions = (".conll",)

    def read(self, file: File, request: Request) -> Iterator[Example]:
        ahead = _with_tabs(file, (line for _, line in file.peek()))
        if request.predicting and not request.format and _is_sentence_a_line(ahead, request):
            return SentenceLines().read(file, request)
        return _read_blocks(file, _with_tabs(file, file.text()), request, conllu=False)

    def recognise(self, file: File, request: Request) -> Evidence:
        sentences = _sample_sentences(file)
        rows = list(chain.from_iterable(sentences))
        width = _commonest_width(rows)
        alike = [row for row in rows if len(row) == width]
        of_words = sum(all(" " not in cell for cell in row) for row in alike)
        if width < 2 or len(alike) <= 0.98 * len(rows) or of_words <= len(alike) / 2:
            return Evidence.NONE
        has_words = any(not is_number(cell) for row in alike[1:] for cell in row)
        if has_words and len(sentences) > 2 and 1.5 <= len(rows) / len(sentences) <= _LONGEST_SENTENCES:
            return Evidence.CONTENT
        return Evidence.BLOCKS if sum(not line.strip() for line in file.sample()) >= 2 else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(list(range(_commonest_width(chain.from_iterable(_sample_sentences(file))))))


@final
class Conllu(ColumnFile, format="conllu"):
    """A sentence of CoNLL-U is an example."""

    extensions = (".conllu",)

    def read(self, file: File, request: Request) -> Iterator[Example]:
        if request.predicting and not request.format and not _starts_as_conllu(file.first_line() or "#"):
            return SentenceLines().read(file, request)
        return _read_blocks(file, file.text(), request, conllu=True)

    def recognise(self, file: File, request: Request) -> Evidence:
        is_named = by_extension(file.source.name) is self  # so that plain conll does not win on content
        fits = all(_CONLLU_LINE.fullmatch(line) for line in file.sample() if line.strip())
        return Evidence.CONTENT if is_named or fits else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(["form", "lemma", "upos", "xpos", "feats", "deprel"])


def _with_tabs(file: File, lines: Iterator[str]) -> Iterator[str]:
    """The lines, with tabs between the cells if a spreadsheet has saved them as CSV."""
    if not isinstance(by_extension(file.source.name), Csv) or len(words(first := file.first_line())) != 1:
        return lines
    name = str(file.source)
    placed = ((Where(name, number), line) for number, line in enumerate(lines, 1))
    rows = split_rows(placed, ";" if first.count(";") > first.count(",") else ",", usual=",")
    return ("\t".join(cells) for _, cells in rows)


def _cells(line: str) -> list[str]:
    # Where there are tabs, a token may hold a space.
    return [cell for part in line.split("\t") if (cell := part.strip(" "))] if "\t" in line else words(line)


def _is_boundary(line: str) -> bool:
    return not line.strip() or line.startswith(_DOCUMENT_START)


def _comment_test(file: File) -> Callable[[str], bool]:
    """Tells a comment above a sentence from a token such as # or #tag, by the file's first plain token."""
    token = next((line for _, line in file.peek() if not _is_boundary(line) and line[0] != "#"), None)

    def is_comment(line: str) -> bool:
        if not line.startswith("#"):
            return False
        if _KEY_AND_VALUE.match(line):
            return True
        if token is None or len(words(line)) == 1:
            return False
        is_spaced = line.startswith("# ")
        is_cut_alike = len(_cells(token)) in (len(_cells(line)), len(words(line)))
        lacks_tabs = "\t" in token and "\t" not in line
        return not is_cut_alike or (is_spaced and (lacks_tabs or ("=" in line and "=" not in token)))

    return is_comment


def _sample_sentences(file: File) -> list[list[list[str]]]:
    """The cells of each token of the first sentences."""
    is_comment = _comment_test(file)
    try:
        lines = [line for line in _with_tabs(file, iter(file.sample())) if not is_comment(line)]
    except UserError:  # a quote that the sample cuts short
        return []
    return [list(map(_cells, block)) for is_gap, block in groupby(lines, _is_boundary) if not is_gap]


def _commonest_width(rows: Iterable[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=widths.__getitem__, default=0)


def _starts_as_conllu(line: str) -> bool:
    return "\t" in line or line.startswith("#") or (len(words(line)) == len(_CONLLU) and line[0].isdecimal())


def _is_sentence_a_line(lines: Iterator[str], request: Request) -> bool:
    """Reads no more lines than it takes, so that a pipe is answered promptly."""
    columns = [column for name, field in request.options.fields.items() for column in field.columns(name)]
    indices = [column for column in columns if isinstance(column, int)]
    width = max((index + 1 for index in indices if index >= 0), default=1)
    from_end = any(index < 0 for index in indices)
    rows: list[list[str]] = []
    counts: list[int] = []
    for line in lines:
        if "\t" in line or line.startswith(_DOCUMENT_START) or _KEY_AND_VALUE.match(line):
            return False
        if row := words(line):
            rows.append(row)
            counts.append(len(row))
        if len(set(counts)) > 1 and max(counts) > width + from_end:
            return True
        ends_block = not row and (len(rows) > 1 or 0 < sum(counts) <= width)
        if ends_block or len(rows) == _LINES_TO_TELL:
            return not could_be_columns(rows, request, ends_block)
    if len(rows) == 1:
        return counts[0] > 1
    is_too_wide = max(counts, default=0) > width and not from_end
    return is_too_wide or not could_be_columns(rows, request, ends_block=False)


def _read_blocks(file: File, text: Iterator[str], request: Request, conllu: bool) -> Iterator[Example]:
    header = Header(_CONLLU, len(_CONLLU)) if conllu else None
    is_comment = _comment_test(file)
    name, first_line, has_comments = str(file.source), 1, False
    lines: list[str] = []
    tokens: list[int] = []
    rows: list[list[str]] = []
    for number, line in enumerate(chain(text, [""]), 1):
        if number == 1:
            check_line_ends(line, Where(name, number))
        blank = not line or line.isspace()
        boundary = blank or line.startswith(_DOCUMENT_START)
        if boundary and rows and header is not None:
            cells = [Steps(column) for column in zip(*rows, strict=True)]
            layout = Layout(lines, first_line, tokens, conllu)
            yield Example(header, cells, Where(name, first_line + tokens[0]), layout=layout)
            lines, tokens, rows, first_line = [], [], [], number + blank
            if blank:
                continue
        lines.append(line)
        if boundary:
            continue
        if not rows and not conllu and is_comment(line):
            if not has_comments:
                log.info(f"{Where(name, number)}: such lines above a sentence are comments, and not tagged")
            has_comments = True
        elif number == 1 and not conllu and _names_columns(_cells(line), request):
            log.info(f"{Where(name, number)}: this line names the columns, and is not tagged")
        elif row := _row(line, header, conllu, name, number):
            if header is None:
                alone = len(row) == 1 and request.only_input is not None
                header = Header([str(request.only_input)] if alone else [""] * len(row), len(row))
            tokens.append(len(lines) - 1)
            rows.append(row)


def _names_columns(row: Sequence[str], request: Request) -> bool:
    """Whether a row is a header such as `word pos tag`."""
    if len(row) < 2 or any(row[-1] in classes for classes in request.tags.values()):
        return False
    *names, last = map(folded, row)
    # In capitals, POS and TAG may be a token's own tags.
    is_tag_name = bool(_TAG_NAME.fullmatch(last)) and (row[0].isupper() or not row[-1].isupper())
    return is_tag_name and any(name in TOKEN_NAMES for name in names)


def _row(line: str, header: Header | None, conllu: bool, name: str, number: int) -> list[str] | None:
    """A token's cells, or None for a line that is not tagged."""
    if conllu and line.startswith("#"):
        return None
    row = _cells(line)
    if header is not None and len(row) != header.positional:
        row = line.split("\t") if conllu and "\t" in line else words(line)
        if len(row) != header.positional:
            expected = "CoNLL-U has 10" if conllu else f"{header.positional} on the lines before"
            advice = "Is a tag missing?" if len(row) < header.positional else "Does a token hold a space?"
            raise UserError(f"{len(row)} columns here and {expected}. {advice}", Where(name, number))
    if conllu and not row[0].isdecimal():
        if _RANGE_OR_EMPTY_NODE.fullmatch(row[0]):
            return None
        raise UserError(f"{row[0][:40]!r} is no word number, range or empty node", Where(name, number))
    return row


def with_tags(example: Example, tags: Mapping[Column, Sequence[str]]) -> str:
    """The sentence as its file had it, with the blank line after it, and predicted tags for each column.

    In CoNLL-U they replace that column. Otherwise they are added as last columns, as conlleval expects.
    """
    layout = example.layout
    if layout is None:
        raise UserError("tags can be written back only into a conll or conllu file", example.where)
    lines = list(layout.lines)
    for column, predicted in tags.items():
        for index, tag in zip(layout.tokens, predicted, strict=True):
            if layout.conllu:
                cells = lines[index].split("\t") if "\t" in lines[index] else words(lines[index])
                cells[example.header.index(column, example.where)] = tag
                lines[index] = "\t".join(cells)
            else:
                lines[index] = _extended(lines[index], tag)
        for index, line in enumerate(lines):
            if line.startswith(_DOCUMENT_START):
                lines[index] = _extended(line, "O")
    return "\n".join(lines) + "\n\n"


def _extended(line: str, tag: str) -> str:
    return line.rstrip(" \t") + ("\t" if "\t" in line else " ") + tag
