"""Single steps of the usual cells, to be used inside `recurrent`."""

from __future__ import annotations

from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import elementwise_add, elementwise_mul, scale, sigmoid, tanh
from lodtrain.layers.basic import projection, split
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.parameters import BiasAttr, WeightAttr, part_of
from lodtrain.layers.probes import is_probing, probe_cell
from lodtrain.ops import checks
from lodtrain.ops.lstm_step import LstmStep
from lodtrain.ops.rnn import Gru, Lstm
from lodtrain.ops.shape import Identity


@layer(outputs=("hidden", "cell"))
def lstm_step(gates: Variable, cell_t_prev: Variable, forget_bias: float = 0.0) -> tuple[Variable, Variable]:
    """The new hidden and cell states, from gates that are already projected.

        i, f, o, j = split(gates)
        c = cell_t_prev * sigmoid(f + forget_bias) + sigmoid(i) * tanh(j)
        h = tanh(c) * sigmoid(o)

    Args:
        cell_t_prev: The previous cell state, a quarter as wide as the gates.
        forget_bias: Added to the forget gate.
    """
    hidden, cell = current_program().apply(LstmStep(float(forget_bias)), gates, cell_t_prev)
    if is_probing():
        i, f, o, j = split(gates, 4)
        probe_cell(Lstm.inner, (sigmoid(i), tanh(j), sigmoid(f + forget_bias), sigmoid(o), cell))
    return hidden, cell


@layer(config=False)
def lstm_unit(
    x_t: Variable,
    hidden_t_prev: Variable,
    cell_t_prev: Variable,
    forget_bias: float = 0.0,
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
    name: str | None = None,
) -> tuple[Variable, Variable]:
    """One LSTM step: lstm_step([x_t, hidden_t_prev] @ w + b, cell_t_prev). Returns hidden and cell.

    Args:
        hidden_t_prev: The previous hidden state.
        cell_t_prev: The previous cell state.
        forget_bias: Added to the forget gate.
        name: Names the parameters, in place of fc_0.
    """
    checks.matrices("lstm_unit", x_t, hidden_t_prev, cell_t_prev)
    checks.shared_rows("lstm_unit", x_t, hidden_t_prev, cell_t_prev)
    size = cell_t_prev.width
    if hidden_t_prev.width != size:
        raise ValueError(f"lstm_unit: hidden_t_prev is {hidden_t_prev.width} wide, and cell_t_prev {size}")
    gates = projection([x_t, hidden_t_prev], (None, None), 4 * size, param_attr, bias_attr, name)
    return lstm_step(gates, cell_t_prev, forget_bias)


@layer(config=False)
def gru_unit(
    x_t: Variable, hidden_t_prev: Variable, param_attr: WeightAttr = None, bias_attr: BiasAttr = None
) -> Variable:
    """One step of basic_gru's cell. Returns the new hidden state.

    Args:
        hidden_t_prev: The previous hidden state.
    """
    checks.matrices("gru_unit", x_t, hidden_t_prev)

    def project(part: str, state: Variable, multiple: int) -> Variable:
        attrs = part_of(param_attr, part), bias_attr and part_of(bias_attr, part)
        with current_program().part_scope(part):
            return projection([x_t, state], (None, None), multiple * state.width, *attrs)

    reset, update = split(sigmoid(project("gate", hidden_t_prev, 2)), 2)
    candidate = tanh(project("candidate", elementwise_mul(reset, hidden_t_prev), 1))
    probe_cell(Gru.inner, (reset, update, candidate))
    return elementwise_add(
        elementwise_mul(update, hidden_t_prev), elementwise_mul(scale(update, -1, 1), candidate)
    )


@layer()
def rnn_memory_helper(x: Variable) -> Variable:
    """x itself, LoD included. It carries each memory of a `recurrent` layer to the next step."""
    return apply(Identity(), x)
