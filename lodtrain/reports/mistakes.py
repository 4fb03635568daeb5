"""Where a model goes wrong: which classes it confuses, and the examples on which it errs the most."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Batch, Dataset, Field, plan_batches
from lodtrain.data.fields.options import Tokens
from lodtrain.graph import Scope
from lodtrain.lod import LoDTensor, flatten
from lodtrain.model import Network
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads.base import Head, by_example
from lodtrain.model.heads.language_model import LanguageModel
from lodtrain.model.scorer import batch_rows

_SHOWN = 12
_MOST_EXAMPLES, _MOST_SEARCHED = 5000, 500  # so that a report takes little of a run's time
_JOINTS = {"lines": "\n", "words": " ", "chars": ""}
_ANSWER_KEYS = ("label", "tags", "labels", "tokens", "value", "values")


class Mistake(NamedTuple):
    """`severity` is the wrong answer's probability if the head gives one, and else the example's loss.

    `inputs` holds words on each field that the head reads, and `steps` the token that each tag belongs to.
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
    """For one head. `pairs` counts (true, predicted) classes."""

    field: Field
    examples: int
    pairs: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    mistakes: list[Mistake] = dataclasses.field(default_factory=list)
    measure: str = "loss"


def answering_heads(network: Network) -> list[Head]:
    return [head for head in network.heads.values() if not isinstance(head, LanguageModel)]


def examine(
    network: Network, scope: Scope, backend: Backend, dataset: Dataset, batch_size: int | None = None
) -> dict[str, Findings]:
    """Of a large split, evenly spaced examples are taken."""
    heads = answering_heads(network)
    if not heads:
        return {}
    limit = _MOST_SEARCHED if any(it.field.kind == "tokens" for it in heads) else _MOST_EXAMPLES
    chosen = np.linspace(0, len(dataset) - 1, min(len(dataset), limit)).round().astype(np.int64)
    sample = dataset.select(chosen) if len(chosen) < len(dataset) else dataset
    forward = Forward(network.assembly, backend, [it for head in heads for it in (head.loss, *head.outputs)])
    found = {head.name: Findings(head.field, len(sample)) for head in heads}
    for examples in plan_batches(sample, batch_size=batch_size, batch_tokens=batch_rows(network)):
        run = forward(sample.take(examples), scope)
        for head in heads:
            _add(found[head.name], head, run)
    for head in heads:
        mistakes = found[head.name].mistakes
        mistakes[:] = [
            _with_inputs(it._replace(example=int(chosen[it.example])), head, dataset) for it in mistakes
        ]
    return found


def _add(findings: Findings, head: Head, run: Run) -> None:
    records, truths = head.records(run, None), _truths(head.field, run.batch)
    for example, record, true, loss in zip(
        run.batch.examples.tolist(), records, truths, _losses(run.host(head.loss)), strict=True
    ):
        predicted = next(record[key] for key in _ANSWER_KEYS if key in record)
        if head.field.kind in ("label", "tags"):
            findings.pairs.update(zip(_flat(true), _flat(predicted), strict=True))
        elif head.field.kind == "labels":
            true, predicted = sorted(true), sorted(predicted)
        if "probability" in record:
            findings.measure = "probability"
        if predicted != true:
            findings.mistakes.append(Mistake(record.get("probability", loss), example, true, predicted))
    findings.mistakes.sort(key=lambda it: (-it.severity, it.example))
    del findings.mistakes[_SHOWN:]


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for part in value:
            yield from _flat(part)
    else:
        yield value


def _losses(loss: LoDTensor) -> list[float]:
    """One an example."""
    sums = loss.rows.reshape(len(loss.rows), -1).sum(axis=1) if len(loss.rows) else np.zeros(0)
    if loss.levels:
        level = flatten(loss.levels)
        sums = np.bincount(level.owners, sums, level.count)
    return list(map(float, sums))


def _truths(field: Field, batch: Batch) -> list[Any]:
    """A field's value in each example, in the form of a head's answer."""
    values = batch.feed[field.name]
    if field.kind == "labels":
        sets = zip(values.rows, batch.missed[field.name].tolist(), strict=True)
        return [field.names(np.flatnonzero(row)) + ["(not in train)"] * missed for row, missed in sets]
    if field.vocabulary:
        return by_example(field.names(values.rows, batch.unseen.get(field.name, ())), values)
    rows = field.unscale(values.rows)
    return by_example((rows[:, 0] if field.width == 1 else rows).tolist(), values)


def _with_inputs(mistake: Mistake, head: Head, dataset: Dataset) -> Mistake:
    batch = dataset.take(np.array([mistake.example]))
    inputs: list[str] = []
    steps: Sequence[str] = ()
    for name, field in dataset.fields.items():
        if name not in head.lineage.fields:
            continue
        if field.kind == "series":
            inputs.append(f"{name}: {len(batch.feed[name].rows):,} steps")
        elif not isinstance(field.options, Tokens):
            inputs.append(f"{name}: {as_words(_truths(field, batch)[0])}")
        else:
            (tokens,), units = _truths(field, batch), field.options.units
            if head.field.kind == "tags" and name in head.lineage.along and len(tokens) == len(mistake.true):
                if not steps or len(units) > 1:  # letters also spell the words that a vocabulary lacks
                    steps = [_joined(it, units[1:]) for it in tokens]
            else:
                inputs.append(_joined(tokens, units))
    return mistake._replace(inputs=tuple(inputs), steps=steps)


def _joined(tokens: Any, units: Sequence[str]) -> str:
    return _JOINTS[units[0]].join(_joined(it, units[1:]) for it in tokens) if units else str(tokens)


def as_words(value: Any, joint: str = " ") -> str:
    """An answer or a field's value, for a person."""
    return joint.join(f"{it:.4g}" if isinstance(it, float) else it for it in _flat(value))
