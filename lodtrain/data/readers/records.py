"""JSON lines, and their Python twins."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from lodtrain.data.example import Column, Example, Header
from lodtrain.data.readers.base import Description, Evidence, File, Request, is_blank
from lodtrain.data.readers.tables import Table
from lodtrain.errors import UserError, Where

_OBJECT_START = re.compile(r'\s*\{\s*"')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SAMPLE_RECORDS = 100


class Jsonl(Table, format="jsonl"):
    """A JSON object on each line is an example."""

    extensions = (".jsonl", ".ndjson")

    def read(self, file: File, request: Request) -> Iterator[Example]:
        for where, record in _line_records(file):
            if isinstance(record, list) and request.options.header:
                raise UserError("expected one object a line. For arrays, set data.header to false", where)
            yield from_record(record, where, request)

    def recognise(self, file: File, request: Request) -> Evidence:
        _, line = next(file.peek(), (None, "")) if request.predicting else (None, file.first_line())
        return Evidence.CONTENT if _OBJECT_START.match(line) else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        records = [record for _, record in islice(_line_records(file), _SAMPLE_RECORDS)]
        if isinstance(records[0], list):
            return Description(list(range(len(records[0]))), {"header": False})
        objects = [record for record in records if isinstance(record, dict)]
        first = objects[0] if objects else {}
        keys: list[Column] = [key for key in first if all(key in record for record in objects)]
        if not keys:
            raise UserError(
                "its lines have no key in common. Write one object a line, all alike", file.source
            )
        return Description(keys)


def _line_records(file: File) -> Iterator[tuple[Where, Any]]:
    for where, line in file.lines():
        if is_blank(line):
            continue
        try:
            record = json.loads(line)
            if _SURROGATE_ESCAPE.search(line):  # half an emoji, as cut tweets have, could never be printed
                record = json.loads(json.dumps(record, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            )
            raise UserError(f"not JSON ({cause}). Write one whole object a line", where) from None
        yield where, record


def from_record(record: object, where: Where, request: Request) -> Example:
    if isinstance(record, Mapping):
        names = [str(key) for key in record]
        cells = list(record.values())
        if request.predicting:  # a field's name also serves, which reads better than a column's index
            for name, field in request.options.fields.items():
                column, *others = map(str, field.columns(name))
                if name in record and column not in names and not others:
                    names.append(column)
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
