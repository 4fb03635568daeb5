"""What a metric is."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

# What a head counts in a batch. Batches are added up with +=, key by key: numbers, arrays, Counters, lists,
# and further tallies.
Tally: TypeAlias = dict[str, Any]


class Metric(NamedTuple):
    """A score of a whole split. It comes from added-up counts, so batching cannot change it."""

    name: str
    compute: Callable[[Tally], float]
    higher_is_better: bool


def score(metrics: Iterable[Metric], tally: Tally) -> dict[str, float]:
    return {metric.name: metric.compute(tally) for metric in metrics}


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
