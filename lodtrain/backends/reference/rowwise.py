"""Kernels that treat each row alone: activations, dropout, normalisation, softmax with cross-entropy."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from lodtrain.lod import Array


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


class RowwiseKernels:
    @staticmethod
    def activate(activation: Activation, x: Array, out: Array) -> None:
        out[...] = activation.at(x)

    @staticmethod
    def activate_backward(activation: Activation, y: Array, gradient: Array, out: Array) -> None:
        out[...] = gradient * activation.slope(y)

    @staticmethod
    def combine(multiply: bool, x: Array, y: Array, out: Array) -> None:
        """out = x * y or x + y, where y is as large as x, or one column, or one vector for all rows."""
        out[...] = x * y if multiply else x + y

    @staticmethod
    def dropout(x: Array, keys: Array, salt: int, probability: float, out: Array) -> None:
        """Zero some entries and rescale the rest. The salt, a row's int64 key and the column pick them."""
        seeds = _mix(_mix((keys >> 32).astype(np.uint32) ^ np.uint32(salt)) + keys.astype(np.uint32))
        draws = _mix(seeds[:, None] + np.arange(x.shape[1], dtype=np.uint32) * np.uint32(0x9E3779B9))
        out[...] = np.where(draws >= int(probability * 2**32), x * (1 / (1 - probability)), 0)

    @staticmethod
    def normalize(x: Array, epsilon: float, scale: Array, out: Array) -> None:
        """Give each row mean 0 and variance 1. `scale` (rows, 1) receives 1 / deviation."""
        centred = x - x.mean(axis=1, keepdims=True)
        scale[...] = 1 / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + epsilon)
        out[...] = centred * scale

    @staticmethod
    def normalize_backward(y: Array, scale: Array, gradient: Array, out: Array) -> None:
        along = (gradient * y).mean(axis=1, keepdims=True)
        out[...] = scale * (gradient - gradient.mean(axis=1, keepdims=True) - y * along)

    @staticmethod
    def log_sum_exp(logits: Array, out: Array) -> None:
        """out[n] = log(sum(exp(logits[n]))): what turns logits into log probabilities."""
        peak = logits.max(axis=1)
        out[...] = peak + np.log(np.exp(logits - peak[:, None]).sum(axis=1))

    @staticmethod
    def scaled_softmax(logits: Array, log_sums: Array, scale: Array, out: Array) -> None:
        """out[n] = scale[n] * softmax(logits[n]), given each row's log_sum_exp."""
        out[...] = np.exp(logits - log_sums[:, None]) * scale[:, None]

    def cross_entropy(
        self, logits: Array, labels: Array, smoothing: float, log_sums: Array, out: Array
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
        self, logits: Array, labels: Array, smoothing: float, log_sums: Array, gradient: Array, out: Array
    ) -> None:
        known, chosen = _label_places(logits, labels)
        scale = gradient[:, 0] * known
        self.scaled_softmax(logits, log_sums, scale, out)
        out[chosen] -= (1 - smoothing) * scale
        if smoothing:
            out -= smoothing / logits.shape[1] * scale[:, None]
