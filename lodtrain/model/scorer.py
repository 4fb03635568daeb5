"""Scoring a dataset, from added-up counts, so that batching cannot change a score."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeVar, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Batch, Dataset, Lanes, plan_batches
from lodtrain.errors import UserError
from lodtrain.graph import Scope
from lodtrain.model.forward import Forward
from lodtrain.model.metrics import Tally, ratio, score
from lodtrain.model.network import Network

T = TypeVar("T")


class ProcessGroup(Protocol):
    """Processes that score one dataset between them."""

    index: int
    count: int

    def gather(self, value: T) -> list[T]: ...


def flat_scores(result: Mapping[str, Any]) -> dict[str, float]:
    """A Scorer's result, by the names that `monitor` takes."""
    heads = result["metrics"].items()
    metrics = {f"{head}.{name}": float(value) for head, found in heads for name, value in found.items()}
    return {"loss": float(result["loss"]), **metrics}


def batch_rows(network: Network) -> int:
    """Rows for a batch without gradients: enough to be quick, with at most 8 MB in the widest layer."""
    widest = max(variable.width for variable in network.program.variables.values())
    return min(max(2**21 // widest, 256), 2048)


@final
class Scorer:
    def __init__(self, network: Network, backend: Backend, group: ProcessGroup | None = None) -> None:
        self._network = network
        self._group = group
        fetches = [variable for head in network.heads.values() for variable in (head.loss, *head.outputs)]
        self._forward = Forward(network.assembly, backend, fetches)

    def __call__(
        self, dataset: Dataset, scope: Scope, batch_size: int | None = None, details: bool = False
    ) -> dict[str, Any]:
        """{"examples", "loss", "metrics": {head: {name: value}}}, and on request "details": {head: ...}.

        A stream is read in one lane, `batch_size` tokens at a time.
        """
        if not len(dataset):
            raise UserError("there are no examples to score")
        heads = self._network.heads
        tallies: dict[str, Tally] = {name: {} for name in heads}
        sums, counts = dict.fromkeys(heads, 0.0), dict.fromkeys(heads, 0)
        state = None
        for batch in self._batches(dataset, batch_size):
            run = self._forward(batch, scope, state)
            state = run.state
            for name, head in heads.items():
                losses = run.host(head.loss).rows
                sums[name] += float(losses.sum(dtype=np.float64))
                counts[name] += len(losses) if dataset.stream else head.count(run.feed)
                _add(tallies[name], head.tally(run))
        if self._group:
            (sums, counts, tallies), *others = self._group.gather((sums, counts, tallies))
            for their_sums, their_counts, their_tallies in others:
                _add(sums, their_sums)
                _add(counts, their_counts)
                for name in heads:
                    _add(tallies[name], their_tallies[name])
        result = {
            "examples": len(dataset),
            "loss": sum(
                head.options.weight * ratio(sums[name], counts[name]) for name, head in heads.items()
            ),
            "metrics": {name: score(head.metrics, tallies[name]) for name, head in heads.items()},
        }
        if details:
            result["details"] = {name: head.details(tallies[name]) for name, head in heads.items()}
        return result

    def _batches(self, dataset: Dataset, size: int | None) -> Iterable[Batch]:
        rows = batch_rows(self._network)
        index, count = (self._group.index, self._group.count) if self._group else (0, 1)
        if dataset.stream:  # each batch needs the state of the one before, so it cannot be shared
            return () if index else Lanes(dataset, 1, size or rows)
        plan = plan_batches(dataset, batch_size=size, batch_tokens=None if size else rows)
        return map(dataset.take, plan[index::count])


def _add(total: Tally, part: Tally) -> None:
    for key, value in part.items():
        if key in total:
            total[key] += value
        else:
            total[key] = value
