"""Activations, elementwise ops with Fluid's broadcasting, comparisons and reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, Literal

from lodtrain import layers
from lodtrain.fluid.framework import Value, Variable
from lodtrain.fluid.layers import tensor
from lodtrain.fluid.layers.tensor import END, beside, reshaped, with_row_shape
from lodtrain.fluid.operators import listed, operator
from lodtrain.layers.arithmetic import clipped, combined
from lodtrain.layers.declare import apply
from lodtrain.ops import checks
from lodtrain.ops.axes import Repeat, Reshape, Transpose
from lodtrain.ops.elementwise import Arithmetic, Reduce, Softmax
from lodtrain.ops.values import Discrete

Layer = Callable[..., Any]
_ON_INTEGERS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "max": "maximum",
    "min": "minimum",
}


def _named(name: str, function: Layer) -> Layer:
    function.__name__ = function.__qualname__ = name
    return operator(function)


def _unary(kind: str, compute: Callable[[Value], Value]) -> Layer:
    def function(x: Value, name: str | None = None) -> Value:
        return compute(x)

    return _named(kind, function)


sigmoid, tanh, relu, exp, log, sqrt, abs, softplus = (
    _unary(kind, getattr(layers, kind))
    for kind in ("sigmoid", "tanh", "relu", "exp", "log", "sqrt", "abs", "softplus")
)
square = _unary("square", lambda x: x * x)
softsign = _unary("softsign", lambda x: x / (1 + layers.abs(x)))


@operator
def gelu(x: Value, approximate: Literal[False] = False) -> Value:
    return layers.gelu(x)


@operator
def leaky_relu(x: Value, alpha: float = 0.02, name: str | None = None) -> Value:
    return x * alpha + layers.relu(x) * (1 - alpha)


def swapped_with_last(x: Value, axis: int) -> Value:
    order = list(range(len(x.shape)))
    order[axis], order[-1] = order[-1], order[axis]
    return x if order == sorted(order) else apply(Transpose(tuple(order)), x)


@operator
def softmax(input: Value, use_cudnn: bool = False, name: str | None = None, axis: int = -1) -> Value:
    axis = checks.axis("softmax", input, axis)
    return swapped_with_last(apply(Softmax(), swapped_with_last(input, axis)), axis)


ACTIVATIONS = {
    function.__name__: function
    for function in (
        sigmoid, tanh, relu, softmax, softsign, softplus, gelu, leaky_relu, exp, log, sqrt, abs, square,
    )
}  # fmt: skip


def activated(x: Any, act: str | None) -> Any:
    if act is not None and act not in ACTIVATIONS:
        raise NotImplementedError(f"lodtrain.fluid has no act {act!r}. It has: {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[act](x) if act else x


@operator
def reshape(
    x: Value,
    shape: Sequence[int],
    actual_shape: None = None,
    act: str | None = None,
    inplace: bool = False,
    name: str | None = None,
) -> Any:
    """A 0 keeps an axis's size, and one -1 takes the rest."""
    return activated(reshaped(x, shape), act)


@operator
def scale(
    x: Value,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    return activated(layers.scale(x, scale, bias if bias_after_scale else bias * scale), act)


@operator
def clip(x: Value, min: float, max: float, name: str | None = None) -> Value:
    return clipped(x, min, max)


def broadcast(x: Value, y: Value, axis: int = -1, in_full: bool = False) -> tuple[Value, Value]:
    """The one with fewer axes starts at the other's `axis`, or ends with it. Axes of size 1 are repeated.

    Unless `in_full`, that is left to Arithmetic where it can: for the last axis, and for a vector.
    """
    rank = max(len(x.shape), len(y.shape))

    def placed(own: Value) -> Value:
        spare = rank - len(own.shape)
        start = spare if axis == -1 or not spare else axis
        shape = (1,) * start + own.shape + (1,) * (spare - start)
        if start < 0 or any(size != 1 for size in shape[rank:]):
            raise ValueError(f"the shapes {x.shape} and {y.shape} do not fit with axis={axis}")
        shape = shape[:rank]
        is_one_row = own.is_constant or len(own.shape) == 1
        if not in_full and rank > 1 and is_one_row and set(shape[:-1]) == {1}:
            shape = shape[-1:]
        elif start == 0:
            return with_row_shape(own, shape[1:])
        return own if shape == own.shape else apply(Reshape(shape), own)

    def has_fixed_rows(own: Value, other: Value) -> bool:
        is_open = other.shape[0] == -1 and not other.lod_level
        return is_open and own.is_constant and len(own.shape) == len(other.shape) > 1 < own.shape[0]

    def repeated(own: Value, other: Value) -> Value:
        if len(own.shape) != len(other.shape):
            return own
        axes = tuple(
            at for at in range(len(own.shape) - (not in_full)) if own.shape[at] == 1 != other.shape[at]
        )
        return apply(Repeat(axes, axes), own, other) if axes else own

    first, second = placed(x), placed(beside(x, y))
    if has_fixed_rows(first, second) or has_fixed_rows(second, first):
        # The constant has a row for each of a step's, so the step's rows must not be stacked with others'.
        first, second = (
            own if own.is_constant else tensor.slice(own, [0], [0], [END]) for own in (first, second)
        )
    if len(first.shape) < rank > len(second.shape):  # both are one row
        first = apply(Reshape((1,) * (rank - 1) + first.shape), first)
    return repeated(first, second), repeated(second, first)


def _elementwise(kind: str) -> Layer:
    def function(x: Value, y: Value, axis: int = -1, act: str | None = None, name: str | None = None) -> Any:
        if x.dtype == y.dtype and x.dtype.startswith("int"):
            out = apply(Discrete(_ON_INTEGERS[kind], x.dtype), *broadcast(x, y, axis, in_full=True))
        else:
            out = apply(Arithmetic(kind), *broadcast(x, y, axis))
        return activated(out, act)

    return _named(f"elementwise_{kind}", function)


_ELEMENTWISE = {kind: _elementwise(kind) for kind in _ON_INTEGERS}
elementwise_add, elementwise_sub, elementwise_mul, elementwise_div, elementwise_max, elementwise_min = (
    _ELEMENTWISE.values()
)


@operator
def _compare(test: str, x: Value, y: Value, axis: int = -1) -> Value:
    return apply(Discrete(test, "bool"), *broadcast(x, y, axis, in_full=True))


def _comparison(kind: str, test: str) -> Layer:
    def function(x: Value, y: Value, cond: None = None) -> Any:
        return _compare(test, x, y)

    return _named(kind, function)


_less_than, greater_than = _comparison("less_than", "less"), _comparison("greater_than", "greater")
less_equal, greater_equal, equal, not_equal = (
    _comparison(kind, kind) for kind in ("less_equal", "greater_equal", "equal", "not_equal")
)


def less_than(x: Variable, y: Variable, force_cpu: bool | None = None, cond: Variable | None = None) -> Any:
    return _less_than(x, y, cond)


@operator
def sums(input: Value | Sequence[Value], out: None = None) -> Any:
    return reduce(elementwise_add, listed(input))


def sum(x: Variable | Sequence[Variable]) -> Any:
    return sums(x)


@operator
def mean(x: Value, name: str | None = None) -> Value:
    return layers.mean(x)


def _reduction(kind: str, average: bool) -> Layer:
    def function(
        input: Value, dim: int | Sequence[int] | None = None, keep_dim: bool = False, name: str | None = None
    ) -> Any:
        axes = range(len(input.shape)) if dim in (None, []) else listed(dim)
        op = Reduce(tuple({checks.axis(kind, input, axis) for axis in axes}), keep_dim, average)
        if input.dtype.startswith("int") and not average:
            return tensor.cast(apply(op, tensor.cast(input, "float32")), input.dtype)
        return apply(op, input)

    return _named(kind, function)


reduce_sum, reduce_mean = _reduction("reduce_sum", False), _reduction("reduce_mean", True)


@operator
def _with_number(x: Value, number: float, kind: str, is_first: bool) -> Value:
    return combined(kind, x, number) if is_first else combined(kind, number, x)


def _method(function: Layer, kind: str, is_first: bool, x: Variable, other: Any) -> Any:
    """`x + other` and the like. A number, or a variable of another type, takes x's type."""
    if isinstance(other, Variable):
        other = other if other.dtype == x.dtype else tensor.cast(other, x.dtype)
    elif kind in _ELEMENTWISE and x.dtype.startswith("float"):
        return _with_number(x, other, kind, is_first)
    elif other is None or isinstance(other, str):
        return NotImplemented
    else:
        other = tensor.fill_constant([1], x.dtype, other)
    first, second = (x, other) if is_first else (other, x)
    # Fluid lines two batches up by their first axes, so (batch, steps, width) * (batch, steps) is a mask.
    return function(first, second, 0 if second.shape[:1] == (-1,) else -1)


_TESTS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
_COMPARISONS = {kind: partial(_compare, test) for kind, test in _TESTS.items()}
for _kind, _function in (_ELEMENTWISE | _COMPARISONS).items():
    Variable.methods[_kind] = partial(_method, _function, _kind, True)
    Variable.methods[f"r{_kind}"] = partial(_method, _function, _kind, False)
Variable.methods.update(neg=lambda x: x * -1, getitem=tensor.getitem, astype=tensor.cast)
