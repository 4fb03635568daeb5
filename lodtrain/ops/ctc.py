"""The CTC loss: labels against frames, with no alignment given."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Indices, Level, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.pool import repeat_rows


def frame_costs(labels: Array, level: Level) -> Array:
    """The frames that each label takes. One that repeats the label before it needs a blank frame too."""
    costs: Array = 1 + ((labels == np.roll(labels, 1)) & (level.positions > 0))
    return costs


def labels_that_fit(labels: Array, level: Level, frames: Indices) -> Array:
    """Whether each label has a frame left."""
    spent = np.r_[0, frame_costs(labels, level).cumsum()]
    fits: Array = spent[1:] - spent[level.offsets[level.owners]] <= frames[level.owners]
    return fits


class CtcLoss(Op):
    """-log P(labels) for each innermost sequence of logits.

    Labels that need more frames than there are give infinity, and no gradient. With `shorten`, the loss is
    that of the first labels, which fit, and each of the others costs as much as a blind guess.
    """

    blank: int
    norm_by_times: bool = False
    shorten: bool = False
    batch: int = -1  # the number of sequences, if it is declared

    def obstacle(self, logits: Variable, labels: Variable) -> str:
        """The host looks at the labels before the run."""
        is_computed = any(labels in node.outputs for node in labels.program.nodes)
        return "its labels are not fed, but computed" if is_computed else ""

    def infer(self, logits: Variable, labels: Variable) -> list[Spec]:
        dtype = checks.matrices("warpctc", logits)
        checks.ids("warpctc", labels)
        for variable in (logits, labels):
            checks.sequences("warpctc", variable)
        checks.one_label_a_row("warpctc", labels)
        if self.blank >= logits.width:
            raise ValueError(f"warpctc: blank is {self.blank}, but there are only {logits.width} classes")
        return [Spec((self.batch, 1), dtype, checks.one_level_up(logits))]

    def forward(self, context: Context, logits: LoDTensor, labels: LoDTensor) -> Result:
        backend, rows = context.backend, logits.rows
        frames, given = checks.innermost("warpctc", logits), checks.innermost("warpctc", labels)
        checks.one_label_a_row("warpctc", labels)
        if frames.count != given.count:
            raise ValueError(f"warpctc: got {frames.count} sequences of frames and {given.count} of labels")
        ids, level, guesses, divisors = backend.tabulate(
            self._targets, context.on_host(labels), given, frames, rows.shape[1], rows.dtype
        )
        log_sums = backend.compute(backend.log_sum_exp, rows.shape[:1], rows, rows)
        arguments = rows, log_sums, frames, ids, level, self.blank

        def compute(with_gradient: bool) -> tuple[Array, Array | None]:
            d_logits = backend.empty(rows.shape, rows.dtype) if with_gradient else None
            return backend.compute(backend.ctc_loss, (frames.count,), rows, *arguments, d_logits), d_logits

        # One pass gives the loss and its gradient. Outside training, that is seldom wanted.
        loss, ready = compute(context.training)

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array]:
            d_logits = compute(True)[1] if ready is None else ready
            assert d_logits is not None
            return [d_logits * repeat_rows(backend, d_loss / divisors, frames)]

        return [tensor((loss[:, None] + guesses) / divisors, logits.levels[:-1])], backward

    def _targets(
        self, labels: Array, given: Level, frames: Level, classes: int, dtype: DTypeLike
    ) -> tuple[Array, Level, Array, Array]:
        """The labels to align and their level, then what is added to each loss, and what divides it."""
        ids, level = labels.reshape(-1).astype(np.int64), given
        if (ids == self.blank).any():
            raise ValueError(f"warpctc: the labels hold {self.blank}, which is the blank. Choose another")
        if self.shorten:
            fits = labels_that_fit(ids, given, frames.lengths)
            ids, level = ids[fits], Level.from_lengths(np.bincount(given.owners[fits], minlength=given.count))
        guesses = (given.lengths - level.lengths) * math.log(classes)
        divisors = np.maximum(frames.lengths, 1) if self.norm_by_times else np.ones(frames.count)
        return ids, level, guesses.astype(dtype)[:, None], divisors.astype(dtype)[:, None]
