"""Where a model goes wrong: which classes it confuses, and the examples on which it errs the most."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Dataset, Field
from lodtrain.data.fields.base import leaves
from lodtrain.graph import Scope
from lodtrain.lod import Indices
from lodtrain.model import Network
from lodtrain.model.batching import batch_rows, plan_within, within_memory
from lodtrain.model.examples import example_losses
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads.base import Head, MistakeView, Record

_SHOWN, _FORECASTS_SHOWN = 12, 6
_HORIZONS_BEFORE, _FEWEST_BEFORE = 2, 24


class Mistake(NamedTuple):
    """`severity` is the wrong answer's probability if the head gives one, and else the example's loss.

    `inputs` holds a caption for each field that the head reads, and `steps` the token of each tag.
    A forecast has the `past` before it, and a `band` if it has two quantiles: the lowest, and the highest.
    """

    severity: float
    example: int
    true: Any
    predicted: Any
    inputs: tuple[str, ...] = ()
    steps: Sequence[str] = ()
    past: Sequence[Any] = ()
    band: Sequence[Any] = ()


@final
@dataclasses.dataclass
class Findings:
    """What examining one head found. `pairs` counts (true, predicted) classes.

    `forecasts` are evenly spaced ones, to show beside the worst.
    """

    field: Field
    view: MistakeView
    examples: int
    pairs: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    mistakes: list[Mistake] = dataclasses.field(default_factory=list)
    forecasts: list[Mistake] = dataclasses.field(default_factory=list)
    measure: str = "loss"


def answering_heads(network: Network) -> list[Head]:
    return [head for head in network.heads.values() if head.mistake_view]


def examine(
    network: Network, scope: Scope, backend: Backend, dataset: Dataset, batch_size: int | None = None
) -> dict[str, Findings]:
    """The findings by head. Of a large split, only evenly spaced examples are run, to bound the time."""
    heads = answering_heads(network)
    if not heads:
        return {}
    views = {head.name: head.mistake_view for head in heads if head.mistake_view}
    limit = min(view.most_examples for view in views.values())
    chosen = np.linspace(0, len(dataset) - 1, min(len(dataset), limit)).round().astype(np.int64)
    sample = dataset.select(chosen) if len(chosen) < len(dataset) else dataset
    fetches = [variable for head in heads for variable in (head.loss, *head.outputs)]
    forward = Forward(network.assembly, backend, fetches)
    found = {head.name: Findings(head.field, views[head.name], len(sample)) for head in heads}
    shown = set(np.linspace(0, len(sample) - 1, _FORECASTS_SHOWN).round().tolist())

    def answer(examples: Indices) -> tuple[Run, list[list[Record]]]:
        run = forward(sample.take(examples), scope)
        return run, [head.records(run, None) for head in heads]

    for _, answered in within_memory(answer, plan_within(sample, batch_rows(network), batch_size)):
        if answered:  # scoring has named an example that is too large
            for head, records in zip(heads, answered[1], strict=True):
                _add(found[head.name], head, answered[0], records, shown if head.forecasts else ())
    for head in heads:
        for mistakes in (found[head.name].mistakes, found[head.name].forecasts):
            mistakes[:] = [
                _with_inputs(mistake._replace(example=int(chosen[mistake.example])), head, dataset)
                for mistake in mistakes
            ]
    return found


def _add(findings: Findings, head: Head, run: Run, records: list[Record], shown: Container[int]) -> None:
    truths = head.field.values(run.batch)
    for example, record, true, loss in zip(
        run.batch.examples.tolist(), records, truths, example_losses(run.host(head.loss)), strict=True
    ):
        predicted = head.answer(record)
        if findings.view.has_confusions:
            findings.pairs.update(zip(leaves(true), leaves(predicted), strict=True))
        if "probability" in record:
            findings.measure = "probability"
        quantiles = list(record.get("quantiles", {}).values())
        band = (quantiles[0], quantiles[-1]) if len(quantiles) > 1 else ()
        mistake = Mistake(record.get("probability", loss), example, true, predicted, band=band)
        if predicted != true:
            findings.mistakes.append(mistake)
        if example in shown:
            findings.forecasts.append(mistake)
    findings.mistakes.sort(key=lambda mistake: (-mistake.severity, mistake.example))
    del findings.mistakes[_SHOWN:]


def _with_inputs(mistake: Mistake, head: Head, dataset: Dataset) -> Mistake:
    batch = dataset.take(np.array([mistake.example]))
    if head.forecasts and batch.backtest:
        before = max(_HORIZONS_BEFORE * len(mistake.true), _FEWEST_BEFORE)
        past = batch.backtest.past(head.field.name, 0, before).tolist()
        return mistake._replace(inputs=(dataset.key(mistake.example),), past=past)
    inputs: list[str] = []
    steps: Sequence[str] = ()
    for name, field in dataset.fields.items():
        if name not in head.lineage.fields:
            continue
        (value,) = field.values(batch)
        is_tagged = head.field.options.tags_steps and name in head.lineage.along
        captions = field.step_captions(value) if is_tagged else []
        if not captions or len(captions) != len(mistake.true):
            inputs.append(field.caption(value))
        elif not steps or field.lod_level > 1:  # letters also spell the words that a vocabulary lacks
            steps = captions
    return mistake._replace(inputs=tuple(inputs), steps=steps)
