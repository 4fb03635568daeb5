"""The metrics of a set of labels an example, in memory that does not grow as examples x labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import final

import numpy as np

from lodtrain.data.fields.labels import NOT_IN_TRAIN
from lodtrain.lod import Array, Indices
from lodtrain.model.metrics.base import Metric, Tally, ratio
from lodtrain.model.metrics.matches import Matches
from lodtrain.model.metrics.ranking import mean_auc

_FEW_LABELS = 64  # whose scores are cheaper to hold than to compute again


def tally_sets(predicted: Array, true: Array, missed: Indices) -> Tally:
    """`missed` counts each example's labels that train lacks."""
    return {
        "counts": np.stack([np.count_nonzero(sets, axis=0) for sets in (true & predicted, predicted, true)]),
        "exact": int(((true == predicted).all(axis=1) & (missed == 0)).sum()),
        "examples": len(true),
        "missed": int(missed.sum()),
    }


def tally_positives(scores: Array, true: Array) -> Tally:
    """What AUC needs first. Unless the scores are `held`, a second pass must add `TrueScores.lost`."""
    held = {"held": [(scores, true)]} if true.shape[1] <= _FEW_LABELS else {}
    return {"positives": [_keys(scores, true)], **held}


def _keys(scores: Array, chosen: Array) -> Array:
    """Integers that sort the chosen scores by label, then by value."""
    keys: Array = (np.nonzero(chosen.T)[0] << 32) + _ordinals(scores.T[chosen.T])
    return keys


def _ordinals(scores: Array) -> Array:
    """Unsigned 32-bit integers in the order of float32 scores."""
    bits = np.ascontiguousarray(scores, np.float32).view(np.int32)
    ordinals: Array = np.where(bits < 0, -(bits & 0x7FFFFFFF), bits).view(np.uint32) ^ np.uint32(2**31)
    return ordinals


@final
class TrueScores:
    """The scores that each label has where it is true. Its AUC counts the other scores that reach them."""

    def __init__(self, tally: Tally) -> None:
        self._keys = np.sort(np.concatenate(tally["positives"]))
        counts = tally["counts"][2]
        self._starts = counts.cumsum() - counts
        self._lowest = np.full(len(counts), 2**32 - 1, np.uint32)
        self._lowest[counts > 0] = self._keys[self._starts[counts > 0]] & (2**32 - 1)

    def lost(self, scores: Array, true: Array) -> Array:
        """For each label: 2 for each pair in which one of these negatives beats a positive, 1 for a tie."""
        rivals = ~true & (_ordinals(scores) >= self._lowest)
        keys, counts = _keys(scores, rivals), np.count_nonzero(rivals, axis=0)
        below = self._keys.searchsorted(keys, "left") + self._keys.searchsorted(keys, "right")
        sums = np.diff(np.r_[0, below.cumsum()][np.r_[0, counts.cumsum()]])
        lost: Array = sums - 2 * self._starts * counts
        return lost


def label_matches(tally: Tally, names: Sequence[str] = ()) -> Matches:
    """The labels go by their ids, unless `names` are given."""
    keys = names or [str(id_) for id_ in range(tally["counts"].shape[1])]
    right, predicted, true = (dict(zip(keys, counts, strict=True)) for counts in tally["counts"].tolist())
    return Matches(right, predicted, true | {NOT_IN_TRAIN: tally["missed"]})


def _auc(tally: Tally) -> float:
    positives = tally["counts"][2]
    pairs = positives * (tally["examples"] - positives)
    if "held" in tally:
        ranked = TrueScores(tally)
        lost = sum(ranked.lost(*batch) for batch in tally["held"])
    else:
        lost = tally.get("lost", pairs)  # a guess that has no scores ties in every pair
    return mean_auc(((2 * pairs - lost)[pairs > 0] / (2 * pairs[pairs > 0])).tolist())


LABEL_SET_METRICS = (
    Metric("micro_f1", lambda tally: label_matches(tally).micro_f1(), higher_is_better=True),
    Metric("macro_f1", lambda tally: label_matches(tally).macro_f1(), higher_is_better=True),
    Metric("accuracy", lambda tally: ratio(tally["exact"], tally["examples"]), higher_is_better=True),
    Metric("auc", _auc, higher_is_better=True),
)
