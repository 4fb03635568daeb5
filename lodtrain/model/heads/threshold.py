"""The threshold between two classes: set by hand, or chosen on valid for a precision or a recall."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, final

import numpy as np

from lodtrain.errors import UserError, Where, log, suggest
from lodtrain.lod import Array
from lodtrain.model.metrics import Tally
from lodtrain.model.metrics.ranking import sigmoid
from lodtrain.options import Options, Range, Share, option

Wanted = Annotated[float, Range(0, 1, open_low=True)]


@final
class Threshold(Options):
    """When one of two classes is predicted. Give one of the three numbers."""

    label: str | None = option("That class. Default: the second, in alphabetical order.", default=None)
    probability: Share | None = option("Above this probability.", default=None)
    precision: Wanted | None = option("As often as keeps this precision on valid.", default=None)
    recall: Wanted | None = option("As seldom as reaches this recall on valid.", default=None)

    def check(self) -> None:
        if [self.probability, self.precision, self.recall].count(None) != 2:
            raise self.error(
                "give one of probability, precision and recall, as in {label: spam, recall: 0.9}"
            )


class Cut(NamedTuple):
    """A class is predicted if its score beats the other's by more than `margin`."""

    margin: float
    precision: float
    recall: float


def best_cut(margins: Array, positive: Array, wanted: Threshold) -> Cut:
    """It lies halfway between two examples. If no cut has the wanted precision, this is the most precise."""
    values, places = np.unique(-margins.astype(np.float64), return_inverse=True)
    right, predicted = np.bincount(places, positive).cumsum(), np.bincount(places).cumsum()
    precision, recall = right / predicted, right / right[-1]
    if wanted.recall:
        best = int(np.argmax(recall >= wanted.recall))
    else:
        precise = precision >= min(wanted.precision or 0, precision.max())
        best = int(np.argmax(np.where(precise, recall, -1)))  # the first, and so the most precise, of equals
    following = values[best + 1] if best + 1 < len(values) else values[best] + 1
    return Cut(float(-(values[best] + following) / 2), float(precision[best]), float(recall[best]))


@final
class TwoClasses:
    """Applies a threshold. One that is chosen on valid is kept as `cut` in the head's statistics."""

    def __init__(self, wanted: float | Threshold, classes: Sequence[str], where: Where) -> None:
        if len(classes) != 2:
            message = f"a threshold parts two classes, and train has {len(classes)}. Try class_weights"
            raise UserError(message, where)
        self._wanted = wanted if isinstance(wanted, Threshold) else Threshold(probability=wanted)
        self._label, self._where = self._wanted.label or classes[1], where
        if self._label not in classes:
            raise UserError(f"train has no class {self._label!r}. {suggest(self._label, classes)}", where)
        self._id = classes.index(self._label)

    def _margins(self, scores: Array) -> Array:
        return np.asarray(scores[:, self._id] - scores[:, 1 - self._id], np.float64)

    def _least_margin(self, statistics: Any, temperature: float) -> float:
        if probability := self._wanted.probability:
            return temperature * math.log(probability / (1 - probability))
        return float((statistics or {}).get("cut", {}).get("margin", 0))

    def choose(self, scores: Array, statistics: Any, temperature: float) -> Array:
        is_over = self._margins(scores) > self._least_margin(statistics, temperature)
        return np.where(is_over, self._id, 1 - self._id)

    def tally(self, scores: Array, true: Array) -> Tally:
        return {} if self._wanted.probability else {"margins": [self._margins(scores)], "true": [true]}

    def tune(self, tally: Tally) -> dict[str, Any]:
        if "margins" not in tally:
            return {}
        margins, positive = np.concatenate(tally["margins"]), np.concatenate(tally["true"]) == self._id
        if not positive.any():
            message = (
                f"valid has no {self._label!r} to choose a threshold by. Enlarge it, or give a probability"
            )
            raise UserError(message, self._where)
        return {"cut": best_cut(np.nan_to_num(margins), positive, self._wanted)._asdict()}

    def stated(self, statistics: Any, temperature: float) -> dict[str, Any]:
        log_odds = np.array(self._least_margin(statistics, temperature) / temperature)
        return {"label": self._label, "probability": float(sigmoid(log_odds))}

    def announce(self, head: str, statistics: Any, temperature: float) -> None:
        rule = "{label!r} is predicted above a probability of {probability:.4g}"
        if cut := statistics.get("cut"):
            rule += ", which on valid has a precision of {precision:.4g} and a recall of {recall:.4g}"
        log.info(f"{head}: {rule.format_map(self.stated(statistics, temperature) | (cut or {}))}.")
        if cut and cut["precision"] < (self._wanted.precision or 0):
            log.warning(
                f"{self._where}: no threshold reaches a precision of {self._wanted.precision} on valid."
            )
