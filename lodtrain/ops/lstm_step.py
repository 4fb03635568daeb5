"""One LSTM step, from gates that are already projected."""

from __future__ import annotations

from lodtrain.backends import Activation
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class LstmStep(Op):
    """Fluid's lstm_unit op. Its gates come as i, f, o, j, unlike basic_lstm's."""

    forget_bias: float = 0.0
    reach = "row"

    def infer(self, gates: Variable, before: Variable) -> list[Spec]:
        dtype = checks.matrices("lstm_step", gates, before)
        if gates.width != 4 * before.width:
            raise ValueError(
                f"lstm_step: a cell of width {before.width} needs gates of width {4 * before.width}, "
                f"got {gates.width}"
            )
        rows, depth = checks.shared_rows("lstm_step", gates, before)
        return [Spec((rows, before.width), dtype, depth)] * 2

    def forward(self, context: Context, gates: LoDTensor, before: LoDTensor) -> Result:
        backend, size = context.backend, before.shape[1]
        levels = checks.shared_levels("lstm_step", gates, before)

        def activated(activation: Activation, x: Array) -> Array:
            return backend.compute(backend.activate, x.shape, x, activation, x)

        i, f, o, j = (gates.rows[:, gate * size : (gate + 1) * size] for gate in range(4))
        i, f, o = (activated(Activation.sigmoid, gate) for gate in (i, f + self.forget_bias, o))
        j = activated(Activation.tanh, j)
        cell = before.rows * f + i * j
        shown = activated(Activation.tanh, cell)

        def backward(needs: tuple[bool, ...], d_hidden: Array | None, d_cell: Array | None) -> list[Array]:
            d_shown = 0 * o if d_hidden is None else d_hidden * o
            d = d_shown * (1 - shown * shown) + (0 if d_cell is None else d_cell)
            d_gates = [
                d * j * i * (1 - i),
                d * before.rows * f * (1 - f),
                d_shown * shown * (1 - o),
                d * i * (1 - j * j),
            ]
            return [backend.xp.concatenate(d_gates, axis=1), d * f]

        return [tensor(shown * o, levels), tensor(cell, levels)], backward
