"""Joining and cutting tensors."""

from __future__ import annotations

import math

from lodtrain.backends import cut
from lodtrain.graph import Context, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


def _resized(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


class Concat(Op):
    """Join along an axis. Along axis 0 the inputs must be dense."""

    axis: int = 1

    @property
    def reach(self) -> Reach:
        return "row" if self.axis else "whole"

    def obstacle(self, *xs: Variable) -> str:
        return checks.ids_obstacle(*xs)

    def infer(self, *xs: Variable) -> list[Spec]:
        if len({x.dtype for x in xs}) > 1:
            raise TypeError(f"concat: expected one dtype, got {', '.join(x.dtype for x in xs)}")
        others = checks.common_shape(*(_resized(x.shape, self.axis, -1) for x in xs))
        if others is None or len({len(x.shape) for x in xs}) > 1:
            raise ValueError(
                f"concat: cannot join {', '.join(str(x.shape) for x in xs)} along axis {self.axis}"
            )
        sizes = [x.shape[self.axis] for x in xs]
        shape = _resized(others, self.axis, -1 if -1 in sizes else sum(sizes))
        return [Spec(shape, xs[0].dtype, checks.shared_rows("concat", *xs)[1] if self.axis else 0)]

    def forward(self, context: Context, *xs: LoDTensor) -> Result:
        if self.axis == 0 and any(x.levels for x in xs):
            raise ValueError("concat: axis 0 would break up the sequences. To join columns, pass axis=1")
        levels = checks.shared_levels("concat", *xs) if self.axis else ()
        sizes = [x.shape[self.axis] for x in xs]
        out = context.backend.joined([x.rows for x in xs], self.axis)
        return [tensor(out, levels)], lambda needs, d_out: cut(d_out, self.axis, sizes)


class Split(Op):
    """Cut along an axis other than 0, into parts of the given sizes. Sizes of -1 mean equal parts."""

    sizes: tuple[int, ...]
    axis: int = 1
    reach = "row"

    def obstacle(self, x: Variable) -> str:
        return checks.ids_obstacle(x)

    def _sizes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        whole, count = shape[self.axis], len(self.sizes)
        sizes = (whole // count,) * count if -1 in self.sizes else self.sizes
        if self.axis == 0 or whole not in (-1, sum(sizes)):
            raise ValueError(f"split: cannot cut axis {self.axis} of {shape} into {list(sizes)}")
        return sizes

    def infer(self, x: Variable) -> list[Spec]:
        return [x.spec._replace(shape=_resized(x.shape, self.axis, size)) for size in self._sizes(x.shape)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        sizes = self._sizes(x.shape)

        def backward(needs: tuple[bool, ...], *d_parts: Array | None) -> list[Array]:
            d_x = context.backend.empty(x.shape, x.rows.dtype)
            for place, d_part in zip(cut(d_x, self.axis, sizes), d_parts, strict=True):
                place[...] = 0 if d_part is None else d_part
            return [d_x]

        return [tensor(part, x.levels) for part in cut(x.rows, self.axis, sizes)], backward


class Unpack(Op):
    """The arrays that lie one after the other in a parameter's memory."""

    shapes: tuple[tuple[int, ...], ...]
    layer: str  # Fluid's name for the layer that packs them so
    reach = "row"
    lowers = True

    def infer(self, packed: Variable) -> list[Spec]:
        if math.prod(packed.shape) != sum(map(math.prod, self.shapes)):
            raise ValueError(f"{self.layer}: the shape {packed.shape} does not hold {list(self.shapes)}")
        return [Spec(shape, packed.dtype, 0) for shape in self.shapes]

    def views(self, packed: Array) -> list[Array]:
        parts = cut(packed.reshape(-1), 0, list(map(math.prod, self.shapes)))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def forward(self, context: Context, packed: LoDTensor) -> Result:
        def backward(needs: tuple[bool, ...], *d_parts: Array | None) -> list[Array]:
            d_packed = context.backend.empty(packed.shape, packed.rows.dtype)
            for place, d_part in zip(self.views(d_packed), d_parts, strict=True):
                place[...] = 0 if d_part is None else d_part
            return [d_packed]

        return list(map(tensor, self.views(packed.rows))), backward


class Identity(Op):
    """rnn_memory_helper: the input as it is, LoD included."""

    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        return [x], lambda needs, d_out: [d_out]
