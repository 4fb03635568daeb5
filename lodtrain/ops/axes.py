"""Rearranging the axes of tensors of any rank, as Fluid's programs do."""

from __future__ import annotations

import math

import numpy as np

from lodtrain.graph import Context, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


def rank_obstacle(*shapes: tuple[int, ...]) -> str:
    return "it works on more than a matrix" if max(map(len, shapes)) > 2 else ""


class ReshapeRows(Op):
    """Give each row another shape. The LoD stays."""

    row_shape: tuple[int, ...]
    reach = "row"

    def obstacle(self, x: Variable) -> str:
        return rank_obstacle(x.shape, (-1, *self.row_shape))

    def infer(self, x: Variable) -> list[Spec]:
        return [x.spec._replace(shape=(x.shape[0], *self.row_shape))]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        shape = x.shape
        out = x.rows.reshape((shape[0], *self.row_shape))
        return [tensor(out, x.levels)], lambda needs, d_out: [d_out.reshape(shape)]


class Reshape(Op):
    """The same entries in another shape, without LoD. A 0 keeps an axis's size, and -1 takes the rest."""

    shape: tuple[int, ...]

    def obstacle(self, x: Variable) -> str:
        return rank_obstacle(x.shape, self.shape) or ("it moves the batch" if -1 in x.shape else "")

    def _sizes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The result's shape. It is complete, and checked, once that of the input is."""
        if self.shape.count(-1) > 1 or min(self.shape) < -1 or 0 in self.shape[len(shape) :]:
            raise ValueError(f"reshape: {list(self.shape)} is no shape for an input of {shape}")
        sizes = tuple(size or shape[axis] for axis, size in enumerate(self.shape))
        moved = [size for axis, size in enumerate(shape) if self.shape[axis : axis + 1] != (0,)]
        if -1 in moved:
            return sizes
        given = math.prod(size for size in self.shape if size > 0)
        rest, left_over = divmod(math.prod(moved), given)
        if left_over or (rest != 1 and -1 not in self.shape):
            raise ValueError(f"reshape: {shape} does not fit {list(self.shape)}")
        return tuple(rest if wanted == -1 else size for wanted, size in zip(self.shape, sizes, strict=True))

    def infer(self, x: Variable) -> list[Spec]:
        return [Spec(self._sizes(x.shape), x.dtype, 0)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        shape = x.shape
        return [tensor(x.rows.reshape(self._sizes(shape)))], lambda needs, d_out: [d_out.reshape(shape)]


class Unflatten(Op):
    """Spread the rows of x over axes as long as these axes of `like`, whose LoD the result takes."""

    axes: tuple[int, ...]

    def _shape(self, x: Variable | LoDTensor, like: Variable | LoDTensor) -> tuple[int, ...]:
        return (*(like.shape[axis] for axis in self.axes), *x.shape[1:])

    def infer(self, x: Variable, like: Variable) -> list[Spec]:
        return [Spec(self._shape(x, like), x.dtype, like.lod_level)]

    def forward(self, context: Context, x: LoDTensor, like: LoDTensor) -> Result:
        shape, out = x.shape, x.rows.reshape(self._shape(x, like))
        return [tensor(out, like.levels)], lambda needs, d_out: [d_out.reshape(shape)]


class Transpose(Op):
    """Axis n of the result is axis order[n] of the input."""

    order: tuple[int, ...]

    def infer(self, x: Variable) -> list[Spec]:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ValueError(f"transpose: {list(self.order)} is no order of the axes of {x.shape}")
        return [Spec(tuple(x.shape[axis] for axis in self.order), x.dtype, 0)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        out, back = x.rows.transpose(self.order).copy(), tuple(np.argsort(self.order).tolist())
        return [tensor(out)], lambda needs, d_out: [d_out.transpose(back).copy()]


class Slice(Op):
    """x[start:end] along one axis, by Python's rules. Along axis 0 the LoD is lost."""

    axis: int
    start: int
    end: int

    @property
    def reach(self) -> Reach:
        return "row" if self.axis else "whole"

    def obstacle(self, x: Variable) -> str:
        reason = rank_obstacle(x.shape) or checks.ids_obstacle(x)
        return reason or ("it cuts the batch" if x.shape[self.axis] == -1 else "")

    def _span(self, size: int) -> range:
        if not (span := range(size)[self.start : self.end]):
            raise ValueError(f"slice: {self.start}:{self.end} leaves nothing of an axis of size {size}")
        return span

    def infer(self, x: Variable) -> list[Spec]:
        shape = list(x.shape)
        if shape[self.axis] != -1:
            shape[self.axis] = len(self._span(shape[self.axis]))
        return [Spec(tuple(shape), x.dtype, x.lod_level if self.axis else 0)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        shape, span = x.shape, self._span(x.shape[self.axis])
        key = (*[slice(None)] * self.axis, slice(span.start, span.stop))

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_x = context.backend.zeros(shape, d_out.dtype)
            d_x[key] = d_out
            return [d_x]

        return [tensor(x.rows[key], x.levels if self.axis else ())], backward


class Repeat(Op):
    """Repeat x along some axes of size 1, to the sizes that `like` has along `like_axes`."""

    axes: tuple[int, ...]
    like_axes: tuple[int, ...]

    @property
    def reach(self) -> Reach:
        return "row" if self.axes == self.like_axes else "whole"

    def obstacle(self, x: Variable, like: Variable) -> str:
        reason = rank_obstacle(x.shape) or checks.ids_obstacle(x)
        is_fixed = x.is_constant or 0 not in self.axes  # in a compiled step, x would have a row for each row
        return reason or ("" if self.rowwise and is_fixed else "it repeats a part of the batch")

    def _shape(self, x: Variable | LoDTensor, like: Variable | LoDTensor) -> tuple[int, ...]:
        sizes = {axis: like.shape[other] for axis, other in zip(self.axes, self.like_axes, strict=True)}
        return tuple(sizes.get(axis, size) for axis, size in enumerate(x.shape))

    @property
    def _repeats_rows(self) -> bool:
        return self.rowwise and 0 in self.axes

    def infer(self, x: Variable, like: Variable) -> list[Spec]:
        return [Spec(self._shape(x, like), x.dtype, (like if self._repeats_rows else x).lod_level)]

    def forward(self, context: Context, x: LoDTensor, like: LoDTensor) -> Result:
        out = context.backend.empty(self._shape(x, like), x.rows.dtype)
        out[...] = x.rows
        levels = (like if self._repeats_rows else x).levels
        return [tensor(out, levels)], lambda needs, d_out: [d_out.sum(axis=self.axes, keepdims=True)]
