"""A projection onto many classes with its cross-entropy, whose scores need never be held whole."""

from __future__ import annotations

from collections.abc import Iterator

from lodtrain.backends.reference.dense import Packed
from lodtrain.backends.reference.roles import Out
from lodtrain.backends.reference.rowwise import RowwiseKernels
from lodtrain.lod import Array

SCORES_AT_ONCE = 2**24


class WideSoftmaxKernels(RowwiseKernels):
    def wide_cross_entropy(
        self,
        x: Array,
        weight: Array | Packed,
        bias: Array | None,
        labels: Array,
        smoothing: float,
        kept: Out | None,
        log_sums: Out,
        out: Out,
    ) -> None:
        """`cross_entropy` of x @ weight + bias. `kept` (N, classes) takes the scores, in any order."""
        for rows, scores in self._blocks(x, weight, kept):
            self.matmul(x[rows], weight, bias, scores)
            self.cross_entropy(scores, labels[rows], smoothing, log_sums[rows], out[rows])

    def wide_cross_entropy_backward(
        self,
        x: Array,
        weight: Array,
        bias: Array | None,
        labels: Array,
        smoothing: float,
        kept: Array | None,
        log_sums: Array,
        is_tied: bool,
        gradient: Array,
        d_x: Out,
        d_weight: Out,
        d_bias: Out,
    ) -> None:
        """Scores that were not kept are computed again. If `is_tied`, `d_weight` is that of weight.T."""
        for rows, scores in self._blocks(x, weight, kept):
            if kept is None:
                self.matmul(x[rows], weight, bias, scores)
            d = self.empty(scores.shape, x.dtype)
            self.cross_entropy_backward(scores, labels[rows], smoothing, log_sums[rows], gradient[rows], d)
            self.matmul(d, weight.T, None, d_x[rows])
            left, right = (d, x[rows]) if is_tied else (x[rows], d)
            self.matmul(left.T, right, d_weight if rows.start else None, d_weight)
            sums = self.empty(d_bias.shape, x.dtype) if rows.start else d_bias
            self.column_sums(d, sums)
            if rows.start:
                d_bias += sums

    def _blocks(self, x: Array, weight: Array, kept: Array | None) -> Iterator[tuple[slice, Array]]:
        """Rows, with room for their scores; at least one block."""
        count, classes = len(x), weight.shape[1]
        size = max(SCORES_AT_ONCE // classes if kept is None else count, 1)
        for start in range(0, max(count, 1), size):
            rows = slice(start, min(start + size, count))
            yield rows, self.empty((rows.stop - start, classes), x.dtype) if kept is None else kept
