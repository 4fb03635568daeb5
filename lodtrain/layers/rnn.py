"""basic_lstm and basic_gru: stacks of recurrent layers, on LoD input or on padded batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, TypeAlias, final

from lodtrain.backends import Activation
from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import ActName, FloatType, activation_of
from lodtrain.layers.basic import concat, dropout, mask_name
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.initializers import Constant, Xavier
from lodtrain.layers.parameters import BiasAttr, WeightAttr, given_name, named_parameter
from lodtrain.layers.probes import is_probing, probe, probe_cell
from lodtrain.ops import checks
from lodtrain.ops.dropout import WeightDropout
from lodtrain.ops.padding import PadStates, Unpad
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer, TopState
from lodtrain.options import Probability, Range, Size, TrainingOnly

CellAct: TypeAlias = ActName | Callable[[Variable], Variable] | None
Height = Annotated[int, Range(1, 1000)]  # each layer is an op, and millions of those fill the memory


@layer(config=False)
def basic_lstm(
    input: Variable,
    init_hidden: Variable | None,
    init_cell: Variable | None,
    hidden_size: Size,
    num_layers: Height = 1,
    sequence_length: Variable | None = None,
    dropout_prob: TrainingOnly[Probability] = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
    gate_activation: CellAct = None,
    activation: CellAct = None,
    forget_bias: float = 1.0,
    dtype: FloatType = "float32",
    name: str = "basic_lstm",
    join_directions: bool = False,
    recurrent_dropout: TrainingOnly[Probability] = 0.0,
    weight_dropout: TrainingOnly[Probability] = 0.0,
) -> tuple[Variable, Variable, Variable]:
    """A stack of LSTM layers. Returns every step's output, and the last hidden and cell states.

        i, j, f, o = split([x, h] @ w + b)
        c = c * sigmoid(f + forget_bias) + sigmoid(i) * tanh(j)
        h = tanh(c) * sigmoid(o)

    The input is sequences (rows, width), or a padded batch (B, T, width). With L layers and D directions,
    the output is D * hidden_size wide, and states are (L * D, B, hidden_size), forward first.

    Args:
        init_hidden: The initial hidden states. Zeros by default.
        init_cell: The initial cell states. Zeros by default.
        hidden_size: The width of each direction's state.
        num_layers: The height of the stack.
        sequence_length: The lengths in a padded batch. A padded step shows the state kept there.
        dropout_prob: Dropout after every layer, the top one too.
        bidirectional: Also read each sequence from its end.
        batch_first: False takes and gives a padded batch as (T, B, width).
        gate_activation: In place of the sigmoid.
        activation: In place of tanh.
        forget_bias: Added to the forget gate, and not stored in the bias.
        join_directions: Feed each layer both directions of the one below, as PyTorch does.
        recurrent_dropout: Dropout on h where it enters the product, with one mask a sequence.
        weight_dropout: Dropout on the rows of w that multiply h, with one mask a batch.
    """
    gate, cell = (
        activation_of(gate_activation, Activation.sigmoid),
        activation_of(activation, Activation.tanh),
    )
    op = Lstm(
        hidden_size, 1 + bidirectional, gate, cell, num_layers, recurrent_dropout, forget_bias=forget_bias
    )

    def parameters(width: int, side: int, depth: int) -> list[Variable | None]:
        unit = _Unit(name, "BasicLSTMUnit", side, depth, dtype)
        return [
            unit.weight(param_attr, width, hidden_size, 4, weight_dropout),
            unit.bias(bias_attr, 4 * hidden_size),
        ]

    stack = Stack(op, parameters, join_directions, partial(dropout, dropout_prob=dropout_prob))
    out, last_hidden, last_cell = stack.run(
        input, [init_hidden, init_cell], sequence_length, batch_first, dtype
    )
    return out, last_hidden, last_cell


@layer(config=False)
def basic_gru(
    input: Variable,
    init_hidden: Variable | None,
    hidden_size: Size,
    num_layers: Height = 1,
    sequence_length: Variable | None = None,
    dropout_prob: TrainingOnly[Probability] = 0.0,
    bidirectional: bool = False,
    batch_first: bool = True,
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
    gate_activation: CellAct = None,
    activation: CellAct = None,
    dtype: FloatType = "float32",
    name: str = "basic_gru",
    join_directions: bool = False,
    reset_after: bool = False,
    recurrent_dropout: TrainingOnly[Probability] = 0.0,
    weight_dropout: TrainingOnly[Probability] = 0.0,
) -> tuple[Variable, Variable]:
    """A stack of GRU layers. Returns every step's output, and the last hidden states.

        r, u = split(sigmoid([x, h] @ w_gate + b_gate))
        n = tanh([x, r * h] @ w_candidate + b_candidate)
        h = u * h + (1 - u) * n

    Shapes, and the arguments not listed here, are those of basic_lstm.

    Args:
        reset_after: Apply r after the product, as PyTorch and cuDNN do: r * (h @ w_candidate + b_reset).
    """
    gate, cell = (
        activation_of(gate_activation, Activation.sigmoid),
        activation_of(activation, Activation.tanh),
    )
    op = Gru(
        hidden_size, 1 + bidirectional, gate, cell, num_layers, recurrent_dropout, reset_after=reset_after
    )

    def parameters(width: int, side: int, depth: int) -> list[Variable | None]:
        unit = _Unit(name, "BasicGRUUnit", side, depth, dtype)
        return [
            unit.weight(param_attr, width, hidden_size, 2, weight_dropout, "_gate"),
            unit.weight(param_attr, width, hidden_size, 1, weight_dropout, "_candidate"),
            unit.bias(bias_attr, 2 * hidden_size, "_gate"),
            unit.bias(bias_attr, hidden_size, "_candidate"),
            unit.bias(bias_attr, hidden_size, "_reset") if reset_after else None,
        ]

    stack = Stack(op, parameters, join_directions, partial(dropout, dropout_prob=dropout_prob))
    out, hidden = stack.run(input, [init_hidden], sequence_length, batch_first, dtype)
    return out, hidden


def top_state(states: Variable, out: Variable) -> Variable:
    """A config's `encoder.last`: the top layer's last states, a row for each innermost sequence."""
    return apply(TopState(out.width // states.width), states, out)


@final
class _Unit:
    """Makes the parameters of one direction of one layer, under Fluid's names."""

    def __init__(self, name: str, kind: str, side: int, depth: int, dtype: str) -> None:
        self._program = current_program()
        self._unnamed = self._program.unique_name(f"{name}_{'reverse_' * side}layers_{depth}/{kind}")
        self._side, self._depth, self._dtype = ("fw", "bw")[side], depth, dtype

    def _name(self, attr: BiasAttr, letter: str, suffix: str) -> str:
        if prefix := given_name(attr) or self._program.scope_name:
            return f"{prefix}_{self._side}_{letter}_{self._depth}{suffix}"
        return self._program.unique_name(f"{self._unnamed}.{letter}")

    def weight(
        self, attr: WeightAttr, width: int, size: int, gates: int, drop: float, suffix: str = ""
    ) -> Variable:
        shape = (width + size, gates * size)
        weight = named_parameter(self._name(attr, "w", suffix), attr, shape, self._dtype, Xavier())
        return apply(WeightDropout(drop, mask_name(), width), weight) if drop else weight

    def bias(self, attr: BiasAttr, size: int, suffix: str = "") -> Variable | None:
        if attr is False:
            return None
        return named_parameter(self._name(attr, "b", suffix), attr, (size,), self._dtype, Constant())


@final
@dataclass(frozen=True)
class Stack:
    """Applies one layer's op again and again."""

    op: RnnLayer
    parameters: Callable[[int, int, int], list[Variable | None]]  # of (input width, direction, depth)
    join_directions: bool
    drop: Callable[[Variable], Variable]  # follows every layer

    def run(
        self,
        x: Variable,
        initial: Sequence[Variable | None],
        lengths: Variable | None,
        batch_first: bool,
        dtype: str,
    ) -> list[Variable]:
        """The output, and the last states of each kind."""
        op, name, program = self.op, f"basic_{type(self.op).__name__.lower()}", current_program()
        if checks.floats(name, x) != dtype:
            raise TypeError(f"{name}: the input is {x.dtype}, but dtype is {dtype!r}")
        padded = len(x.shape) == 3
        if not padded and (lengths or not batch_first):
            raise ValueError(
                f"{name}: sequence_length and batch_first describe a padded input, not {x.shape}"
            )
        out, unpad = x, Unpad(batch_first)
        if padded:
            out, op = apply(unpad, x, lengths), replace(op, batch=unpad.batch(x, lengths))
        checks.matrices(name, out)

        above = op.size * (op.directions if self.join_directions else 1)
        widths = [out.width] + [above] * (op.layers - 1)
        sides = [
            [self.parameters(width, side, depth) for depth, width in enumerate(widths)]
            for side in range(op.directions)
        ]
        lasts = []
        for depth in range(op.layers):
            separate = depth > 0 and not self.join_directions
            out, *rest = program.apply(
                replace(op, depth=depth, separate=separate, name=mask_name(), shows_inner=is_probing()),
                self.drop(out) if depth else out,
                program.example_keys,
                *initial,
                *(parameter for side in sides for parameter in side[depth]),
            )
            lasts.append(rest[: len(initial)])
            self._probe(depth, out, rest[len(initial) :])
        if padded:
            out = apply(PadStates(batch_first), out, x, lasts[-1][0], initial[0])
        states = [concat(kind) if op.layers > 1 else kind[0] for kind in zip(*lasts, strict=True)]
        return [self.drop(out), *states]

    def _probe(self, depth: int, out: Variable, inner: Sequence[Variable]) -> None:
        """The layers below the top one are numbered, as their parameters are."""
        suffix = f"_{depth}" if depth < self.op.layers - 1 else ""
        probe_cell(self.op.inner, inner, self.op.gate.name, suffix)
        if suffix:
            probe("hidden" + suffix, out)
