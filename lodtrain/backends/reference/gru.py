"""The time loop of a GRU layer. Rows stay in LoD order; each step picks out its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lodtrain.backends.reference.dense import DenseKernels, Packed, Product
from lodtrain.backends.reference.roles import Out
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.lod import Array, Level


class GruDirection(NamedTuple):
    """One direction's arrays, for N rows in B sequences of hidden size H."""

    reverse: bool
    gates: Out  # (N, 3H) as r, u, n: the projected input, then the gates, then their inputs' gradient
    gate_weight: Packed  # (H, 2H); transposed going backward
    candidate_weight: Packed  # (H, H); likewise
    mask: Array | None  # (B, H) recurrent dropout
    hidden: Out  # (B, H) the initial state, then the last; going backward their gradients, last to initial
    output: Out  # (N, H); going backward, its gradient
    before: Out  # (N, H) the hidden state that each row began with
    fed: Out  # (N, H) that state masked; without a mask, the same array
    # (N, H) r * fed. With reset_after it comes filled with a bias, gains fed @ candidate_weight,
    # and going backward becomes the gradient of that sum.
    reset: Out


class GruKernels(DenseKernels):
    def gru_layer(
        self,
        lanes: Sequence[Sequence[Product]],
        level: Level,
        directions: Sequence[GruDirection],
        gate: Activation,
        activation: Activation,
        reset_after: bool,
    ) -> None:
        """As `lstm_layer`. A lane has a product for the two gates, and then one for the candidate."""
        if any(lanes):
            self.matmul_lanes(lanes)
        self.gru_forward(level, directions, gate, activation, reset_after)

    @staticmethod
    def gru_forward(
        level: Level,
        directions: Sequence[GruDirection],
        gate: Activation,
        activation: Activation,
        reset_after: bool,
    ) -> None:
        for side in directions:
            size = side.hidden.shape[1]
            for active, rows in level.schedule.steps(side.reverse):
                side.before[rows] = before = side.hidden[active]
                side.fed[rows] = fed = before * (1 if side.mask is None else side.mask[active])
                r, u = np.hsplit(gate.at(side.gates[rows, : 2 * size] + fed @ side.gate_weight), 2)
                if reset_after:
                    side.reset[rows] += fed @ side.candidate_weight
                    recalled = r * side.reset[rows]
                else:
                    side.reset[rows] = r * fed
                    recalled = side.reset[rows] @ side.candidate_weight
                n = activation.at(side.gates[rows, 2 * size :] + recalled)
                side.gates[rows] = np.hstack([r, u, n])
                side.hidden[active] = side.output[rows] = u * before + (1 - u) * n

    @staticmethod
    def gru_backward(
        level: Level,
        directions: Sequence[GruDirection],
        gate: Activation,
        activation: Activation,
        reset_after: bool,
    ) -> None:
        for side in directions:
            for active, rows in reversed(level.schedule.steps(side.reverse)):
                r, u, n = np.hsplit(side.gates[rows], 3)
                d_hidden = side.hidden[active] + side.output[rows]
                d_n = d_hidden * (1 - u) * activation.slope(n)
                d_u = d_hidden * (side.before[rows] - n) * gate.slope(u)
                if reset_after:
                    d_r = d_n * side.reset[rows] * gate.slope(r)
                    side.reset[rows] = d_n * r
                    d_fed = side.reset[rows] @ side.candidate_weight
                else:
                    d_reset = d_n @ side.candidate_weight
                    d_r = d_reset * side.fed[rows] * gate.slope(r)
                    d_fed = d_reset * r
                d_fed += np.hstack([d_r, d_u]) @ side.gate_weight
                side.gates[rows] = np.hstack([d_r, d_u, d_n])
                side.hidden[active] = d_hidden * u + d_fed * (1 if side.mask is None else side.mask[active])
