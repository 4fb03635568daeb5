"""What a model does on some data: its layers' activations, its gates' saturation, its gradients' norms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, final

import numpy as np

from lodtrain import backends, checkpoint
from lodtrain.backends import Backend
from lodtrain.checkpoint.network import rebuild
from lodtrain.checkpoint.patterns import matching
from lodtrain.data import Batch, Dataset, Lanes, load_file
from lodtrain.data.readers import FileForm
from lodtrain.errors import UserError
from lodtrain.graph import Scope, dense
from lodtrain.lod import Array
from lodtrain.model import Network, Objective
from lodtrain.model.batching import batch_rows, plan_within
from lodtrain.model.forward import Forward

_CLOSED, _OPEN = 0.1, 0.9  # a gate beyond these is saturated


def diagnose(path: str | Path, data: str | Path, form: FileForm, patterns: Sequence[str]) -> dict[str, Any]:
    """As JSON data, for the names that fit a pattern, or else for all. There is no dropout."""
    stored = checkpoint.load(path)
    network, scope, backend = rebuild(stored), stored.move_to_scope(), backends.select()
    probed = network.probed
    names = matching(patterns or ["*"], [*probed.probes, *scope], stored.path, "layer or parameter")
    dataset = load_file(network.config.data, network.fields, data, form)
    if not len(dataset):
        raise UserError("there are no examples to run.", data)
    summaries = _summaries(probed, scope, backend, dataset, [name for name in names if name in probed.probes])
    loss, norms = _gradient_norms(network, scope, backend.chosen, dataset)
    return {
        "examples": len(dataset),
        "loss": loss,
        "activations": [
            {"name": name, "width": probed.probes[name].variable.width, **summary.statistics()}
            for name, summary in summaries.items()
        ],
        "gates": [
            {"name": name, **summary.saturation()}
            for name, summary in summaries.items()
            if probed.probes[name].is_gate
        ],
        "parameters": [
            {"name": name, "norm": float(np.linalg.norm(scope[name])), "gradient_norm": norms.get(name)}
            for name in scope
            if name in names
        ],
    }


@final
class _Summary:
    """Of the finite entries of a value, a batch at a time. A statistic of nothing is None."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._count = self._non_finite = 0
        self._min, self._max = np.inf, -np.inf

    def add(self, rows: Array) -> None:
        x = rows[np.isfinite(rows)].astype(np.float64)
        self._count, self._non_finite = self._count + x.size, self._non_finite + rows.size - x.size
        self._min, self._max = float(x.min(initial=self._min)), float(x.max(initial=self._max))
        terms = {"mean": x, "square": x * x, "zero": x == 0, "closed": x < _CLOSED, "open": x > _OPEN}
        for key, term in terms.items():
            self._sums[key] += float(term.sum())

    def statistics(self) -> dict[str, Any]:
        mean = self._mean("mean")
        std = max(self._mean("square") - mean * mean, 0) ** 0.5
        found = {"mean": mean, "std": std, "min": self._min, "max": self._max, "zero": self._mean("zero")}
        return self._if_any(found) | {"non_finite": self._non_finite}

    def saturation(self) -> dict[str, Any]:
        found = {key: self._mean(key) for key in ("mean", "closed", "open")}
        return self._if_any(found | {"saturated": found["closed"] + found["open"]})

    def _mean(self, key: str) -> float:
        return self._sums[key] / max(self._count, 1)

    def _if_any(self, found: dict[str, float]) -> dict[str, Any]:
        return found if self._count else dict.fromkeys(found)


def _batches(network: Network, dataset: Dataset) -> Iterator[Batch]:
    rows = batch_rows(network)
    return iter(Lanes(dataset, 1, rows)) if dataset.stream else map(dataset.take, plan_within(dataset, rows))


def _summaries(
    probed: Network, scope: Scope, backend: Backend, dataset: Dataset, names: Sequence[str]
) -> dict[str, _Summary]:
    summaries, state = {name: _Summary() for name in names}, None
    forward = Forward(probed.assembly, backend, [probed.probes[name].variable for name in names])
    for batch in _batches(probed, dataset) if names else ():
        run = forward(batch, scope, state)
        state = run.state
        for name, summary in summaries.items():
            summary.add(run.host(probed.probes[name].variable).rows)
    return summaries


def _gradient_norms(
    network: Network, scope: Scope, backend: Backend, dataset: Dataset
) -> tuple[float, dict[str, float]]:
    """The loss of all the data as one batch, and its gradient's norm for each parameter that learns."""
    objective, state = Objective(network, backend, dropout=False), None
    counts = np.sum([objective.counts(batch) for batch in _batches(network, dataset)], axis=0).tolist()
    sums = np.zeros(len(counts))
    totals = {parameter: np.zeros(parameter.shape, np.float32) for parameter in objective.parameters}
    for batch in _batches(network, dataset):
        step = objective(batch, scope, 0, state, counts)
        sums, state = sums + backend.to_host(step.sums), step.state
        for parameter, gradient in step.gradients.items():
            totals[parameter] += backend.to_host(dense(backend, gradient))
    norms = {own.name: float(np.linalg.norm(total.astype(np.float64))) for own, total in totals.items()}
    return objective.loss(sums.tolist(), counts), norms
