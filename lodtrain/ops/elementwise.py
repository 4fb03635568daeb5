"""Activations, arithmetic and reductions."""

from __future__ import annotations

import math
from typing import TypeVar

from lodtrain.backends import Activation, Backend
from lodtrain.graph import Context, Op, Reach, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.functions import BINARY, UNARY

Shaped = TypeVar("Shaped", Variable, LoDTensor)


def as_matrix(array: Array) -> Array:
    """Any array as (rows, the rest), which is what kernels take."""
    if array.ndim == 2:
        return array
    return array.reshape(array.shape[0], math.prod(array.shape[1:])).copy()


class Activate(Op):
    activation: Activation
    reach = "row"
    lowers = True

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


class Map(Op):
    """A function of `UNARY`, at each entry."""

    function: str
    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.floats(self.function, x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, shape, rows, function = context.backend, x.shape, as_matrix(x.rows), UNARY[self.function]
        y = function.value(backend, rows)
        return [tensor(y.reshape(shape), x.levels)], lambda needs, d_y: [
            function.gradient(backend, rows, y, as_matrix(d_y)).reshape(shape)
        ]


class Softmax(Op):
    """Over the last axis."""

    reach = "row"

    def obstacle(self, x: Variable) -> str:
        return "its width is open" if x.width < 1 else ""

    def infer(self, x: Variable) -> list[Spec]:
        checks.floats("softmax", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, shape, rows = context.backend, x.shape, x.rows.reshape(-1, x.shape[-1])
        log_sums = backend.compute(backend.log_sum_exp, rows.shape[:1], rows, rows)
        shares = backend.xp.exp(rows - log_sums[:, None])
        y = shares / shares.sum(axis=1, keepdims=True)  # a large log_sum is too coarse to make them sum to 1

        def backward(needs: tuple[bool, ...], d_y: Array) -> list[Array]:
            weighted = y * d_y.reshape(y.shape)
            return [(weighted - y * weighted.sum(axis=1, keepdims=True)).reshape(shape)]

        return [tensor(y.reshape(shape), x.levels)], backward


class Scale(Op):
    """x * scale + bias."""

    scale: float
    bias: float = 0.0
    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.floats("scale", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        y = self._scaled(x.rows)
        return [tensor(y + self.bias if self.bias else y, x.levels)], lambda needs, d_y: [self._scaled(d_y)]

    def _scaled(self, array: Array) -> Array:
        return array if self.scale == 1 else array * self.scale


class Full(Op):
    """One value throughout, in a fixed shape."""

    shape: tuple[int, ...]
    value: float
    dtype: str = "float32"
    reach = "row"
    lowers = True

    def obstacle(self) -> str:
        return "" if self.dtype == "float32" else f"it has a value of type {self.dtype}"

    def infer(self) -> list[Spec]:
        return [Spec(self.shape, self.dtype, 0)]

    def forward(self, context: Context) -> Result:
        return [tensor(context.backend.full(self.shape, self.value, self.dtype))], None


class FullLike(Op):
    """One value throughout, in the shape and LoD of the input."""

    value: float
    reach = "row"
    lowers = True

    def obstacle(self, like: Variable) -> str:
        return checks.ids_obstacle(like)

    def infer(self, like: Variable) -> list[Spec]:
        return [like.spec]

    def forward(self, context: Context, like: LoDTensor) -> Result:
        return [tensor(context.backend.full(like.shape, self.value, like.rows.dtype), like.levels)], None


class Arithmetic(Op):
    """A function of `BINARY`. Either operand may be one column wide, or one row for all: a vector."""

    kind: str
    reach = "row"
    lowers = True

    def _row_shape(self, x: tuple[int, ...], y: tuple[int, ...]) -> tuple[int, ...]:
        """The result's shape after its first axis. Only the last axis is broadcast."""
        short, long = sorted((x, y), key=len)
        middle = long[1:-1] if len(short) == 1 else checks.common_shape(x[1:-1], y[1:-1])
        widths = {x[-1], y[-1]} - {1}
        if middle is None or len(short) not in (1, len(long)) or len(widths - {-1}) > 1:
            raise ValueError(f"elementwise_{self.kind}: the shapes {x} and {y} do not fit")
        return (*middle, max(widths, default=1))[: len(long) - 1]

    def infer(self, x: Variable, y: Variable) -> list[Spec]:
        name = f"elementwise_{self.kind}"
        dtype, row_shape = checks.floats(name, x, y), self._row_shape(x.shape, y.shape)
        rows, depth = checks.shared_rows(name, *_with_rows(x, y))
        return [Spec((rows, *row_shape), dtype, depth)]

    def forward(self, context: Context, x: LoDTensor, y: LoDTensor) -> Result:
        backend, function, a, b = context.backend, BINARY[self.kind], x.rows, y.rows
        # NumPy would broadcast any axis that was declared as -1.
        if (a.shape[1:-1] != b.shape[1:-1] and a.ndim == b.ndim) or 1 != a.shape[-1] != b.shape[-1] != 1:
            raise ValueError(f"elementwise_{self.kind}: the shapes {a.shape} and {b.shape} do not fit")
        levels = checks.shared_levels(f"elementwise_{self.kind}", *_with_rows(x, y))
        out = function.value(backend.xp, a, b)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array | None]:
            return [
                _summed_to(backend, own, gradient(a, b, out, d_out)) if needed else None
                for own, gradient, needed in zip((a, b), (function.left, function.right), needs, strict=True)
            ]

        return [tensor(out, levels)], backward


def _with_rows(*operands: Shaped) -> list[Shaped]:
    """The operands that have the result's rows: not a vector beside a matrix, nor a single number."""
    rank = max(len(operand.shape) for operand in operands)
    highest = [operand for operand in operands if len(operand.shape) == rank]
    return [operand for operand in highest if rank > 1 or operand.shape[0] != 1] or highest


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
    lowers = True

    @property
    def reach(self) -> Reach:
        return "whole" if 0 in self.axes else "row"

    def obstacle(self, x: Variable) -> str:
        return "it reduces more than a matrix" if len(x.shape) > 2 else ""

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
        terms = math.prod(shape[axis] for axis in self.axes)
        share = context.backend.tabulate(_share, terms) if self.average else None

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_x = context.backend.empty(shape, d_out.dtype)
            d_x[...] = (d_out if share is None else d_out * share).reshape(self._shape(shape, keep=True))
            return [d_x]

        return [tensor(total if share is None else total * share, x.levels if self.rowwise else ())], backward


def _share(terms: int) -> float:
    return 1 / max(terms, 1)


class Normalize(Op):
    """Layer normalisation, before its gain and bias."""

    epsilon: float
    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.matrices("layer_norm", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend = context.backend
        scale = backend.empty((x.shape[0], 1), x.rows.dtype)
        y = backend.compute(backend.normalize, x.shape, scale, x.rows, self.epsilon, scale)
        return [tensor(y, x.levels)], lambda needs, d_y: [
            backend.compute(backend.normalize_backward, y.shape, y, y, scale, d_y)
        ]
