"""Activations, sums, products and reductions."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, TypeAlias

from lodtrain.backends import Activation
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply, layer
from lodtrain.ops import checks
from lodtrain.ops.elementwise import Activate, Arithmetic, Full, Map, Reduce, Scale, Softmax
from lodtrain.ops.expand import Broadcast
from lodtrain.options import Size

FloatType = Literal["float32", "float64"]
ActName: TypeAlias = Literal["identity", "sigmoid", "tanh", "relu"]
Act: TypeAlias = ActName | None


def activated(x: Variable, act: Act) -> Variable:
    return x if act in (None, "identity") else apply(Activate(Activation[str(act)]), x)


def activation_of(act: ActName | Callable[[Variable], Variable] | None, default: Activation) -> Activation:
    """An activation given by name or, as Fluid takes it, as one of this module's functions."""
    if act is None:
        return default
    if not isinstance(act, str) and act not in (sigmoid, tanh, relu):
        raise ValueError(f"an activation is a name, or layers.sigmoid, layers.tanh or layers.relu; got {act}")
    return Activation[act if isinstance(act, str) else act.__name__]


def finest(inputs: Sequence[Variable]) -> Variable:
    """The first input of those with the most LoD levels."""
    return max(inputs, key=lambda x: -1 if x.is_vector else x.lod_level or 0)


def aligned(inputs: Sequence[Variable]) -> list[Variable]:
    """The inputs at one LoD level: each coarser one is repeated along the finest. A vector stays one."""
    if not inputs:
        raise ValueError("the list of inputs is empty")
    like = finest(inputs)
    return [
        x
        if x.is_vector or x.lod_level in (None, like.lod_level or 0)
        else apply(Broadcast(x.lod_level or 0), x, like)
        for x in inputs
    ]


def combined(kind: str, x: Variable | float, y: Variable | float) -> Variable:
    """A function of `BINARY`, where one operand may be a number and a coarser one is repeated."""
    if isinstance(x, Variable) and isinstance(y, Variable):
        return apply(Arithmetic(kind), *aligned([x, y]))
    variable, number = (x, y) if isinstance(x, Variable) else (y, x)
    if not isinstance(variable, Variable) or not isinstance(number, numbers.Real):
        raise TypeError(f"elementwise_{kind}: expected a variable or a number, got {type(number).__name__}")
    value, is_first = float(number), variable is x
    checks.floats(f"elementwise_{kind}", variable)
    if kind == "add":
        return scale(variable, bias=value)
    if kind == "sub":
        return scale(variable, bias=-value) if is_first else scale(variable, -1, value)
    if kind == "mul" or (kind == "div" and is_first):
        return scale(variable, value if kind == "mul" else 1 / value)
    other = constant(value, dtype="float32" if variable.dtype == "float32" else "float64")
    return combined(kind, variable, other) if is_first else combined(kind, other, variable)


Variable.combine = combined


def clipped(x: Variable, low: float, high: float) -> Variable:
    return combined("min", combined("max", x, low), high)


@layer(operands=0)
def constant(value: float, size: Size = 1, dtype: FloatType = "float32") -> Variable:
    """A vector that holds one number, the same for every row.

    Args:
        value: The number.
        size: The vector's width.
    """
    return apply(Full((size,), float(value), dtype))


@layer()
def sigmoid(x: Variable) -> Variable:
    """1 / (1 + exp(-x))."""
    return activated(x, "sigmoid")


@layer()
def tanh(x: Variable) -> Variable:
    """The hyperbolic tangent."""
    return activated(x, "tanh")


@layer()
def relu(x: Variable) -> Variable:
    """max(x, 0)."""
    return activated(x, "relu")


@layer()
def gelu(x: Variable) -> Variable:
    """x times the chance that a standard normal variable is below x. This is the exact form."""
    return apply(Map("gelu"), x)


@layer()
def softplus(x: Variable) -> Variable:
    """log(1 + exp(x)), without overflow. -softplus(-x) is the logarithm of sigmoid(x)."""
    return apply(Map("softplus"), x)


@layer()
def exp(x: Variable) -> Variable:
    """e to the power x. Above 88 that is infinite in float32."""
    return apply(Map("exp"), x)


@layer()
def log(x: Variable) -> Variable:
    """The natural logarithm."""
    return apply(Map("log"), x)


@layer()
def sqrt(x: Variable) -> Variable:
    """The square root."""
    return apply(Map("sqrt"), x)


@layer()
def abs(x: Variable) -> Variable:
    """The absolute value."""
    return apply(Map("abs"), x)


@layer()
def softmax(input: Variable) -> Variable:
    """exp(x) / sum(exp(x)) over each row's columns, without overflow."""
    if input.width < 1:
        raise ValueError(f"softmax: the last axis needs a known size, got the shape {input.shape}")
    return apply(Softmax(), input)


@layer()
def scale(x: Variable, scale: float = 1.0, bias: float = 0.0) -> Variable:
    """x * scale + bias. With a scale of -1 and a bias of 1, this is a gate's complement.

    Args:
        scale: The factor.
        bias: Added afterwards.
    """
    return apply(Scale(float(scale), float(bias)), x)


@layer(operands=2)
def elementwise_add(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(x + y). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("add"), x, y), act)


@layer(operands=2)
def elementwise_mul(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(x * y). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("mul"), x, y), act)


@layer(operands=2)
def elementwise_sub(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(x - y). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("sub"), x, y), act)


@layer(operands=2)
def elementwise_div(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(x / y). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("div"), x, y), act)


@layer(operands=2)
def elementwise_max(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(max(x, y)). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("max"), x, y), act)


@layer(operands=2)
def elementwise_min(x: Variable, y: Variable, act: Act = None) -> Variable:
    """act(min(x, y)). Either may be one column wide.

    Args:
        act: The activation.
    """
    return activated(apply(Arithmetic("min"), x, y), act)


@layer(operands="all")
def sums(input: Sequence[Variable]) -> Variable:
    """The sum of the inputs."""
    if not input:
        raise ValueError("sums: the list of inputs is empty")
    return reduce(elementwise_add, input)


@layer(config=False)
def mean(x: Variable) -> Variable:
    """The mean of all entries, with the shape (1,)."""
    return apply(Reduce(tuple(range(len(x.shape))), average=True), x)


@layer(config=False)
def reduce_sum(input: Variable, dim: int | Sequence[int] | None = None, keep_dim: bool = False) -> Variable:
    """The sum over the axes `dim`, by default over all. A single number has the shape (1,)."""
    axes = range(len(input.shape)) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    return apply(Reduce(tuple({checks.axis("reduce_sum", input, axis) for axis in axes}), keep_dim), input)
