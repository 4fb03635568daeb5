"""Precision, recall and F1, from counts of each class."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from lodtrain.model.metrics.base import Metric, Tally, ratio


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
        for name in sorted({*self.true, *self.predicted}, key=lambda name: (-self.true.get(name, 0), name)):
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
        return ratio(sum(row["f1"] for row in classes.values()), len(classes))

    def micro_f1(self) -> float:
        right, predicted, true = (sum(counts.values()) for counts in self)
        return ratio(2 * right, predicted + true)


def each_class(names: Iterable[str], matches: Callable[[Tally], Matches]) -> list[Metric]:
    """Named as in f1.spam."""

    def compute(measure: str, name: str, tally: Tally) -> float:
        return float(matches(tally).classes().get(name, {}).get(measure, 0))

    return [
        Metric(f"{measure}.{name}", partial(compute, measure, name), higher_is_better=True)
        for name in names
        for measure in ("precision", "recall", "f1")
    ]


def confusions(pairs: Mapping[tuple[str, str], int], count: int = 10) -> list[dict[str, Any]]:
    """The commonest wrong pairs of (true, predicted)."""
    wrong = sorted((-times, pair) for pair, times in pairs.items() if pair[0] != pair[1])
    return [{"true": truth, "predicted": guess, "count": -times} for times, (truth, guess) in wrong[:count]]
