"""Softmax with cross-entropy."""

from __future__ import annotations

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class SoftmaxCrossEntropy(Op):
    """-log softmax(logits)[label] for each row, with a share `smoothing` spread over all classes.

    A label that is no class (one that training never saw) gives a loss and a gradient of 0.
    """

    smoothing: float = 0.0
    reach = "row"

    def infer(self, logits: Variable, labels: Variable) -> list[Spec]:
        dtype = checks.matrices("cross_entropy", logits)
        checks.ids("cross_entropy", labels)
        rows, depth = checks.shared_rows("cross_entropy", logits, labels)
        return [Spec((rows, 1), dtype, depth)]

    def forward(self, context: Context, logits: LoDTensor, labels: LoDTensor) -> Result:
        backend, scores = context.backend, logits.rows
        levels = checks.shared_levels("cross_entropy", logits, labels)
        count = len(scores)
        log_sums = backend.empty((count,), scores.dtype)
        inputs = (scores, labels.rows.reshape(count), self.smoothing, log_sums)
        loss = backend.compute(backend.cross_entropy, (count, 1), scores, *inputs)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array]:
            return [backend.compute(backend.cross_entropy_backward, scores.shape, scores, *inputs, d_loss)]

        return [tensor(loss, levels)], backward
