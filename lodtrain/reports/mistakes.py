"""Where a model goes wrong: which classes it confuses, and the examples on which it errs the most."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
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

_SHOWN = 12


class Mistake(NamedTuple):
    """`severity` is the wrong answer's probability if the head gives one, and else the example's loss.

    `inputs` holds a caption for each field that the head reads, and `steps` the token of each tag.
    """

    severity: float
    example: int
    true: Any
    predicted: Any
    inputs: tuple[str, ...] = ()
    steps: Sequence[str] = ()


@final
@dataclasses.dataclass
class Findings:
    """What examining one head found. `pairs` counts (true, predicted) classes."""

    field: Field
    view: MistakeView
    examples: int
    pairs: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    mistakes: list[Mistake] = dataclasses.field(default_factory=list)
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

    def answer(examples: Indices) -> tuple[Run, list[list[Record]]]:
        run = forward(sample.take(examples), scope)
        return run, [head.records(run, None) for head in heads]

    for _, answered in within_memory(answer, plan_within(sample, batch_rows(network), batch_size)):
        if answered:  # scoring has named an example that is too large
            for head, records in zip(heads, answered[1], strict=True):
                _add(found[head.name], head, answered[0], records)
    for head in heads:
        mistakes = found[head.name].mistakes
        mistakes[:] = [
            _with_inputs(mistake._replace(example=int(chosen[mistake.example])), head, dataset)
            for mistake in mistakes
        ]
    return found


def _add(findings: Findings, head: Head, run: Run, records: list[Record]) -> None:
    truths = head.field.values(run.batch)
    for example, record, true, loss in zip(
        run.batch.examples.tolist(), records, truths, example_losses(run.host(head.loss)), strict=True
    ):
        predicted = head.answer(record)
        if findings.view.has_confusions:
            findings.pairs.update(zip(leaves(true), leaves(predicted), strict=True))
        if "probability" in record:
            findings.measure = "probability"
        if predicted != true:
            findings.mistakes.append(Mistake(record.get("probability", loss), example, true, predicted))
    findings.mistakes.sort(key=lambda mistake: (-mistake.severity, mistake.example))
    del findings.mistakes[_SHOWN:]


def _with_inputs(mistake: Mistake, head: Head, dataset: Dataset) -> Mistake:
    batch = dataset.take(np.array([mistake.example]))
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
