"""Column files: a token a line, and a blank line after each sentence."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import final

from lodtrain.data.cells import words
from lodtrain.data.example import Column, Example, Header, Layout, Steps
from lodtrain.data.readers.base import Description, Evidence, File, Reader, Request, check_line_ends
from lodtrain.data.readers.text import Text
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_CONLLU_LINE = re.compile(r"#.*|[\d.-]+(\t[^\t]*){9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_DOCUMENT_START = "-DOCSTART-"
_LINES_TO_TELL = 8


class ColumnFile(Reader):
    options = ()

    def for_prediction(self, file: File, request: Request) -> Reader:
        reader = super().for_prediction(file, request)
        return self if reader.name == Text.name else reader


@final
class Conll(ColumnFile, format="conll"):
    """A sentence is an example, with a token a line and columns by index."""

    extensions = (".conll",)

    def read(self, file: File, request: Request) -> Iterator[Example]:
        if request.predicting and _is_not_conll((line for _, line in file.peek()), request):
            return _read_sentences(file.source, file.text(), request)
        return _read_blocks(file.source, file.text(), request, conllu=False)

    def recognise(self, file: File, request: Request) -> Evidence:
        lines = file.sample()
        width, count = _commonest_width(lines)
        tokens = [line for line in lines if line.strip() and not line.startswith(_DOCUMENT_START)]
        blanks = sum(not line.strip() for line in lines)
        in_blocks = blanks >= 2 and sum(len(words(line)) == width for line in tokens) > count / 2
        return Evidence.BLOCKS if in_blocks and width > 1 and count > 0.98 * len(tokens) else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(list(range(_commonest_width(file.sample())[0])))


@final
class Conllu(ColumnFile, format="conllu"):
    """A sentence of CoNLL-U is an example."""

    extensions = (".conllu",)

    def read(self, file: File, request: Request) -> Iterator[Example]:
        if request.predicting and _is_not_conllu(line for _, line in file.peek()):
            return _read_sentences(file.source, file.text(), request)
        return _read_blocks(file.source, file.text(), request, conllu=True)

    def recognise(self, file: File, request: Request) -> Evidence:
        fits = all(_CONLLU_LINE.fullmatch(line) for line in file.sample() if line.strip())
        return Evidence.CONTENT if fits else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(["form", "lemma", "upos", "xpos", "feats", "deprel"])


def _commonest_width(lines: Sequence[str]) -> tuple[int, int]:
    tokens = [line for line in lines if line.strip() and not line.startswith(_DOCUMENT_START)]
    widths = Counter(len(line.split("\t") if "\t" in line else words(line)) for line in tokens)
    return widths.most_common(1)[0] if widths else (0, 0)


def _is_not_conllu(lines: Iterator[str]) -> bool:
    line = next((it for it in lines if it.strip()), "#")
    cells = words(line)
    return not ("\t" in line or line.startswith("#") or (len(cells) == len(_CONLLU) and line[0].isdecimal()))


def _is_not_conll(lines: Iterator[str], request: Request) -> bool:
    """Whether the lines are sentences. Reads no more than it takes, so that a pipe is answered promptly."""
    indices = [it for name, field in request.options.fields.items() for it in field.columns(name)]
    width = max((it + 1 for it in indices if isinstance(it, int) and it >= 0), default=1)
    from_end = any(isinstance(it, int) and it < 0 for it in indices)
    counts: list[int] = []
    for line in lines:
        if "\t" in line or line.startswith(_DOCUMENT_START):
            return False
        if count := len(words(line)):
            counts.append(count)
        if len(set(counts)) > 1 and max(counts) > width + from_end:
            return True
        if len(counts) == _LINES_TO_TELL or (not count and (len(counts) > 1 or 0 < sum(counts) <= width)):
            return False
    return counts[0] > 1 if len(counts) == 1 else max(counts, default=0) > width and not from_end


def _read_sentences(source: Source, lines: Iterator[str], request: Request) -> Iterator[Example]:
    if request.columns != [request.only_input]:
        raise UserError(
            f"these look like plain sentences, but the columns {request.columns} are needed. Write a token "
            "a line with its columns, as in training, and a blank line after each sentence",
            source,
        )
    log.info(f"{source}: this is no column file, so each line is read as a sentence and split at spaces")
    header = Header([str(request.only_input)])
    for number, line in enumerate(lines, 1):
        tokens = words(line)
        layout = Layout(tokens, number, list(range(len(tokens))), conllu=False)
        yield Example(header, [Steps(tokens)], Where(str(source), number), layout=layout)


def _read_blocks(source: Source, text: Iterator[str], request: Request, conllu: bool) -> Iterator[Example]:
    header = Header(_CONLLU, len(_CONLLU)) if conllu else None
    name, first_line = str(source), 1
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
        if not boundary and (row := _row(line, header, conllu, name, number)):
            if header is None:
                alone = len(row) == 1 and request.only_input is not None
                header = Header([str(request.only_input)] if alone else [""] * len(row), len(row))
            tokens.append(len(lines))
            rows.append(row)
        lines.append(line)


def _row(line: str, header: Header | None, conllu: bool, name: str, number: int) -> list[str] | None:
    """A token's cells, or None for a line that is not tagged."""
    if conllu and line.startswith("#"):
        return None
    # Where there are tabs, a token may hold a space.
    row = [it for cell in line.split("\t") if (it := cell.strip(" "))] if "\t" in line else words(line)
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
