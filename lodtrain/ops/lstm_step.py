"""One LSTM step, from gates that are already projected."""

from __future__ import annotations

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class LstmStep(Op):
    """Fluid's lstm_unit op. Its gates come as i, f, o, j, unlike basic_lstm's."""

    forget_bias: float = 0.0
    reach = "row"
    lowers = True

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
        backend, shape, dtype = context.backend, before.shape, before.rows.dtype
        levels = checks.shared_levels("lstm_step", gates, before)
        activated, cell, hidden = (backend.empty(own, dtype) for own in (gates.shape, shape, shape))
        backend.lstm_step(gates.rows, before.rows, self.forget_bias, activated, cell, hidden)

        def backward(needs: tuple[bool, ...], *d_states: Array | None) -> list[Array]:
            d_hidden, d_cell = (backend.zeros(shape, dtype) if given is None else given for given in d_states)
            d_gates, d_before = backend.empty(activated.shape, dtype), backend.empty(shape, dtype)
            backend.lstm_step_backward(activated, before.rows, d_hidden, d_cell, d_gates, d_before)
            return [d_gates, d_before]

        return [tensor(hidden, levels), tensor(cell, levels)], backward
