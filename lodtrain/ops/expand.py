"""Repeating what is coarse along what is fine."""

from __future__ import annotations

import math

from lodtrain.backends import Backend
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Indices, Level, Levels, LoDTensor, flatten, take_levels, tensor
from lodtrain.ops import checks
from lodtrain.ops.pool import repeat_rows, sequence_sums


def select_rows(backend: Backend, x: LoDTensor, chosen: Array, levels: Levels) -> Result:
    """The whole of any op that only picks rows: x[chosen] with a new LoD, and its backward."""
    shape, width = x.shape, math.prod(x.shape[1:])

    def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
        d_x = backend.zeros((shape[0], width), d_out.dtype)
        backend.add_rows(d_out.reshape(chosen.shape[0], width), chosen, d_x)
        return [d_x.reshape(shape)]

    is_matrix = x.rows.ndim == 2 and x.rows.dtype.kind == "f"
    return [tensor(backend.gather(x.rows, chosen) if is_matrix else x.rows[chosen], levels)], backward


def selection_obstacle(x: Variable) -> str:
    """For the ops made of `select_rows`."""
    return checks.ids_obstacle(x) or ("" if len(x.shape) == 2 else "its input is no matrix")


def _check_count(count: int, level: Level) -> None:
    if count != level.count:
        raise ValueError(f"sequence_expand: got {count} items to repeat along {level.count} sequences")


class Broadcast(Op):
    """x has a row for each sequence of one of `like`'s levels. Repeat it along that sequence's rows."""

    level: int
    reach = "row"
    lowers = True

    def infer(self, x: Variable, like: Variable) -> list[Spec]:
        checks.sequences("sequence_expand", like)
        return [checks.rows_like(like, x.width, checks.matrices("sequence_expand", x))]

    def forward(self, context: Context, x: LoDTensor, like: LoDTensor) -> Result:
        checks.innermost("sequence_expand", like)
        backend, spread = context.backend, flatten(like.levels[self.level :])
        _check_count(x.shape[0], spread)
        out = tensor(repeat_rows(backend, x.rows, spread), like.levels)
        return [out], lambda needs, d_out: [sequence_sums(backend, d_out, spread)]


class RepeatVector(Op):
    """A vector, as each of `like`'s rows."""

    reach = "row"
    lowers = True

    def infer(self, vector: Variable, like: Variable) -> list[Spec]:
        return [checks.rows_like(like, vector.width, checks.floats("concat", vector))]

    def forward(self, context: Context, vector: LoDTensor, like: LoDTensor) -> Result:
        out = context.backend.empty((like.shape[0], vector.shape[0]), vector.rows.dtype)
        out[...] = vector.rows
        return [tensor(out, like.levels)], lambda needs, d_out: [context.backend.total(d_out)]


class SequenceExpand(Op):
    """Repeat x's item n (a sequence, or a row without LoD) once for each entry of sequence n in y's level."""

    ref_level: int = -1
    reach = "row"
    lowers = True

    def infer(self, x: Variable, y: Variable) -> list[Spec]:
        checks.sequences("sequence_expand", y)
        if y.lod_level:
            self._check_level(y.lod_level)
        return [Spec((-1, x.width), checks.matrices("sequence_expand", x), x.lod_level)]

    def _check_level(self, depth: int) -> None:
        if not -depth <= self.ref_level < depth:
            raise ValueError(f"sequence_expand: ref_level is {self.ref_level}, but y has {depth} LoD levels")

    def forward(self, context: Context, x: LoDTensor, y: LoDTensor) -> Result:
        self._check_level(len(y.levels))
        backend, level = context.backend, y.levels[self.ref_level]
        _check_count(x.levels[0].count if x.levels else x.shape[0], level)
        levels, rows = backend.tabulate(_repeated, level, *x.levels)
        return select_rows(backend, x, rows, levels)


def _repeated(level: Level, *own: Level) -> tuple[Levels, Indices]:
    return take_levels(own, level.owners)
