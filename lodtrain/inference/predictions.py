"""A CSV of every scored example, to sort and filter in a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lodtrain.backends import Backend
from lodtrain.data import Dataset, Field
from lodtrain.errors import UserError
from lodtrain.files import write_bytes
from lodtrain.graph import Scope
from lodtrain.inference import backtest
from lodtrain.inference.formats import csv_lines
from lodtrain.lod import Indices
from lodtrain.model import Network
from lodtrain.model.batching import batch_rows, plan_within, within_memory
from lodtrain.model.examples import example_losses, example_texts
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads import Head
from lodtrain.model.heads.forecaster import Forecaster
from lodtrain.strict_json import as_json

_COLUMNS = ["key", "example", "head", "truth", "answer", "probability", "loss", "text"]


def check_replaceable(path: Path) -> None:
    """The file might be the data itself."""
    if path.is_file():
        with path.open("rb") as file:
            first = file.readline(1000).decode("utf-8-sig", "replace").strip()
        names = first.replace('"', "").split(",")
        if first and names != _COLUMNS and names[: len(backtest.FIRST_COLUMNS)] != backtest.FIRST_COLUMNS:
            raise UserError("this file exists, and holds no former predictions. Choose another name", path)


def write_predictions(
    path: Path, network: Network, scope: Scope, backend: Backend, dataset: Dataset, batch_size: int | None
) -> None:
    lines = prediction_lines(network, scope, backend, dataset, batch_size, {})
    write_bytes(path, (text.encode(errors="backslashreplace") for text in lines))


def prediction_lines(
    network: Network,
    scope: Scope,
    backend: Backend,
    dataset: Dataset,
    batch_size: int | None,
    constants: Mapping[str, object],
) -> list[str]:
    """The header, then a row for each example and head, or a backtest. The `constants` are further columns.

    They are in the data's order. An example that is too large has none.
    """
    heads = list(network.heads.values())
    forecasters = [head for head in heads if isinstance(head, Forecaster)]
    is_backtest = len(forecasters) == len(heads)
    forward = Forward(
        network.assembly, backend, [part for head in heads for part in (head.loss, *head.outputs)]
    )

    def written(rows: Iterable[list[Any]]) -> str:
        return csv_lines([*row, *constants.values()] for row in rows)

    def lines(examples: Indices) -> list[str]:
        run = forward(dataset.take(examples), scope)
        if is_backtest:
            return list(map(written, backtest.rows(forecasters, run)))
        by_head = [_cells(head, run) for head in heads]
        return [
            written([dataset.key(example), example + 1, *cells] for cells in rows)
            for example, *rows in zip(examples.tolist(), *by_head, strict=True)
        ]

    found: dict[int, str] = {}
    for examples, texts in within_memory(lines, plan_within(dataset, batch_rows(network), batch_size)):
        found.update(zip(examples.tolist(), texts or (), strict=False))
    header = backtest.header(forecasters) if is_backtest else _COLUMNS
    return [csv_lines([[*header, *constants]]), *(found[example] for example in sorted(found))]


def _cells(head: Head, run: Run) -> Iterator[list[Any]]:
    field, truths = head.field, head.field.values(run.batch)
    records = head.records(run, None) if head.mistake_view else [{}] * len(truths)
    losses, texts = example_losses(run.host(head.loss)), example_texts(head.input_fields, run.batch)
    for true, record, loss, text in zip(truths, records, losses, texts, strict=True):
        answer = _cell(field, head.answer(record)) if record else None
        yield [head.name, _cell(field, true), answer, record.get("probability"), loss, text]


def _cell(field: Field, value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return field.written(value) if field.vocabulary else as_json(value)
