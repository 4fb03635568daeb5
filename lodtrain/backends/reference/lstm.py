"""The time loop of an LSTM layer. Rows stay in LoD order; each step picks out its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lodtrain.backends.reference.dense import Packed, Product
from lodtrain.backends.reference.roles import Out, OutRows, Rows
from lodtrain.backends.reference.rowwise import Activation, RowwiseKernels
from lodtrain.lod import Array, Level


class LstmDirection(NamedTuple):
    """One direction's arrays, for N rows in B sequences of hidden size H."""

    reverse: bool
    gates: Out  # (N, 4H) as i, j, f, o: the projected input, then the gates, then their inputs' gradient
    weight: Packed  # (H, 4H); transposed going backward
    mask: Array | None  # (B, H) recurrent dropout
    hidden: Out  # (B, H) the initial state, then the last; going backward their gradients, last to initial
    cell: Out  # (B, H) likewise
    output: Out  # (N, H); going backward, its gradient
    fed: Out  # (N, H) the masked hidden state that each row began with
    cell_before: Out  # (N, H)


class LstmPrediction(NamedTuple):
    """As LstmDirection, where no backward pass follows."""

    reverse: bool
    projected: Array  # (N, 4H); or with `places`, any number of rows
    places: Array | None  # (N,) int64: each row's place in `projected`
    weight: Packed
    hidden: Out
    cell: Out
    output: Out


class LstmKernels(RowwiseKernels):
    def lstm_predict(
        self,
        level: Level,
        directions: Sequence[LstmPrediction],
        gate: Activation,
        activation: Activation,
        forget_bias: float,
    ) -> None:
        sides = []
        for reverse, projected, places, weight, hidden, cell, output in directions:
            gates = projected.copy() if places is None else projected[places]
            fed, before = (self.empty(output.shape, output.dtype) for _ in range(2))
            sides.append(LstmDirection(reverse, gates, weight, None, hidden, cell, output, fed, before))
        self.lstm_forward(level, sides, gate, activation, forget_bias)

    def lstm_layer(
        self,
        lanes: Sequence[Sequence[Product]],
        level: Level,
        directions: Sequence[LstmDirection],
        gate: Activation,
        activation: Activation,
        forget_bias: float,
    ) -> None:
        """The loop, after the products that fill each direction's gates. Their addends are biases."""
        if any(lanes):
            self.matmul_lanes(lanes)
        self.lstm_forward(level, directions, gate, activation, forget_bias)

    @staticmethod
    def lstm_forward(
        level: Level,
        directions: Sequence[LstmDirection],
        gate: Activation,
        activation: Activation,
        forget_bias: float,
    ) -> None:
        for side in directions:
            for active, rows in level.schedule.steps(side.reverse):
                side.fed[rows] = fed = side.hidden[active] * (1 if side.mask is None else side.mask[active])
                side.cell_before[rows] = side.cell[active]
                i, j, f, o = np.hsplit(side.gates[rows] + fed @ side.weight, 4)
                i, j, f, o = gate.at(i), activation.at(j), gate.at(f + forget_bias), gate.at(o)
                side.gates[rows] = np.hstack([i, j, f, o])
                side.cell[active] = cell = side.cell[active] * f + i * j
                side.hidden[active] = side.output[rows] = activation.at(cell) * o

    @staticmethod
    def lstm_backward(
        level: Level, directions: Sequence[LstmDirection], gate: Activation, activation: Activation
    ) -> None:
        for side in directions:
            for active, rows in reversed(level.schedule.steps(side.reverse)):
                i, j, f, o = np.hsplit(side.gates[rows], 4)
                before = side.cell_before[rows]
                shown = activation.at(before * f + i * j)
                d_hidden = side.hidden[active] + side.output[rows]
                d_cell = side.cell[active] + d_hidden * o * activation.slope(shown)
                side.gates[rows] = d_gates = np.hstack(
                    [
                        d_cell * j * gate.slope(i),
                        d_cell * i * activation.slope(j),
                        d_cell * before * gate.slope(f),
                        d_hidden * shown * gate.slope(o),
                    ]
                )
                side.cell[active] = d_cell * f
                side.hidden[active] = d_gates @ side.weight * (1 if side.mask is None else side.mask[active])

    def lstm_step(
        self, inputs: Rows, before: Rows, forget_bias: float, gates: OutRows, cell: OutRows, hidden: OutRows
    ) -> None:
        """One step from the gates' inputs, which come as i, f, o, j. `gates` receives them activated."""
        size = before.shape[1]
        gates[...] = inputs
        i, f, o, j = _quarters(gates)
        f += forget_bias
        self.activate(Activation.sigmoid, gates[:, : 3 * size], gates[:, : 3 * size])
        self.activate(Activation.tanh, j, j)
        cell[...] = before * f + i * j
        self.activate(Activation.tanh, cell, hidden)
        hidden *= o

    def lstm_step_backward(
        self, gates: Rows, before: Rows, d_hidden: Rows, d_cell: Rows, d_inputs: OutRows, d_before: OutRows
    ) -> None:
        i, f, o, j = _quarters(gates)
        shown = before * f + i * j
        self.activate(Activation.tanh, shown, shown)
        d = d_cell + d_hidden * o * (1 - shown * shown)
        d_i, d_f, d_o, d_j = _quarters(d_inputs)
        d_i[...] = d * j * i * (1 - i)
        d_f[...] = d * before * f * (1 - f)
        d_o[...] = d_hidden * shown * o * (1 - o)
        d_j[...] = d * i * (1 - j * j)
        d_before[...] = d * f


def _quarters(gates: Array) -> list[Array]:
    size = gates.shape[1] // 4
    return [gates[:, gate * size : (gate + 1) * size] for gate in range(4)]
