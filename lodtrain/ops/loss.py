"""Softmax with cross-entropy."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Gradient, Op, Result, Spec, Variable, dense
from lodtrain.graph.gradient import add
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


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


class BlockedCrossEntropy(Op):
    """`loss` of `projection(weight, bias, *xs)`, a block of rows at a time, so that the scores of a long
    sequence over a large vocabulary are never held whole. Backward computes each block's scores again.
    """

    projection: Op
    loss: SoftmaxCrossEntropy
    classes: int
    scores_at_once: int = 2**24
    reach = "row"
    lowers = True

    def infer(self, labels: Variable, weight: Variable, *inputs: Variable | None) -> list[Spec]:
        (scores,) = self.projection.infer(weight, *inputs)
        return [Spec((scores.shape[0], 1), scores.dtype, scores.lod_level)]

    def forward(self, context: Context, *inputs: LoDTensor | None) -> Result:
        backend, (labels, weight, bias, *xs) = context.backend, inputs
        assert labels and weight
        levels = checks.shared_levels("cross_entropy", *filter(None, xs), labels)
        size = max(self.scores_at_once // self.classes, 1)
        # Training pays for blocks with a second product, so its usual batches stay whole.
        if labels.shape[0] <= size * (8 if context.training else 1):
            (loss,), run_back = self._block(context, *inputs)
            return [loss], run_back
        count = int(labels.shape[0])
        spans = [slice(start, min(start + size, count)) for start in range(0, count, size)]

        def block(span: slice) -> Result:
            parts = [x and tensor(x.rows[span]) for x in xs]
            return self._block(context, tensor(labels.rows[span]), weight, bias, *parts)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Gradient | None]:
            totals: list[Gradient | None] = [None] * 3
            d_xs = [backend.empty(x.shape, x.rows.dtype) if x else None for x in xs]
            for span in spans:
                run_back = block(span)[1]
                assert run_back
                for place, part in enumerate(run_back(needs, d_loss[span])):
                    if part is None or not needs[place]:
                        continue
                    part = dense(backend, part)  # or a weight's gradient would hold on to the block
                    if place < 3:
                        known = totals[place]
                        totals[place] = part if known is None else add(backend, known, part)
                    elif (d_x := d_xs[place - 3]) is not None:
                        d_x[span] = part
            return [*totals, *d_xs]

        losses = backend.joined([block(span)[0][0].rows for span in spans])
        return [tensor(losses, levels)], backward

    def _block(self, context: Context, labels: LoDTensor | None, *inputs: LoDTensor | None) -> Result:
        (scores,), projection_back = self.projection.forward(context, *inputs)
        assert labels
        loss, loss_back = self.loss.forward(context, scores, labels)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Gradient | None]:
            assert projection_back and loss_back
            return [None, *projection_back(needs[1:], *loss_back((True, False), d_loss))]

        return loss, backward
