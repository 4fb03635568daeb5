"""Ops that rearrange or weigh the rows inside each innermost sequence."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, Indices, Level, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.expand import select_rows, selection_obstacle
from lodtrain.ops.pool import repeat_rows, sequence_sums

_FAR = 2**60  # outside every sequence, and still safe to add to in int64


class SequenceReverse(Op):
    def obstacle(self, x: Variable) -> str:
        return selection_obstacle(x)

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("sequence_reverse", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        rows = context.backend.tabulate(_reversed_rows, checks.innermost("sequence_reverse", x))
        return select_rows(context.backend, x, rows, x.levels)


def _reversed_rows(level: Level) -> Indices:
    return level.offsets[1:][level.owners] - 1 - level.positions


class SequenceRepeat(Op):
    """Each row `times` times in a row."""

    times: int
    reach = "row"

    def obstacle(self, x: Variable) -> str:
        return selection_obstacle(x)

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("sequence_repeat", x)
        return [x.spec._replace(shape=(-1, *x.shape[1:]))]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        level, rows = context.backend.tabulate(self._rows, checks.innermost("sequence_repeat", x))
        return select_rows(context.backend, x, rows, (*x.levels[:-1], level))

    def _rows(self, level: Level) -> tuple[Level, Indices]:
        return Level(level.offsets * self.times), np.arange(level.total).repeat(self.times)


class SequenceSoftmax(Op):
    """Softmax over each sequence's rows, a column at a time."""

    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("sequence_softmax", x)
        checks.matrices("sequence_softmax", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, level = context.backend, checks.innermost("sequence_softmax", x)
        shape = (level.count, x.shape[1])
        peaks = backend.compute(
            backend.pool_max, shape, x.rows, x.rows, level, backend.empty(shape, np.int32)
        )
        y = backend.xp.exp(x.rows - repeat_rows(backend, peaks, level))
        y /= repeat_rows(backend, sequence_sums(backend, y, level), level)

        def backward(needs: tuple[bool, ...], d_y: Array) -> list[Array]:
            return [y * (d_y - repeat_rows(backend, sequence_sums(backend, y * d_y, level), level))]

        return [tensor(y, x.levels)], backward


class SequenceWindows(Op):
    """For every `stride`-th row t, `size` rows side by side: from t + start on, `dilation` apart.

    Rows outside the sequence are zeros.
    """

    size: int
    start: int
    stride: int = 1
    dilation: int = 1
    lowers = True

    @property
    def span(self) -> int:
        """From a window's first row to its last."""
        return (self.size - 1) * self.dilation

    @property
    def reach(self) -> Reach:
        if self.start + self.span > 0:
            return "whole"
        return "past" if self.start < 0 or self.stride > 1 else "row"

    @property
    def reach_note(self) -> str:
        if self.reach == "whole":
            return f"sees later rows (padding_start: {-self.span} sees none)"
        return "keeps no rows of the chunk before"

    @property
    def offsets(self) -> Indices:
        """From a row to each row of its window."""
        offsets = range(self.start, self.start + self.span + 1, self.dilation)
        return np.array([min(max(offset, -_FAR), _FAR) for offset in offsets], np.int64)

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("sequence_conv", x)
        rows = x.shape[0] if self.stride == 1 else -1
        return [Spec((rows, self.size * x.width), checks.matrices("sequence_conv", x), x.lod_level)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, source, width = context.backend, checks.innermost("sequence_conv", x), x.shape[1]
        level, rows = backend.tabulate(self._rows, source)
        level = source if self.stride == 1 else level
        extended = backend.joined([x.rows, backend.zeros((1, width), x.rows.dtype)])
        out = backend.gather(extended, rows).reshape(level.total, self.size * width)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_extended = backend.zeros((source.total + 1, width), d_out.dtype)
            backend.add_rows(d_out.reshape(rows.shape[0], width), rows, d_extended)
            return [d_extended[:-1]]

        return [tensor(out, (*x.levels[:-1], level))], backward

    def _rows(self, source: Level) -> tuple[Level, Indices]:
        """Places outside a sequence read a row of zeros that is put after the last."""
        level = source if self.stride == 1 else Level.from_lengths(-(-source.lengths // self.stride))
        positions = level.positions[:, None] * self.stride + self.offsets
        inside = (positions >= 0) & (positions < source.lengths[level.owners, None])
        return level, np.where(inside, source.offsets[level.owners, None] + positions, source.total).reshape(
            -1
        )
