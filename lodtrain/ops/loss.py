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
        count, classes = scores.shape
        ids = labels.rows.reshape(count)
        if backend.fused:
            losses, gradient = backend.fused.cross_entropy(scores, ids, self.smoothing)
            return [tensor(losses, levels)], lambda needs, d_loss: [gradient(d_loss)]
        known = (ids >= 0) & (ids < classes)
        chosen = backend.xp.arange(count), ids * known
        log_sums = backend.compute(backend.log_sum_exp, (count,), scores, scores)
        loss = log_sums - (1 - self.smoothing) * scores[chosen]
        if self.smoothing:
            loss -= self.smoothing * scores.mean(axis=1)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array]:
            scale = d_loss[:, 0] * known
            d_scores = backend.compute(backend.scaled_softmax, scores.shape, scores, scores, log_sums, scale)
            d_scores[chosen] -= (1 - self.smoothing) * scale
            if self.smoothing:
                d_scores -= self.smoothing / classes * scale[:, None]
            return [d_scores]

        return [tensor((loss * known)[:, None], levels)], backward
