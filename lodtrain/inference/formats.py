"""Predictions as text. A writer takes each batch's examples and records, and returns whole lines."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, final

from lodtrain.data import Example, with_tags
from lodtrain.errors import UserError
from lodtrain.inference.predictor import Predictor, Unanswered
from lodtrain.model.heads.base import Record
from lodtrain.strict_json import as_json

Writer: TypeAlias = Callable[[Sequence[Example], Sequence[Record]], str]

# Spreadsheets also take the full-width forms of = + - @ as the start of a formula.
_FORMULA = re.compile("[\t\r\n]|\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_JOINTS = {"tags": " ", "tokens": " ", "labels": "; "}


def _jsonl(predictor: Predictor) -> Writer:
    return lambda examples, records: "".join(as_json(record) + "\n" for record in records)


def _conll(predictor: Predictor) -> Writer:
    fields = {
        name: head.field
        for name, head in predictor.answers.heads.items()
        if head.field.options.tags_steps and not head.field.options.is_about_next_row
    }
    if not fields or predictor.keep or predictor.top_k or predictor.answers.in_spans:
        raise UserError("the conll format holds a tagger's tags, and no spans, kept column, top-k or layer")
    columns = {name: field.options.columns(field.name)[0] for name, field in fields.items()}
    return lambda examples, records: "".join(
        with_tags(example, {column: record[name]["tags"] for name, column in columns.items()})
        for example, record in zip(examples, records, strict=True)
        if not isinstance(record, Unanswered)
    )


@final
class _Csv:
    """A column for each value, as in out.label. A list is spread over columns only if its length is fixed."""

    def __init__(self, predictor: Predictor) -> None:
        answers = predictor.answers
        self._spread = {name for name, variable in answers.layers.items() if not variable.lod_level}
        self._spread.update(name for name, head in answers.heads.items() if head.fixed_shape)
        self._forecasts, self._is_long = predictor.forecasts, _takes_long_form(predictor)
        self._header: list[str] = []
        self._waiting: list[dict[str, Any]] = []  # rows without an answer, until one gives the header

    def __call__(self, examples: Sequence[Example], records: Sequence[Record]) -> str:
        rows: list[list[Any]] = []
        for record in (row for whole in records for row in _steps(whole, self._forecasts, self._is_long)):
            cells = dict(
                cell for key, value in record.items() for cell in _cells(key, value, key in self._spread)
            )
            self._waiting.append(cells)
            if not self._header:
                if isinstance(record, Unanswered):
                    continue
                self._header = list(cells)
                rows.append(self._header)
            rows += ([row.get(name) for name in self._header] for row in self._waiting)
            self._waiting.clear()
        return csv_lines(rows)


def _takes_long_form(predictor: Predictor) -> bool:
    """A model that version 0.1 could have trained keeps the one wide row that programs may be reading."""
    answers = predictor.answers
    fields = [field.options for field in answers.assembly.fields.values()]
    is_new = any(field.is_timed or field.leader for field in fields)
    return is_new or any(head.shortcut or len(head.quantile_levels) > 1 for head in answers.heads.values())


def _steps(record: Record, forecasts: Sequence[str], is_long: bool) -> list[Record]:
    """A record for each step of the forecasts, or else one with just their values."""
    if not forecasts or isinstance(record, Unanswered):
        return [record]
    if not is_long:
        return [record | {name: {"values": record[name]["values"]} for name in forecasts}]

    def at(answer: Record, step: int) -> Record:
        quantiles = {level: values[step] for level, values in answer.get("quantiles", {}).items()}
        time = {"time": answer["times"][step]} if "times" in answer else {}
        return {"step": step + 1, **time, "value": answer["values"][step], "quantile": quantiles}

    steps = range(len(record[forecasts[0]]["values"]))
    return [record | {name: at(record[name], step) for name in forecasts} for step in steps]


def csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    # Quoted, so that a spreadsheet which splits at semicolons finds no new cell inside a text.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _cells(name: str, value: Any, spread: bool) -> Iterator[tuple[str, Any]]:
    if spread and isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _cells(f"{name}.{key}", part, spread)
    elif isinstance(value, list):
        joint = _JOINTS.get(name.rpartition(".")[2]) if all(isinstance(part, str) for part in value) else None
        yield name, joint.join(value) if joint else as_json(value)
    else:
        yield name, value


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return (
        f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
    )


WRITERS: dict[str, Callable[[Predictor], Writer]] = {"jsonl": _jsonl, "csv": _Csv, "conll": _conll}
