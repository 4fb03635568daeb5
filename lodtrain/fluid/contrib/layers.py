"""basic_lstm and basic_gru over padded batches. Each layer of a stack is the engine's fused op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from lodtrain.backends import Activation
from lodtrain.fluid import layers, unique_name
from lodtrain.fluid.framework import Value, Variable
from lodtrain.fluid.operators import operator
from lodtrain.fluid.param_attr import Attr, LayerHelper, as_attr
from lodtrain.fluid.refusal import ignored_by_fluid, refuse_others
from lodtrain.layers.rnn import Stack
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer

__all__ = ["basic_gru", "basic_lstm"]
__getattr__ = refuse_others(__name__, __all__)

Act = Callable[..., Any] | None


def basic_lstm(
    input: Variable,
    init_hidden: Variable | None,
    init_cell: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    gate_activation: Act = None,
    activation: Act = None,
    forget_bias: float = 1.0,
    dtype: DTypeLike = "float32",
    name: str = "basic_lstm",
) -> tuple[Variable, ...]:
    """Every step's output, and the last hidden and cell states."""
    ignored_by_fluid(
        "basic_lstm",
        gate_activation=gate_activation not in (None, layers.sigmoid),
        activation=activation not in (None, layers.tanh),
        init_cell=bool(init_cell and not init_hidden),
    )
    op = Lstm(hidden_size, 1 + bool(bidirectional), Activation.sigmoid, Activation.tanh, num_layers)
    units = []
    for helper, side, depth, rows in _units(op, name, input, dtype):
        # With no name of their own, Fluid gives the backward biases the weights' attributes, name included.
        bias = (
            param_attr
            if side == "bw" and not as_attr(bias_attr).name
            else _named(bias_attr, side, "b", depth)
        )
        weight = helper.weight(_named(param_attr, side, "w", depth), (rows, 4 * hidden_size))
        units.append([weight, helper.bias(bias, (4 * hidden_size,))])
    op, states = replace(op, forget_bias=float(forget_bias)), [init_hidden, init_hidden and init_cell]
    return tuple(_basic_rnn(op, input, states, units, sequence_length, dropout_prob, batch_first))


def basic_gru(
    input: Variable,
    init_hidden: Variable | None,
    hidden_size: int,
    num_layers: int = 1,
    sequence_length: Variable | None = None,
    dropout_prob: float | None = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    gate_activation: Act = None,
    activation: Act = None,
    dtype: DTypeLike = "float32",
    name: str = "basic_gru",
) -> tuple[Variable, ...]:
    """Every step's output, and the last hidden states."""
    gate, candidate = _activation(gate_activation or layers.sigmoid), _activation(activation or layers.tanh)
    op = Gru(hidden_size, 1 + bool(bidirectional), gate, candidate, num_layers)
    parts, units = {"_gate": 2 * hidden_size, "_candidate": hidden_size}, []
    for helper, side, depth, rows in _units(op, name, input, dtype):
        weights = [
            helper.weight(_named(param_attr, side, "w", depth, key), (rows, parts[key])) for key in parts
        ]
        biases = [helper.bias(_named(bias_attr, side, "b", depth, key), (parts[key],)) for key in parts]
        units.append([*weights, *biases, None])
    return tuple(_basic_rnn(op, input, [init_hidden], units, sequence_length, dropout_prob, batch_first))


def _activation(function: Callable[..., Any]) -> Activation:
    if function not in (layers.sigmoid, layers.tanh, layers.relu):
        raise NotImplementedError(
            "basic_gru: gate_activation and activation are layers.sigmoid, tanh or relu"
        )
    return Activation[function.__name__]


def _units(op: RnnLayer, name: str, x: Variable, dtype: DTypeLike) -> list[tuple[LayerHelper, str, int, int]]:
    """For each direction's each layer: its helper, direction, depth, and the rows of its weights."""
    kind, units = f"Basic{type(op).__name__.upper()}Unit", []
    for side, stack in [("fw", "layers"), ("bw", "reverse_layers")][: op.directions]:
        for depth in range(op.layers):
            helper = LayerHelper(kind, dtype, unique_name.generate(f"{name}_{stack}_{depth}/{kind}"))
            units.append((helper, side, depth, (op.size if depth else x.shape[-1]) + op.size))
    return units


def _named(attr: Attr, side: str, slot: str, depth: int, suffix: str = "") -> Attr:
    attr = as_attr(attr)
    return replace(attr, name=attr.name and f"{attr.name}_{side}_{slot}_{depth}{suffix}")


@operator
def _basic_rnn(
    op: RnnLayer,
    input: Value,
    states: Sequence[Value | None],
    units: Sequence[Sequence[Value | None]],
    sequence_length: Value | None,
    dropout_prob: float | None,
    batch_first: bool,
) -> list[Value]:
    kind = "upscale_in_train" if isinstance(op, Lstm) else "downgrade_in_infer"
    drop = partial(layers.dropout, dropout_prob=dropout_prob or 0.0, dropout_implementation=kind)
    stack = Stack(op, lambda width, side, depth: list(units[side * op.layers + depth]), False, drop)
    initial = [state and layers.reshape(state, [op.layers * op.directions, -1, op.size]) for state in states]
    return stack.run(input, initial, sequence_length, batch_first, input.dtype)
