"""The time loop of an LSTM layer. Rows stay in LoD order; each step picks out its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lodtrain.backends.reference.dense import Packed
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.lod import Array, Level


class LstmDirection(NamedTuple):
    """One direction's arrays, for N rows in B sequences of hidden size H."""

    reverse: bool
    gates: Array  # (N, 4H) as i, j, f, o: the projected input, then the gates, then their inputs' gradient
    weight: Packed  # (H, 4H); transposed going backward
    mask: Array | None  # (B, H) recurrent dropout
    hidden: Array  # (B, H) the initial state, then the last; going backward their gradients, last to initial
    cell: Array  # (B, H) likewise
    output: Array  # (N, H); going backward, its gradient
    fed: Array  # (N, H) the masked hidden state that each row began with
    cell_before: Array  # (N, H)


class LstmKernels:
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
