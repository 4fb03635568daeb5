"""The format of some files, from their names and first lines."""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from lodtrain.advice.init.columns import is_number, is_usual_name
from lodtrain.data.cells import words
from lodtrain.data.example import Column
from lodtrain.data.readers import by_extension
from lodtrain.data.readers.request import check_line_ends
from lodtrain.data.readers.tables import MAX_TITLE_LINES
from lodtrain.data.readers.text import without_notes
from lodtrain.errors import UserError, Where
from lodtrain.files import Source, read_lines

_HEAD_LINES = 1000
_MOST_ALIGNED_FILES = 8
_CONLLU = ["form", "lemma", "upos", "xpos", "feats", "deprel"]
_LABEL_PREFIXES = (
    r"__label__(?P<label>\S+)\s+(?P<text>.*)",
    r"(?P<label>[-+]?\d+)\s+(?P<text>.*)",
    r"(?P<label>[A-Z]+):\w+\s+(?P<text>.*)",
)


class Sniffed(NamedTuple):
    """`options` are what `data:` needs beside the format."""

    format: str
    columns: list[Column]
    options: dict[str, Any]


def sniff(sources: Sequence[Source]) -> Sniffed:
    paths = [Path(it.name) for it in sources]
    named = by_extension(paths[0].name)
    if len(sources) > 1 and (named in (None, "text") or len({it.suffix for it in paths}) > 1):
        if len({Path(it.name).parent for it in without_notes(sources)}) > 1:
            return Sniffed("folders", ["text", "label"], {})
        if (
            len(sources) <= _MOST_ALIGNED_FILES
            and len({sum(1 for _ in read_lines(it)) for it in sources}) == 1
        ):
            return Sniffed("aligned", [it.name for it in paths], {})
        if len({it.suffix for it in paths}) > 1:
            names = ", ".join(it.name for it in paths[:6])
            raise UserError(f"the files here are of several kinds ({names}). Name one", paths[0].parent)
    head = list(islice(read_lines(sources[0]), _HEAD_LINES))
    lines = [it for it in head if it.strip()]
    if not lines:
        raise UserError("this file holds no examples", sources[0])
    check_line_ends(lines[0], Where(str(sources[0]), 1))
    if named == "ts" or "@data" in (it.strip().lower() for it in lines):
        return Sniffed("ts", ["series", "target"], {})
    if named == "jsonl" or re.match(r'\s*\{\s*"', lines[0]):
        return _records(lines, sources[0])
    if named in ("csv", "tsv"):
        return _table(lines, named)
    if named == "conllu" or all(it[0] == "#" or re.match(r"[\d.-]+(\t[^\t]*){9}$", it) for it in lines):
        return Sniffed("conllu", list(_CONLLU), {})
    rows = [it.split("\t") if "\t" in it else words(it) for it in lines if not it.startswith("-DOCSTART-")]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    in_blocks = (
        sum(not it.strip() for it in head) >= 2 and sum(len(words(it)) == width for it in lines) > count / 2
    )
    if named == "conll" or (in_blocks and width > 1 and count > 0.98 * len(rows)):
        return Sniffed("conll", list(range(width)), {})
    for kind, delimiter in (("tsv", "\t"), ("csv", ",")):
        if len(lines) > 2 and _regularity(_rows(lines, delimiter))[0] > 0.95:
            return _table(lines, kind)
    for pattern in _LABEL_PREFIXES:
        labels = [match["label"] for it in lines if (match := re.fullmatch(pattern, it.strip() + " "))]
        if len(labels) == len(lines) and (len(set(labels)) <= len(lines) / 2 or "__" in pattern):
            return Sniffed("text", ["label", "text"], {"pattern": pattern})
    return Sniffed("text", ["text"], {})


def _records(lines: Sequence[str], source: Source) -> Sniffed:
    try:
        records = [json.loads(it) for it in lines[:100]]
    except (ValueError, RecursionError):
        raise UserError("this is not JSON lines. Write one whole object a line", source) from None
    if isinstance(records[0], list):
        return Sniffed("jsonl", list(range(len(records[0]))), {"header": False})
    objects = [it for it in records if isinstance(it, dict)]
    keys = [key for key in (objects[0] if objects else ()) if all(key in it for it in objects)]
    if not keys:
        raise UserError("its lines have no key in common. Write one object a line, all alike", source)
    return Sniffed("jsonl", keys, {})


def _rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    lines = [it.replace("\r", " ") for it in lines if not re.fullmatch("sep=.", it)]
    csv.field_size_limit(2**31 - 1)
    rows = csv.reader(
        lines, delimiter=delimiter, skipinitialspace=True, quotechar=None if delimiter == "\t" else '"'
    )
    return [cells for row in rows if any(cells := [it.strip().strip('"') for it in row])]


def _regularity(rows: Sequence[Sequence[str]]) -> tuple[float, int]:
    """The share of rows that have the commonest width, or 0 if that is one; and the width."""
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (1, 0)
    return (count / len(rows) if width > 1 else 0), width


def _table(lines: Sequence[str], kind: str) -> Sniffed:
    # On a tie the comma comes last, since it is also a decimal mark.
    parsed = {it: _rows(lines, it) for it in "\t;,|"}
    delimiter = max(parsed, key=lambda it: round(_regularity(parsed[it])[0], 2))
    share, width = _regularity(parsed[delimiter])
    if share < 0.5:
        delimiter = "," if kind == "csv" else "\t"
        width = _regularity(parsed[delimiter])[1]
    rows = parsed[delimiter] or [[""]]
    # A title fills fewer cells than the rows below it, even where a spreadsheet has padded it.
    filled = Counter(sum(map(bool, it)) for it in rows).most_common(1)[0][0]
    enough = min(filled, max(2, filled // 2 + 1))
    start = next((at for at, it in enumerate(rows[:MAX_TITLE_LINES]) if sum(map(bool, it)) >= enough), 0)
    first, below = rows[start], [it for it in rows[start + 1 :] if it != rows[start]]
    if _is_header(first, below):
        return Sniffed(kind, [it for it in first if it and first.count(it) == 1] or [0], {})
    own = {} if delimiter == ("," if kind == "csv" else "\t") else {"delimiter": delimiter}
    return Sniffed(kind, list(range(width)), {"header": False} | own)


def _is_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether no cell of the first row could pass for one of those below it."""
    if all(map(is_usual_name, first)):
        return True
    for index, cell in enumerate(first):
        others = [it[index] for it in below if index < len(it)]
        vocabulary = {word for it in others for word in words(it)}
        is_made_of_them = len(vocabulary) < 300 and vocabulary.issuperset(words(cell))
        passes = is_number(cell) or cell in others or is_made_of_them or len(words(cell)) > 6
        if cell and passes and not is_usual_name(cell):
            return False
    return True
