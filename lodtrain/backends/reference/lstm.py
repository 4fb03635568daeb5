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


def lstm_forward(
    level: Level,
    directions: Sequence[LstmDirection],
    gate: Activation,
    activation: Activation,
    forget_bias: float,
) -> None:
    for it in directions:
        for active, rows in level.schedule.steps(it.reverse):
            it.fed[rows] = fed = it.hidden[active] * (1 if it.mask is None else it.mask[active])
            it.cell_before[rows] = it.cell[active]
            i, j, f, o = np.hsplit(it.gates[rows] + fed @ it.weight, 4)
            i, j, f, o = gate.at(i), activation.at(j), gate.at(f + forget_bias), gate.at(o)
            it.gates[rows] = np.hstack([i, j, f, o])
            it.cell[active] = cell = it.cell[active] * f + i * j
            it.hidden[active] = it.output[rows] = activation.at(cell) * o


def lstm_backward(
    level: Level, directions: Sequence[LstmDirection], gate: Activation, activation: Activation
) -> None:
    for it in directions:
        for active, rows in reversed(level.schedule.steps(it.reverse)):
            i, j, f, o = np.hsplit(it.gates[rows], 4)
            before = it.cell_before[rows]
            shown = activation.at(before * f + i * j)
            d_hidden = it.hidden[active] + it.output[rows]
            d_cell = it.cell[active] + d_hidden * o * activation.slope(shown)
            it.gates[rows] = d_gates = np.hstack(
                [
                    d_cell * j * gate.slope(i),
                    d_cell * i * activation.slope(j),
                    d_cell * before * gate.slope(f),
                    d_hidden * shown * gate.slope(o),
                ]
            )
            it.cell[active] = d_cell * f
            it.hidden[active] = d_gates @ it.weight * (1 if it.mask is None else it.mask[active])
