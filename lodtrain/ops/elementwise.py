"""Activations, arithmetic and reductions."""

from __future__ import annotations

from typing import Literal

from lodtrain.backends import Activation, Backend
from lodtrain.graph import Context, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


def as_matrix(array: Array) -> Array:
    """Any array as (rows, the rest), which is what kernels take."""
    if array.ndim == 2:
        return array
    return array.reshape(len(array), array.size // max(len(array), 1)).copy()


class Activate(Op):
    activation: Activation
    reach = "row"

    def infer(self, x: Variable) -> list[Spec]:
        checks.floats(self.activation.name, x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, shape, rows = context.backend, x.shape, as_matrix(x.rows)
        y = backend.compute(backend.activate, rows.shape, rows, self.activation, rows)

        def backward(needs: tuple[bool, ...], d_y: Array) -> list[Array]:
            d_x = backend.compute(backend.activate_backward, y.shape, y, self.activation, y, as_matrix(d_y))
            return [d_x.reshape(shape)]

        return [tensor(y.reshape(shape), x.levels)], backward


class Scale(Op):
    """x * scale + bias."""

    scale: float
    bias: float = 0.0
    reach = "row"

    def infer(self, x: Variable) -> list[Spec]:
        checks.floats("scale", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        return [tensor(x.rows * self.scale + self.bias, x.levels)], lambda needs, d_y: [d_y * self.scale]


class FullLike(Op):
    """One value throughout, in the shape and LoD of the input."""

    value: float
    reach = "row"

    def infer(self, like: Variable) -> list[Spec]:
        return [like.spec]

    def forward(self, context: Context, like: LoDTensor) -> Result:
        out = context.backend.empty(like.shape, like.rows.dtype)
        out.fill(self.value)
        return [tensor(out, like.levels)], None


class Arithmetic(Op):
    """x + y or x * y. Either may be one column wide, and y may be one row for all: a vector."""

    kind: Literal["add", "mul"]
    reach = "row"

    def _row_shape(self, x: tuple[int, ...], y: tuple[int, ...]) -> tuple[int, ...]:
        """The result's shape after its first axis. Only the last axis is broadcast."""
        middle = x[1:-1] if len(y) == 1 else checks.common_shape(x[1:-1], y[1:-1])
        widths = {x[-1], y[-1]} - {1}
        if middle is None or len(y) not in (1, len(x)) or len(widths - {-1}) > 1:
            raise ValueError(f"elementwise_{self.kind}: the shapes {x} and {y} do not fit")
        return (*middle, max(widths, default=1))[: len(x) - 1]

    def infer(self, x: Variable, y: Variable) -> list[Spec]:
        name = f"elementwise_{self.kind}"
        dtype, row_shape = checks.floats(name, x, y), self._row_shape(x.shape, y.shape)
        rows, depth = checks.shared_rows(name, x, y if len(y.shape) == len(x.shape) else None)
        return [Spec((rows, *row_shape), dtype, depth)]

    def forward(self, context: Context, x: LoDTensor, y: LoDTensor) -> Result:
        backend, multiply, a, b = context.backend, self.kind == "mul", x.rows, y.rows
        if a.shape != b.shape:  # NumPy would broadcast any axis that was declared as -1
            self._row_shape(a.shape, b.shape)
        levels = checks.shared_levels(f"elementwise_{self.kind}", x, y) if a.ndim == b.ndim else x.levels

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array | None]:
            return [
                _summed_to(backend, own, backend.combined(True, d_out, other) if multiply else d_out)
                if needed
                else None
                for own, other, needed in zip((a, b), (b, a), needs, strict=True)
            ]

        return [tensor(backend.combined(multiply, a, b), levels)], backward


def _summed_to(backend: Backend, like: Array, gradient: Array) -> Array:
    """Undo broadcasting."""
    if like.ndim < gradient.ndim:
        gradient = backend.total(gradient.reshape(-1, gradient.shape[-1]))
    return gradient if like.shape == gradient.shape else gradient.sum(axis=-1, keepdims=True)


class Reduce(Op):
    """The sum or mean over some axes. A single number has the shape (1,), and the mean of nothing is 0."""

    axes: tuple[int, ...]
    keep: bool = False
    average: bool = False

    @property
    def reach(self) -> Reach:
        return "whole" if 0 in self.axes else "row"

    def _shape(self, shape: tuple[int, ...], keep: bool) -> tuple[int, ...]:
        sizes = (
            1 if axis in self.axes else size
            for axis, size in enumerate(shape)
            if keep or axis not in self.axes
        )
        return tuple(sizes) or (1,)

    def infer(self, x: Variable) -> list[Spec]:
        dtype = checks.floats("mean" if self.average else "reduce_sum", x)
        return [Spec(self._shape(x.shape, self.keep), dtype, x.lod_level if self.rowwise else 0)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        shape = x.shape
        total = x.rows.sum(axis=self.axes).reshape(self._shape(shape, self.keep))
        factor = total.size / max(x.rows.size, 1) if self.average else 1.0

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_x = context.backend.empty(shape, d_out.dtype)
            d_x[...] = d_out.reshape(self._shape(shape, keep=True)) * factor
            return [d_x]

        return [tensor(total * factor, x.levels if self.rowwise else ())], backward


class Normalize(Op):
    """Layer normalisation, before its gain and bias."""

    epsilon: float
    reach = "row"

    def infer(self, x: Variable) -> list[Spec]:
        checks.matrices("layer_norm", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend = context.backend
        scale = backend.empty((len(x.rows), 1), x.rows.dtype)
        y = backend.compute(backend.normalize, x.shape, scale, x.rows, self.epsilon, scale)
        return [tensor(y, x.levels)], lambda needs, d_y: [
            backend.compute(backend.normalize_backward, y.shape, y, y, scale, d_y)
        ]
