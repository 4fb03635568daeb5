"""The arithmetic that several heads share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lodtrain.lod import Array

_SHARES_RIGHT = ("accuracy", "macro_f1", "micro_f1", "auc", "span_f1")


def higher_is_better(metric: str) -> bool:
    """For a metric's name, or a monitor such as out.accuracy or loss."""
    return metric.rpartition(".")[2] in _SHARES_RIGHT


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def softmax(scores: Array) -> Array:
    """Along the last axis, in float64."""
    powers = np.exp(scores.astype(np.float64) - scores.max(axis=-1, keepdims=True))
    shares: Array = powers / powers.sum(axis=-1, keepdims=True)
    return shares


def ranked(scores: Array, count: int) -> Array:
    """Each row's `count` best columns, best first. Ties go to the first."""
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]


def auc(scores: Array, positive: Array) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None without both kinds."""
    negatives = np.sort(scores[~positive])
    if not len(negatives) or not positive.any():
        return None
    beaten = sum(int(negatives.searchsorted(scores[positive], side).sum()) for side in ("left", "right"))
    return beaten / 2 / len(negatives) / int(positive.sum())


class Matches(NamedTuple):
    """For each class: how often it was rightly predicted, predicted at all, and true."""

    right: Mapping[str, int]
    predicted: Mapping[str, int]
    true: Mapping[str, int]

    @classmethod
    def of_pairs(cls, pairs: Mapping[tuple[str, str], int]) -> Matches:
        """From the counts of (true, predicted)."""
        right, predicted, true = Counter[str](), Counter[str](), Counter[str]()
        for (truth, guess), count in pairs.items():
            right[truth] += count * (truth == guess)
            predicted[guess] += count
            true[truth] += count
        return cls(right, predicted, true)

    def classes(self) -> dict[str, dict[str, Any]]:
        """Each class that is true or predicted somewhere, the commonest first."""
        table = {}
        for name in sorted({*self.true, *self.predicted}, key=lambda it: (-self.true.get(it, 0), it)):
            right, predicted, true = (counts.get(name, 0) for counts in self)
            if predicted or true:
                table[name] = {
                    "precision": ratio(right, predicted),
                    "recall": ratio(right, true),
                    "f1": ratio(2 * right, predicted + true),
                    "count": true,
                }
        return table

    def macro_f1(self) -> float:
        classes = self.classes()
        return ratio(sum(it["f1"] for it in classes.values()), len(classes))

    def micro_f1(self) -> float:
        right, predicted, true = (sum(counts.values()) for counts in self)
        return ratio(2 * right, predicted + true)


def confusions(pairs: Mapping[tuple[str, str], int], count: int = 10) -> list[dict[str, Any]]:
    """The commonest wrong pairs of (true, predicted)."""
    wrong = sorted((-times, pair) for pair, times in pairs.items() if pair[0] != pair[1])
    return [{"true": truth, "predicted": guess, "count": -times} for times, (truth, guess) in wrong[:count]]
