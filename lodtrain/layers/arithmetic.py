"""Activations, sums, products and reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, TypeAlias

from lodtrain.backends import Activation
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply, layer
from lodtrain.ops import checks
from lodtrain.ops.elementwise import Activate, Arithmetic, Reduce, Scale
from lodtrain.ops.expand import Broadcast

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
    return max(inputs, key=lambda x: x.lod_level or 0)


def aligned(inputs: Sequence[Variable]) -> list[Variable]:
    """The inputs at one LoD level: each coarser one is repeated along the finest."""
    if not inputs:
        raise ValueError("the list of inputs is empty")
    like = finest(inputs)
    return [
        x if x.lod_level in (None, like.lod_level or 0) else apply(Broadcast(x.lod_level or 0), x, like)
        for x in inputs
    ]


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
