"""JSON lines, JSON arrays, and their Python twins."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from typing import Any, ClassVar, final

from lodtrain.data.example import Column, Example, Header
from lodtrain.data.readers import exports
from lodtrain.data.readers.base import Description, Evidence, File, Request, by_extension, is_blank
from lodtrain.data.readers.header_rows import SENTENCE_NAMES
from lodtrain.data.readers.tables import Table
from lodtrain.errors import UserError, Where

_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\{?\s*$))')
_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SAMPLE_RECORDS = 100
_AS_RECORDS = "Write an array of objects, as pandas does with orient='records', or one object a line"


class Jsonl(Table, format="jsonl"):
    """A JSON object on each line is an example. So is each of one array's."""

    extensions: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")

    def read(self, file: File, request: Request) -> Iterator[Example]:
        records = _records(file, request)
        fields = request.options.fields
        if spans := [field.columns(name)[0] for name, field in fields.items() if field.holds_spans]:
            records = ((where, exports.lifted(record)) for where, record in records)
            records = records if request.predicting else exports.annotated(records, spans)
        for where, record in records:
            if isinstance(record, list) and request.options.header:
                raise UserError("expected one object a line. For arrays, set data.header to false", where)
            yield from_record(record, where, request)

    def recognise(self, file: File, request: Request) -> Evidence:
        line = next((line for _, line in file.peek()), "") if request.predicting else file.first_line()
        return Evidence.CONTENT if _JSON_START.match(line) else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        records = [record for _, record in islice(_records(file, request), _SAMPLE_RECORDS)]
        if not records:
            raise UserError("this file holds no examples", file.source)
        if isinstance(records[0], list):
            return Description(list(range(len(records[0]))), {"header": False})
        objects = [record for record in records if isinstance(record, dict)]
        if description := exports.describe(objects):
            return description
        first = objects[0] if objects else {}
        keys: list[Column] = [key for key in first if all(key in record for record in objects)]
        if len(records) == 1 and any(_is_table(cell) for cell in first.values()):
            raise UserError(f"this is one object that holds a table. {_AS_RECORDS}", file.source)
        if not keys:
            raise UserError(
                "its lines have no key in common. Write one object a line, all alike", file.source
            )
        partial = [key for key in dict.fromkeys(chain.from_iterable(objects)) if key not in keys]
        lacking = {key: [key in record for record in objects].index(False) + 1 for key in partial}
        others = {repr(key): f"record {number} lacks it" for key, number in lacking.items()}
        return Description(keys, left_out=others)


@final
class Json(Jsonl, format="json"):
    """The same as jsonl."""

    extensions = (".json",)

    def recognise(self, file: File, request: Request) -> Evidence:
        evidence = super().recognise(file, request)
        is_named = by_extension(file.source.name) is self
        return evidence if evidence and (is_named or file.first_line().lstrip()[0] == "[") else Evidence.NONE


def _is_table(cell: object) -> bool:
    return isinstance(cell, dict) or (
        isinstance(cell, list) and any(isinstance(row, dict | list) for row in cell)
    )


def _records(file: File, request: Request) -> Iterator[tuple[Where, Any]]:
    return _array_records(file) if _is_one_array(file, request) else _line_records(file)


def _is_one_array(file: File, request: Request) -> bool:
    """With `header: false`, or with more of them below it, an array on the first line is a row."""
    lines = (line.strip() for _, line in file.peek() if not is_blank(line))
    first = next(lines, "")
    if not first.startswith("["):
        return False
    if not first.endswith("]"):
        return True
    is_named = isinstance(by_extension(file.source.name), Json)
    may_be_all = request.options.header or (is_named and first.startswith("[["))
    return may_be_all and next(lines, None) is None


def _line_records(file: File) -> Iterator[tuple[Where, Any]]:
    for where, line in file.lines():
        if not is_blank(line):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(error, where) from None
            yield where, _printable(record) if _SURROGATE_ESCAPE.search(line) else record


def _array_records(file: File) -> Iterator[tuple[Where, Any]]:
    """Decodes an element at a time, so that each has its line."""
    text, name = "\n".join(file.text()), str(file.source)
    decoder = json.JSONDecoder()
    start = _after_space(text, text.index("[") + 1)
    line, counted = 1, 0
    try:
        while not text.startswith("]", start):
            line, counted = line + text.count("\n", counted, start), start
            record, end = decoder.raw_decode(text, start)
            yield (
                Where(name, line),
                _printable(record) if _SURROGATE_ESCAPE.search(text, start, end) else record,
            )
            start = _after_space(text, end)
            if text.startswith(",", start):
                start = _after_space(text, start + 1)
            elif not text.startswith("]", start):
                raise json.JSONDecodeError("Expecting , or ]", text, start)
        if (rest := _after_space(text, start + 1)) < len(text):
            raise json.JSONDecodeError("Extra data", text, rest)
    except (ValueError, RecursionError) as error:
        raise _not_json(error, Where(name, getattr(error, "lineno", line))) from None


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _printable(record: object) -> Any:
    """Half an emoji, as cut tweets have, could never be printed."""
    return json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))


def _not_json(error: Exception, where: Where) -> UserError:
    cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    return UserError(f"not JSON ({cause}). {_AS_RECORDS}", where)


def from_record(record: object, where: Where, request: Request) -> Example:
    if not isinstance(record, str) and isinstance(record, Mapping):  # the first test is far quicker
        names = [str(key) for key in record]
        cells = list(record.values())
        if request.predicting:  # a field's name also serves, which reads better than a column's index
            for name, field in request.options.fields.items():
                column, *others = map(str, field.columns(name))
                if name in record and column not in names and not others:
                    names.append(column)
                    cells.append(record[name])
            only = request.only_input if request.tags or isinstance(request.only_input, int) else None
            if only is not None and not _header(tuple(names), 0).matches(only):  # any tagger takes a text
                for name in [name for name in SENTENCE_NAMES if name in record][:1]:
                    names.append(str(only))
                    cells.append(record[name])
        return Example(_header(tuple(names), 0), cells, where)
    if isinstance(record, list) and not request.options.header:
        return Example(_header(("",) * len(record), len(record)), record, where)
    if isinstance(record, str | list) and request.only_input is not None:
        return Example(_header((str(request.only_input),), 0), [record], where)
    keys = ", ".join(repr(column) for column in request.columns)
    raise UserError(f"expected an object with the keys {keys}, but got {record!r:.60}", where)


@lru_cache(maxsize=64)
def _header(names: tuple[str, ...], positional: int) -> Header:
    return Header(names, positional)
