"""Fitting a table of sparse features by a few passes of AdaGrad, in memory that does not grow with train.

Few passes regularise as a penalty on the weights would. A feature's first step size is its prior: larger
if it is rare (as with TF-IDF), and if it tells classes apart (as in Wang and Manning's NBSVM, 2012).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import TypeAlias

import numpy as np

from lodtrain.data import plan_batches
from lodtrain.graph import SparseRows, Variable, dense
from lodtrain.lod import Array, Indices
from lodtrain.model.shortcut.base import Fit

TableGradients: TypeAlias = Iterator[tuple[SparseRows, float]]  # each with its step's decay

_BATCH_SIZE, _BATCH_TOKENS = 32, 2**14
_PASSES = 6
_ENOUGH_BATCHES = 6000  # a large corpus gets fewer passes, down to one
_COUNTED_BATCHES = 2000
_LARGEST_STEP = 3.0  # of a weight
_SMOOTHING = 1.0  # examples, spread over the classes
_DENSE_STEP = 1.0


def descend(fit: Fit, table: Variable, lengths: Indices, rate: float) -> None:
    """Fit the table, and with it the shortcut's other parameters.

    `lengths` are the examples' tokens, and `rate` is a typical feature's first learning rate.
    """

    def plan(number: int) -> list[Indices]:
        return plan_batches(
            fit.train,
            batch_size=_BATCH_SIZE,
            batch_tokens=_BATCH_TOKENS,
            shuffle=(fit.seed, -number),
            lengths=lengths,
        )

    batches = plan(0)
    # The counting pass also fits the biases, so that no feature has to stand in for them.
    priors = _priors(fit, table, _fit_dense(fit, table, zip(batches[:_COUNTED_BATCHES], repeat(1.0))))
    if table not in fit.parameters:
        return
    # Each row's sum of squared gradients starts where it gives that row's first rate.
    squares = np.square(_LARGEST_STEP / (rate * priors), dtype=np.float32)
    passes = min(math.ceil(_ENOUGH_BATCHES / len(batches)), _PASSES)
    steps = (
        (examples, 1 - (number + place / len(batches)) / passes)
        for number, batches in enumerate(map(plan, range(1, passes + 1)))
        for place, examples in enumerate(batches)
    )
    for gradient, decay in _fit_dense(fit, table, steps):
        _, ids, rows = gradient.merged(fit.backend)
        squares[ids] = sums = squares[ids] + np.einsum("ij,ij->i", rows, rows)
        rows *= (-decay * _LARGEST_STEP / np.sqrt(sums))[:, None]
        fit.backend.add_rows(rows, ids, fit.parameters[table])


def _fit_dense(fit: Fit, table: Variable, steps: Iterable[tuple[Indices, float]]) -> TableGradients:
    """Step all parameters but the table. A step is its examples, and the share of the rate that is left."""
    squares = {other: np.ones_like(values) for other, values in fit.parameters.items() if other is not table}
    for examples, decay in steps:
        gradients = fit.gradients(fit.train.take(examples))
        for parameter, sums in squares.items():
            entries = dense(fit.backend, gradients[parameter])
            sums += np.square(entries)
            fit.parameters[parameter] -= decay * _DENSE_STEP * entries / np.sqrt(sums)
        if isinstance(rows := gradients.get(table), SparseRows):
            yield rows, decay


def _priors(fit: Fit, table: Variable, gradients: TableGradients) -> Array:
    """For each feature, with a mean of one over its occurrences. A true class's gradient is negative."""
    true, seen = np.zeros(table.shape, np.float32), np.zeros((table.shape[0], 1), np.float32)
    for gradient, _ in gradients:
        fit.backend.add_rows((gradient.rows < 0).astype(np.float32), gradient.ids, true)
        fit.backend.add_rows(np.ones((len(gradient.ids), 1), np.float32), gradient.ids, seen)
    occurrences = float(seen.sum(dtype=np.float64))
    if not occurrences:
        return np.ones(len(seen))
    shares = ((true.sum(axis=0, dtype=np.float64) + 1) / (occurrences + 2)).astype(np.float32)
    odds = np.log((true / shares + _SMOOTHING) / ((seen - true) / (1 - shares) + _SMOOTHING))
    telling = np.sqrt(np.einsum("ij,ij,j->i", odds, odds, shares / shares.sum()) + 0.01)
    priors: Array = telling * (np.log((1 + seen.max()) / (1 + seen[:, 0])) + 1)
    priors *= occurrences / (priors * seen[:, 0]).sum(dtype=np.float64)
    return priors
