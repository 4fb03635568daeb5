"""Fluid's dynamic_lstm, dynamic_lstmp and dynamic_gru, as steps of `recurrent`.

Their input is already projected to the gates, and their parameters keep Fluid's shapes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import ActName, activated, clipped
from lodtrain.layers.basic import concat, split
from lodtrain.layers.control import recurrent
from lodtrain.layers.declare import apply
from lodtrain.layers.probes import probe_cell
from lodtrain.ops import checks
from lodtrain.ops.linear import Linear
from lodtrain.ops.rnn import Gru, Lstm
from lodtrain.ops.shape import Unpack


def _pieces(layer: str, parameter: Variable, *shapes: tuple[int, ...]) -> tuple[Variable, ...]:
    return current_program().apply(Unpack(shapes, layer), parameter)


def _product(state: Variable, weight: Variable, addend: Variable | None = None) -> Variable:
    return apply(Linear(), weight, None, addend, state)


def _check_input(layer: str, x: Variable, width: int) -> None:
    checks.matrices(layer, x)
    if x.width != width:
        raise ValueError(
            f"{layer}: the input is {x.width} wide, not {width}. Put an fc of size {width} before it"
        )


class DynamicLstm(NamedTuple):
    """With the bias's last three sevenths as peepholes, if it has them:

    j, i, f, o = split(x + h @ w + b)
    c = c * gate(f + c * p_f) + gate(i + c * p_i) * candidate(j)
    h = cell(c) * gate(o + c * p_o), and with a second weight h = projected(h @ that)
    """

    gate: ActName
    cell: ActName
    candidate: ActName
    reverse: bool
    projected: ActName = "identity"
    cell_clip: float | None = None
    proj_clip: float | None = None

    def with_projection(self, act: ActName, cell_clip: float | None, proj_clip: float | None) -> DynamicLstm:
        """Fluid applies the cell's activation in place of any `act` but the identity."""
        projected = act if act == "identity" else self.cell
        return self._replace(projected=projected, cell_clip=cell_clip, proj_clip=proj_clip)

    def run(
        self, x: Variable, weights: Sequence[Variable], bias: Variable, starts: Sequence[Variable | None]
    ) -> tuple[Variable, Variable, list[Variable]]:
        """h and c at every row, and their last values."""
        kind, (recalled, width) = "lstmp" if len(weights) == 2 else "lstm", weights[0].shape
        _check_input(f"dynamic_{kind}", x, width)
        size = width // 4
        weight, *projection = (_pieces(kind, own, own.shape)[0] for own in weights)
        bias, *peepholes = _pieces(kind, bias, (width,), *[(size,)] * (bias.width // size - 4))

        def gate(place: int, value: Variable, cell: Variable) -> Variable:
            return activated(value + cell * peepholes[place] if peepholes else value, self.gate)

        def step(row: Variable, h: Variable, c: Variable) -> tuple[Variable, list[Variable]]:
            j, i, f, o = split(_product(h, weight, row), 4)
            i, f, j = gate(0, i, c), gate(1, f, c), activated(j, self.candidate)
            c = _bounded(c * f + i * j, self.cell_clip)
            o = gate(2, o, c)
            h = activated(c, self.cell) * o
            probe_cell(Lstm.inner, (i, j, f, o), self.gate)  # the cell is an output already
            if projection:
                h = _bounded(activated(_product(h, projection[0]), self.projected), self.proj_clip)
            return concat([h, c], 1), [h, c]

        both, lasts = recurrent(x + bias, step, [starts[0] or recalled, starts[1] or size], (), self.reverse)
        hidden, cell = split(both, [recalled, size])
        return hidden, cell, lasts


def _bounded(x: Variable, limit: float | None) -> Variable:
    return clipped(x, -limit, limit) if limit else x


class DynamicGru(NamedTuple):
    """The weight (H, 3H) is w_gates (H, 2H), followed in memory by w_candidate (H, H).

    u, r = split(gate(x[:2H] + h @ w_gates + b[:2H]))
    n = candidate(x[2H:] + (r * h) @ w_candidate + b[2H:])
    h = (1 - u) * h + u * n, and in origin_mode u * h + (1 - u) * n
    """

    gate: ActName
    candidate: ActName
    origin_mode: bool
    reverse: bool = False

    def step(
        self, x: Variable, h: Variable, weight: Variable, bias: Variable | None
    ) -> tuple[Variable, Variable, Variable]:
        """The next h, r * h, and [u, r, n]."""
        size = weight.shape[0]
        _check_input("dynamic_gru or gru_unit", x, 3 * size)
        w_gates, w_candidate = _pieces("gru", weight, (size, 2 * size), (size, size))
        if bias:
            x += _pieces("gru", bias, (3 * size,))[0]
        x_gates, x_candidate = split(x, [2 * size, size])
        gates = activated(_product(h, w_gates, x_gates), self.gate)
        update, reset = split(gates, 2)
        kept = reset * h
        new = activated(_product(kept, w_candidate, x_candidate), self.candidate)
        probe_cell(Gru.inner, (reset, update, new), self.gate)
        start, end = (new, h) if self.origin_mode else (h, new)
        return start + update * (end - start), kept, concat([gates, new], 1)

    def run(
        self, x: Variable, weight: Variable, bias: Variable | None, start: Variable | None
    ) -> tuple[Variable, list[Variable]]:
        """h at every row, and its last value."""

        def step(row: Variable, h: Variable) -> tuple[Variable, list[Variable]]:
            h = self.step(row, h, weight, bias)[0]
            return h, [h]

        return recurrent(x, step, [start or weight.shape[0]], (), self.reverse)
