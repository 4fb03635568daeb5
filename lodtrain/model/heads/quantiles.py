"""A regressor's columns of scores: its point answer, and the quantiles around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, final

import numpy as np

from lodtrain.lod import Array
from lodtrain.model.metrics import Metric, Tally, ratio

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph

METRICS = (
    Metric("pinball", lambda tally: ratio(tally["pinball"], tally["count"]), higher_is_better=False),
    Metric("coverage", lambda tally: ratio(tally["covered"], tally["count"]), higher_is_better=True),
)
_WIDENINGS = np.round(2.0 ** np.linspace(-1, 2, 73), 3)


@final
class Quantiles:
    """`levels` has each column's quantile, in rising order. A point that is no median comes first, as None.

    Arrays have these columns as their last axis.
    """

    def __init__(self, asked: Sequence[float], point_is_median: bool) -> None:
        self.asked = sorted(asked)
        self.levels: list[float | None] = [*sorted({0.5, *asked})] if point_is_median else [None, *self.asked]
        self.point = self.levels.index(0.5 if point_is_median else None)
        self.places = [self.levels.index(level) for level in self.asked]
        self._first = 0 if point_is_median else 1  # of the columns that are quantiles
        # Widening keeps the median in its place, or else the middle of the quantiles.
        middle = [self.levels.index(0.5)] if 0.5 in self.levels else self.places
        self._middle = np.isin(np.arange(len(self.levels)), middle)[:, None] / max(len(middle), 1)

    @property
    def slopes(self) -> Array:
        """The loss for each unit that a column lies above the truth, and below: twice the pinball loss."""
        return np.array([(0, 0) if level is None else (2 - 2 * level, 2 * level) for level in self.levels]).T

    def arranged(self, scores: Array, widening: float) -> Array:
        """Sorted, so that quantiles never cross, and moved apart."""
        if not self.asked:
            return scores
        ordered = np.concatenate([scores[..., : self._first], np.sort(scores[..., self._first :])], axis=-1)
        return np.asarray(ordered + (ordered - ordered @ self._middle) * self._stretch(widening))

    def export(self, graph: Graph, scores: str, widening: float) -> str:
        """As `arranged`."""
        count = len(self.levels)
        point, rest = graph.sliced(scores, 0, self._first, -1), graph.sliced(scores, self._first, count, -1)
        rest, _ = graph.outputs_of(2, "TopK", rest, [count - self._first], largest=0)
        ordered = graph("Concat", point, rest, axis=-1) if self._first else rest
        distances = graph("Sub", ordered, graph("MatMul", ordered, self._middle))
        return graph("Add", ordered, graph("Mul", distances, self._stretch(widening)))

    def _stretch(self, widening: float) -> Array:
        return (np.arange(len(self.levels)) >= self._first) * (widening - 1.0)

    def tally(self, answers: Array, true: Array) -> Tally:
        errors = true[..., None] - answers[..., self.places]
        pinball = np.maximum(errors * self.asked, errors * np.subtract(self.asked, 1)).mean(axis=-1)
        return {"pinball": float(np.nansum(pinball)), "covered": self._covered(answers, true)}

    def _covered(self, answers: Array, true: Array) -> int:
        """Between the outermost quantiles, or below the only one."""
        low = answers[..., self.places[0]] if len(self.places) > 1 else -np.inf
        return int(np.count_nonzero((low <= true) & (true <= answers[..., self.places[-1]])))

    def tuning_tally(self, scores: Array, true: Array, least: Array | float) -> Tally:
        """`least` is the lowest answer that is given."""
        ordered = self.arranged(scores, 1)
        distances = self.arranged(scores, 2) - ordered
        answers = (np.maximum(ordered + (widening - 1) * distances, least) for widening in _WIDENINGS)
        covered = np.array([self._covered(own, true) for own in answers])
        return {"covered": covered, "count": np.count_nonzero(~np.isnan(true))}

    def best_widening(self, tally: Tally) -> float:
        """That which covers as much of valid as the quantiles say. Of equals, the nearest to 1."""
        promised = self.asked[-1] - (self.asked[0] if len(self.asked) > 1 else 0)
        misses = np.abs(tally["covered"] - promised * tally["count"])
        return float(_WIDENINGS[np.lexsort((np.abs(np.log(_WIDENINGS)), misses))[0]])
