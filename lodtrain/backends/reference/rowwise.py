"""Kernels that treat each row alone: activations, dropout, normalisation, softmax with cross-entropy."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np

from lodtrain.backends.reference.dense import DenseKernels
from lodtrain.backends.reference.roles import OutRows, Rows
from lodtrain.lod import Array, Level

# What `elementwise` computes, by number. `positive` copies, and `greater` gives 0 or 1.
FUNCTIONS: tuple[np.ufunc, ...] = (
    *(np.positive, np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.greater),
    *(np.negative, np.absolute, np.sign, np.sqrt, np.exp, np.log, np.log1p, np.tanh, np.logaddexp),
)
_ODD = 0x2545F4914F6CDD1D  # spreads keys apart, so that adding positions does not make them collide


class Activation(IntEnum):
    """An activation. Each one's slope follows from its output, so backward needs nothing else."""

    identity = 0
    sigmoid = 1
    tanh = 2
    relu = 3

    def at(self, x: Array) -> Array:
        activated: Array = x
        if self is Activation.sigmoid:
            activated = 0.5 * np.tanh(0.5 * x) + 0.5  # tanh cannot overflow, unlike exp
        elif self is Activation.tanh:
            activated = np.tanh(x)
        elif self is Activation.relu:
            activated = np.maximum(x, 0)
        return activated

    def slope(self, y: Array) -> Array:
        slope: Array
        if self is Activation.sigmoid:
            slope = y * (1 - y)
        elif self is Activation.tanh:
            slope = 1 - y * y
        elif self is Activation.relu:
            slope = (y > 0).astype(y.dtype)
        else:
            slope = np.ones_like(y)
        return slope


def _mix(bits: Array) -> Array:
    """Chris Wellons's lowbias32 hash."""
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    mixed: Array = bits ^ bits >> 16
    return mixed


def _label_places(logits: Array, labels: Array) -> tuple[Array, tuple[Array, Array]]:
    """Whether each label is a class, and the index of its logit. The first class stands in for the others."""
    known = (labels >= 0) & (labels < logits.shape[1])
    return known, (np.arange(len(labels)), labels * known)


class RowwiseKernels(DenseKernels):
    @staticmethod
    def activate(activation: Activation, x: Rows, out: OutRows) -> None:
        out[...] = activation.at(x)

    @staticmethod
    def activate_backward(activation: Activation, y: Rows, gradient: Rows, out: OutRows) -> None:
        out[...] = gradient * activation.slope(y)

    @staticmethod
    def elementwise(function: int, x: Rows | float, y: Rows | float | None, out: OutRows) -> None:
        """out = FUNCTIONS[function](x, y), or of x alone, broadcasting as NumPy does."""
        out[...] = FUNCTIONS[function](x) if y is None else FUNCTIONS[function](x, y)

    @staticmethod
    def normal_cdf(x: Rows, out: OutRows) -> None:
        """The chance that a standard normal variable is below x."""
        out[...] = 0.5 * np.frompyfunc(math.erfc, 1, 1)(x * -math.sqrt(0.5))

    @staticmethod
    def dropout(x: Rows, keys: Rows, salt: int, probability: float, out: OutRows) -> None:
        """Zero some entries and rescale the rest. The salt, a row's int64 key and the column pick them."""
        seeds = _mix(_mix((keys >> 32).astype(np.uint32) ^ np.uint32(salt)) + keys.astype(np.uint32))
        draws = _mix(seeds[:, None] + np.arange(x.shape[1], dtype=np.uint32) * np.uint32(0x9E3779B9))
        out[...] = np.where(draws >= int(probability * 2**32), x * (1 / (1 - probability)), 0)

    def drop_ids(self, ids: Rows, keys: Rows, salt: int, probability: float, out: OutRows) -> None:
        """Zero the ids at whose places `dropout` would zero an entry."""
        kept = self.empty(ids.shape, np.float32)
        kept.fill(1)
        self.dropout(kept, keys, salt, probability, kept)
        out[...] = ids * (kept != 0)

    def row_keys(self, keys: Array, level: Level, by_position: bool, out: OutRows) -> None:
        """Each row's key: that of its sequence, mixed with its position if `by_position`."""
        out[...] = (keys * _ODD)[self.to_device(level.owners)] + self.to_device(level.positions * by_position)

    @staticmethod
    def normalize(x: Rows, epsilon: float, scale: OutRows, out: OutRows) -> None:
        """Give each row mean 0 and variance 1. `scale` (rows, 1) receives 1 / deviation."""
        centred = x - x.mean(axis=1, keepdims=True)
        scale[...] = 1 / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + epsilon)
        out[...] = centred * scale

    @staticmethod
    def normalize_backward(y: Rows, scale: Rows, gradient: Rows, out: OutRows) -> None:
        along = (gradient * y).mean(axis=1, keepdims=True)
        out[...] = scale * (gradient - gradient.mean(axis=1, keepdims=True) - y * along)

    @staticmethod
    def log_sum_exp(logits: Rows, out: OutRows) -> None:
        """out[n] = log(sum(exp(logits[n]))): what turns logits into log probabilities."""
        peak = logits.max(axis=1)
        out[...] = peak + np.log(np.exp(logits - peak[:, None]).sum(axis=1))

    def cross_entropy(
        self, logits: Rows, labels: Rows, smoothing: float, log_sums: OutRows, out: OutRows
    ) -> None:
        """out[n, 0] = -log softmax(logits[n])[labels[n]], with a share `smoothing` spread over all classes.

        A label that is no class gives 0. `log_sums` receives each row's log_sum_exp, for the way back.
        """
        known, chosen = _label_places(logits, labels)
        self.log_sum_exp(logits, log_sums)
        loss = log_sums - (1 - smoothing) * logits[chosen]
        if smoothing:
            loss -= smoothing * logits.mean(axis=1)
        np.multiply(loss, known, out=out[:, 0])

    def cross_entropy_backward(
        self, logits: Rows, labels: Rows, smoothing: float, log_sums: Rows, gradient: Rows, out: OutRows
    ) -> None:
        known, chosen = _label_places(logits, labels)
        scale = gradient[:, 0] * known
        out[...] = np.exp(logits - log_sums[:, None]) * scale[:, None]
        out[chosen] -= (1 - smoothing) * scale
        if smoothing:
            out -= smoothing / logits.shape[1] * scale[:, None]
