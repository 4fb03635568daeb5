"""Losses, similarity and accuracy."""

from __future__ import annotations

from typing import Any

from lodtrain import layers
from lodtrain.fluid.framework import Value, Variable
from lodtrain.fluid.layers import arithmetic
from lodtrain.fluid.layers.arithmetic import swapped_with_last
from lodtrain.fluid.layers.tensor import as_matrix, beside, cast, like_leading, with_row_shape
from lodtrain.fluid.operators import append, operator, stopped
from lodtrain.graph import current_program
from lodtrain.layers.arithmetic import combined
from lodtrain.layers.declare import apply
from lodtrain.ops import checks
from lodtrain.ops.elementwise import FullLike, Softmax
from lodtrain.ops.labels import CheckLabels, InTopK, NegativeLog
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.ops.values import Discrete

_IGNORED = -100
_TINY = 1e-37  # keeps the logarithm of a probability of 0 finite


def _sum_of_last(x: Value) -> Value:
    return layers.reduce_sum(x, -1, keep_dim=True)


def _against_labels(
    op: NegativeLog | SoftmaxCrossEntropy, scores: Value, label: Value, ignored: int
) -> Value:
    axes = len(scores.shape) - 1
    labels = apply(CheckLabels(scores.width, ignored), as_matrix(beside(scores, label), axes))
    loss = like_leading(apply(op, as_matrix(scores, axes), labels), scores, axes)
    return loss if len(label.shape) > axes else with_row_shape(loss, loss.shape[1:-1])


@operator
def cross_entropy(
    input: Value, label: Value, soft_label: bool = False, ignore_index: int = _IGNORED
) -> Value:
    """Of probabilities. Straight after a softmax it is computed from the logits, by the engine's fused op."""
    if soft_label:
        return -_sum_of_last(arithmetic.elementwise_mul(layers.log(input + _TINY), stopped(label)))
    maker = next((node for node in current_program().nodes if input in node.outputs), None)
    if maker and isinstance(maker.op, Softmax) and (logits := maker.inputs[0]):
        return _against_labels(SoftmaxCrossEntropy(), logits, label, ignore_index)
    return _against_labels(NegativeLog(), input, label, ignore_index)


@operator
def softmax_with_cross_entropy(
    logits: Value,
    label: Value,
    soft_label: bool = False,
    ignore_index: int = _IGNORED,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    axis = checks.axis("softmax_with_cross_entropy", logits, axis)
    scores, label = swapped_with_last(logits, axis), swapped_with_last(label, axis % len(label.shape))
    if soft_label:
        loss = cross_entropy(layers.softmax(scores), label, soft_label=True)
    else:
        loss = _against_labels(SoftmaxCrossEntropy(), scores, label, ignore_index)
        if 0 <= ignore_index < scores.width:
            # Fluid gives an ignored row a loss of 0, and still the gradient of its label's loss.
            full = _against_labels(SoftmaxCrossEntropy(), scores, label, _IGNORED)
            loss = stopped(loss) + (full - stopped(full))
    loss = swapped_with_last(loss, axis)
    return (loss, stopped(arithmetic.softmax(logits, axis=axis))) if return_softmax else loss


@operator
def sigmoid_cross_entropy_with_logits(
    x: Value, label: Value, ignore_index: int = _IGNORED, name: str | None = None, normalize: bool = False
) -> Value:
    label = stopped(beside(x, label))
    counted = cast(apply(Discrete("not_equal", "bool"), label, apply(FullLike(ignore_index), label)), x.dtype)
    losses = apply(PointwiseLoss("logistic"), as_matrix(x), as_matrix(label))
    loss: Value = arithmetic.elementwise_mul(with_row_shape(losses, x.shape[1:]), counted)
    return loss / combined("max", layers.reduce_sum(counted), 1) if normalize else loss


@operator
def square_error_cost(input: Value, label: Value) -> Any:
    return arithmetic.square(arithmetic.elementwise_sub(input, label))


@operator
def cos_sim(X: Value, Y: Value) -> Any:
    """For each row. Y may have one row for all."""
    x, y = as_matrix(X), as_matrix(Y)
    x_norm, y_norm = (layers.sqrt(_sum_of_last(own * own)) for own in (x, y))
    return _sum_of_last(arithmetic.elementwise_mul(x, y)) / arithmetic.elementwise_mul(x_norm, y_norm)


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Any:
    """The share of rows whose label has one of the k highest scores. `correct` and `total` get the counts."""

    def count(scores: Value, labels: Value) -> list[Value]:
        hits = stopped(apply(InTopK(k), scores, beside(scores, labels)))
        counts = [cast(layers.reduce_sum(own), "int32") for own in (hits, hits * 0 + 1)]
        return [cast(layers.mean(hits), "float32"), *counts]

    if not isinstance(input, Variable) or not isinstance(label, Variable):
        raise TypeError("accuracy: input and label must be Variables")
    return append("accuracy", count, [input, label], [None, correct, total])[0]
