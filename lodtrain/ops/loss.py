"""Softmax with cross-entropy."""

from __future__ import annotations

import numpy as np

from lodtrain.backends import cut
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.linear import operand


class SoftmaxCrossEntropy(Op):
    """-log softmax(logits)[label] for each row, with a share `smoothing` spread over all classes.

    A label that is no class (one that training never saw) gives a loss and a gradient of 0.
    """

    smoothing: float = 0.0
    reach = "row"
    lowers = True

    def infer(self, logits: Variable, labels: Variable) -> list[Spec]:
        dtype = checks.matrices("cross_entropy", logits)
        checks.ids("cross_entropy", labels)
        rows, depth = checks.shared_rows("cross_entropy", logits, labels)
        return [Spec((rows, 1), dtype, depth)]

    def forward(self, context: Context, logits: LoDTensor, labels: LoDTensor) -> Result:
        backend, scores = context.backend, logits.rows
        levels = checks.shared_levels("cross_entropy", logits, labels)
        count = scores.shape[0]
        log_sums = backend.empty((count,), scores.dtype)
        inputs = (scores, labels.rows.reshape(count).astype(np.int64, copy=False), self.smoothing, log_sums)
        loss = backend.compute(backend.cross_entropy, (count, 1), scores, *inputs)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array]:
            return [backend.compute(backend.cross_entropy_backward, scores.shape, scores, *inputs, d_loss)]

        return [tensor(loss, levels)], backward


class WideCrossEntropy(Op):
    """SoftmaxCrossEntropy of [x0, x1, ...] @ weight + bias, over many classes.

    The scores are made a block at a time. Unless backward needs them and they are few enough, none is kept.
    """

    smoothing: float = 0.0
    is_tied: bool = False  # the weight is an embedding's table, with a row for each class
    most_kept: int = 2**27
    reach = "row"
    lowers = True

    def infer(self, labels: Variable, weight: Variable, bias: Variable | None, *xs: Variable) -> list[Spec]:
        rows, depth = checks.shared_rows("cross_entropy", *xs, labels)
        return [Spec((rows, 1), weight.dtype, depth)]

    def forward(
        self, context: Context, labels: LoDTensor, weight: LoDTensor, bias: LoDTensor | None, *xs: LoDTensor
    ) -> Result:
        backend, levels = context.backend, checks.shared_levels("cross_entropy", *xs, labels)
        x = xs[0].rows if len(xs) == 1 else backend.joined([part.rows for part in xs], 1)
        matrix = weight.rows.T if self.is_tied else weight.rows
        count, classes = x.shape[0], matrix.shape[1]
        keeps = context.differentiating and count <= self.most_kept // classes
        inputs = (
            bias.rows if bias else None,
            labels.rows.reshape(count).astype(np.int64, copy=False),
            self.smoothing,
            backend.empty((count, classes), x.dtype) if keeps else None,
            backend.empty((count,), x.dtype),
        )
        right = operand(context, weight, 0, weight.shape[0], self.is_tied)
        loss = backend.compute(backend.wide_cross_entropy, (count, 1), x, x, right, *inputs)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array | None]:
            d_x, d_weight, d_bias = (
                backend.empty(shape, x.dtype) for shape in (x.shape, weight.shape, (classes,))
            )
            backend.wide_cross_entropy_backward(
                x, matrix, *inputs, self.is_tied, d_loss, d_x, d_weight, d_bias
            )
            return [None, d_weight, d_bias, *cut(d_x, 1, [part.shape[1] for part in xs])]

        return [tensor(loss, levels)], backward
