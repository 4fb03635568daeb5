"""From scores to probabilities and ranks, and the area under the ROC curve."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lodtrain.lod import Array

_SORTED_SHARE = 200  # to take more than one column in so many, sorting them all is as quick


def softmax(scores: Array) -> Array:
    """Along the last axis, in float64."""
    shares: Array = scores.astype(np.float64)
    shares -= np.maximum.reduce(shares, -1, keepdims=True)
    np.exp(shares, shares)
    shares /= np.add.reduce(shares, -1, keepdims=True)
    return shares


def sigmoid(scores: Array) -> Array:
    """In float64."""
    chances: Array = np.exp(-np.logaddexp(0, -scores.astype(np.float64)))
    return chances


def ranked(scores: Array, count: int) -> Array:
    """Each row's `count` best columns, best first. Ties go to the first."""
    width = scores.shape[-1]
    if not 0 < count < width / _SORTED_SHARE or np.isnan(scores).any():
        return np.argsort(-scores, axis=-1, kind="stable")[..., :count]
    # A few of a large vocabulary: sort only those that reach the row's count-th best score.
    table = scores.reshape(-1, width)
    rows, columns = np.nonzero(table >= np.partition(table, -count)[:, -count, None])
    columns = columns[np.lexsort((-table[rows, columns], rows))]
    best: Array = columns[rows.searchsorted(np.arange(len(table)))[:, None] + np.arange(count)]
    return best.reshape(*scores.shape[:-1], count)


def auc(scores: Array, positive: Array) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None without both kinds."""
    negatives = np.sort(scores[~positive])
    if not len(negatives) or not positive.any():
        return None
    beaten = sum(int(negatives.searchsorted(scores[positive], side).sum()) for side in ("left", "right"))
    return beaten / 2 / len(negatives) / int(positive.sum())


def mean_auc(areas: Iterable[float | None]) -> float:
    """Over the classes that have an AUC. Where none has, it is that of chance."""
    known = [area for area in areas if area is not None]
    return sum(known) / len(known) if known else 0.5
