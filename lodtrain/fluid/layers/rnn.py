"""Fluid's own cells: over whole sequences, and as single steps."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, get_args

from numpy.typing import DTypeLike

from lodtrain import layers
from lodtrain.fluid.framework import Value, Variable
from lodtrain.fluid.layers.nn import fc
from lodtrain.fluid.layers.tensor import concat, reshaped, without_lod
from lodtrain.fluid.operators import operator, stopped
from lodtrain.fluid.param_attr import Attr, LayerHelper, as_attr
from lodtrain.fluid.refusal import ignored_by_fluid
from lodtrain.layers.arithmetic import ActName
from lodtrain.layers.dynamic import DynamicGru, DynamicLstm


def _check_activations(layer: str, **given: str) -> None:
    for name, value in given.items():
        if value not in get_args(ActName):
            raise ValueError(f"{layer}: {name} must be one of {', '.join(get_args(ActName))}, got {value!r}")


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: ActName = "sigmoid",
    cell_activation: ActName = "tanh",
    candidate_activation: ActName = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
) -> Any:
    """The hidden and cell states at every row. `size` is the input's width, four times theirs."""
    cell = DynamicLstm(gate_activation, cell_activation, candidate_activation, bool(is_reverse))
    helper, width = LayerHelper("lstm", dtype, name), size // 4
    weight = helper.weight(param_attr, (width, 4 * width))
    bias = helper.bias(as_attr(bias_attr), (1, width * (7 if use_peepholes else 4)))
    return _lstm(cell, input, [weight], bias, h_0, c_0)


def dynamic_lstmp(
    input: Variable,
    size: int,
    proj_size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: ActName = "sigmoid",
    cell_activation: ActName = "tanh",
    candidate_activation: ActName = "tanh",
    proj_activation: ActName = "tanh",
    dtype: DTypeLike = "float32",
    name: str | None = None,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    cell_clip: float | None = None,
    proj_clip: float | None = None,
) -> Any:
    """The projected hidden state and the cell state at every row."""
    if proj_activation not in ("identity", cell_activation):
        warnings.warn("dynamic_lstmp: as in Fluid, cell_activation replaces proj_activation", stacklevel=2)
    cell = DynamicLstm(gate_activation, cell_activation, candidate_activation, bool(is_reverse))
    helper, width = LayerHelper("lstmp", dtype, name), size // 4
    weights = [helper.weight(param_attr, shape) for shape in ((proj_size, 4 * width), (width, proj_size))]
    bias = helper.bias(as_attr(bias_attr), (1, width * (7 if use_peepholes else 4)))
    return _lstm(cell.with_projection(proj_activation, cell_clip, proj_clip), input, weights, bias, h_0, c_0)


@operator
def _lstm(
    cell: DynamicLstm,
    input: Value,
    weights: Sequence[Value],
    bias: Value,
    h_0: Value | None,
    c_0: Value | None,
) -> tuple[Value, Value]:
    _check_activations(
        "dynamic_lstm",
        gate_activation=cell.gate,
        cell_activation=cell.cell,
        candidate_activation=cell.candidate,
    )
    hidden, cells, _ = cell.run(input, weights, bias, [start and without_lod(start) for start in (h_0, c_0)])
    return hidden, stopped(cells)  # Fluid drops any gradient that arrives at the cells


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    is_reverse: bool = False,
    gate_activation: ActName = "sigmoid",
    candidate_activation: ActName = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Any:
    """The hidden state at every row. The input is three times `size` wide."""
    _check_activations(
        "dynamic_gru", gate_activation=gate_activation, candidate_activation=candidate_activation
    )
    cell = DynamicGru(gate_activation, candidate_activation, bool(origin_mode), bool(is_reverse))
    helper = LayerHelper("gru", input.dtype)
    return _gru(
        cell, input, helper.weight(param_attr, (size, 3 * size)), helper.bias(bias_attr, (1, 3 * size)), h_0
    )


@operator
def _gru(cell: DynamicGru, input: Value, weight: Value, bias: Value | None, h_0: Value | None) -> Value:
    if not (h_0 and h_0.stop_gradient):
        return cell.run(input, weight, bias, h_0 and without_lod(h_0))[0]
    # When h_0 needs no gradient, Fluid also skips those of the first step's weight and reset gate.
    frozen = stopped(weight)

    def step(row: Value, cut_row: Value, h: Value, is_later: Value) -> tuple[Value, list[Value]]:
        first, later = cell.step(cut_row, h, frozen, None)[0], cell.step(row, h, weight, None)[0]
        h = first + is_later * (later - first)
        return h, [h, is_later * 0 + 1]

    rows = input + reshaped(bias, [-1]) if bias else input
    update, reset, new = layers.split(rows, 3)
    cut = layers.concat([update, stopped(reset), new], 1)
    return layers.recurrent([rows, cut], step, [without_lod(h_0), 1], (), cell.reverse)[0]


def gru_unit(
    input: Variable,
    hidden: Variable,
    size: int,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    activation: ActName = "tanh",
    gate_activation: ActName = "sigmoid",
    origin_mode: bool = False,
) -> Any:
    """One step of dynamic_gru: the next state, the reset one, and the gates. `size` is the input's width."""
    ignored_by_fluid(
        "gru_unit", activation=activation != "tanh", gate_activation=gate_activation != "sigmoid"
    )
    helper, width = LayerHelper("gru_unit", input.dtype), size // 3
    weight, bias = helper.weight(param_attr, (width, 3 * width)), helper.bias(bias_attr, (1, 3 * width))
    return gru_step(input, hidden, weight, bias, bool(origin_mode))


@operator
def gru_step(
    input: Value, hidden: Value, weight: Value, bias: Value | None, origin_mode: bool = False
) -> tuple[Value, Value, Value]:
    cell = DynamicGru("sigmoid", "tanh", origin_mode)
    hidden, reset, gates = cell.step(without_lod(input), without_lod(hidden), weight, bias)
    return hidden, stopped(reset), stopped(gates)


def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    name: str | None = None,
) -> Any:
    """One LSTM step, with its projection: the next hidden and cell states."""
    for key, x in {"x_t": x_t, "hidden_t_prev": hidden_t_prev, "cell_t_prev": cell_t_prev}.items():
        if not isinstance(x, Variable) or not x.dtype.startswith("float"):
            raise TypeError(f"lstm_unit: {key} must be a Variable of float32 or float64")
        if len(x.shape) != 2:
            raise ValueError(f"lstm_unit: {key} must have the shape (rows, width), not {x.shape}")
    if hidden_t_prev.shape[1] != cell_t_prev.shape[1]:
        raise ValueError(
            f"lstm_unit: hidden_t_prev is {hidden_t_prev.shape}, and cell_t_prev {cell_t_prev.shape}"
        )
    gates = fc(concat([x_t, hidden_t_prev], 1), 4 * cell_t_prev.shape[1], 1, param_attr, bias_attr)
    return lstm_step(gates, cell_t_prev, forget_bias, name)


@operator
def lstm_step(
    gates: Value, cell: Value, forget_bias: float = 0.0, name: str | None = None
) -> tuple[Value, Value]:
    return layers.lstm_step(gates, cell, forget_bias)
