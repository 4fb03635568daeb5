"""Ridge regression with an intercept, whose penalty is the one with the least leave-one-out error.

One eigendecomposition gives that error for every penalty (Rifkin and Lippert, 2007). It is of a matrix with
a row for each example or for each feature, so either may be many, but not both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lodtrain.lod import Array

_PENALTIES = np.logspace(2, -5, 22)  # as shares of an example's squared norm; a tie goes to the first
_BLOCK = 1024  # columns to hold as doubles


class Ridge(NamedTuple):
    weights: Array
    intercept: Array
    held_out: Array  # each example's prediction, by the fit to all the others


def by_examples(features: Array, targets: Array) -> Ridge:
    """For few examples."""
    count, means, mean = len(features), features.mean(axis=0, dtype=np.float64), targets.mean(axis=0)
    starts = range(0, features.shape[1], _BLOCK)

    def centred(start: int) -> Array:
        return np.asarray(features[:, start : start + _BLOCK] - means[start : start + _BLOCK])

    gram = np.zeros((count, count))
    for block in map(centred, starts):
        gram += block @ block.T
    if not (norm := np.trace(gram) / count):
        return Ridge(np.zeros((features.shape[1], len(mean))), mean, np.tile(mean, (count, 1)))
    # Centring leaves the constant vector an eigenvalue of 0. At -norm it comes first, and can be dropped.
    gram -= norm / count
    values, vectors = np.linalg.eigh(gram)
    values, vectors = np.maximum(values[1:], 0), vectors[:, 1:]
    rotated, squares = vectors.T @ targets, np.square(vectors, out=gram[:, 1:])

    def duals(penalty: float) -> Array:
        return np.asarray(vectors @ (rotated / (values + penalty * norm)[:, None]))

    def errors(penalty: float) -> Array:
        return np.asarray(duals(penalty) / (squares @ (1 / (values + penalty * norm)))[:, None])

    penalty = _best(errors)
    chosen = duals(penalty)
    weights = np.concatenate([centred(start).T @ chosen for start in starts])
    return Ridge(weights, mean - means @ weights, targets - errors(penalty))


def by_features(features: Array, targets: Array, further: Iterable[tuple[Array, Array]]) -> Ridge:
    """For few features. It also fits the `further` examples, but leaves out only the first ones in turn."""
    first = features.astype(np.float64)
    moments, products, count = first.T @ first, first.T @ targets, len(first)
    means, mean = first.sum(axis=0), targets.sum(axis=0)
    for rows, wanted in further:
        rows = rows.astype(np.float64)
        moments += rows.T @ rows
        products += rows.T @ wanted
        means, mean, count = means + rows.sum(axis=0), mean + wanted.sum(axis=0), count + len(rows)
    means, mean = means / count, mean / count
    moments -= count * np.outer(means, means)
    norm = max(np.trace(moments) / count, 1e-6)
    values, vectors = np.linalg.eigh(moments)
    values, rotated = np.maximum(values, 0), vectors.T @ (products - count * np.outer(means, mean))
    first = (first - means) @ vectors
    squares = np.square(first)

    def errors(penalty: float) -> Array:
        inverses = 1 / (values + penalty * norm)
        leverages = 1 / count + squares @ inverses
        return np.asarray((targets - mean - first @ (rotated * inverses[:, None])) / (1 - leverages)[:, None])

    penalty = _best(errors)
    weights = vectors @ (rotated / (values + penalty * norm)[:, None])
    return Ridge(weights, mean - means @ weights, targets - errors(penalty))


def _best(errors: Callable[[float], Array]) -> float:
    return float(min(_PENALTIES, key=lambda penalty: np.square(errors(penalty)).sum()))


def calibrated(scores: Array, gradient: Callable[[Array], Array], unit: float) -> tuple[float, Array]:
    """The factor and the offsets that give `scores` the least loss, found from its `gradient` by Rprop.

    Priors hold them near 1 and within a `unit` of 0, so scores without a mistake do not become certain.
    """
    point, steps = np.zeros(1 + scores.shape[1]), np.full(1 + scores.shape[1], 0.1)
    before = np.zeros_like(point)
    for _ in range(80):
        factor = np.exp(point[0])
        slopes = gradient(factor * scores + unit * point[1:]).astype(np.float64)
        by_factor = factor * (slopes * scores).sum() + factor - 1
        signs = np.sign(np.r_[by_factor, unit * slopes.sum(axis=0) + point[1:]])
        steps = np.minimum(steps * np.where(signs * before < 0, 0.5, 1.2), 1)
        point, before = point - signs * steps, signs
    return float(np.exp(point[0])), unit * point[1:]
