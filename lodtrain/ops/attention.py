"""Additive attention with a query, in one op."""

from __future__ import annotations

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class Attend(Op):
    """For each innermost sequence, the sum of its values under softmax(tanh(keys + query) @ score)."""

    attended = (0, 1)
    lowers = True

    def infer(self, keys: Variable, values: Variable, query: Variable, score: Variable) -> list[Spec]:
        return [Spec((-1, values.width), values.dtype, checks.one_level_up(values))]

    def forward(
        self, context: Context, keys: LoDTensor, values: LoDTensor, query: LoDTensor, score: LoDTensor
    ) -> Result:
        backend, dtype, count = context.backend, keys.rows.dtype, query.shape[0]
        level, levels = checks.innermost("attention", keys), checks.shared_levels("attention", keys, values)
        if (
            not context.looping and count != level.count
        ):  # a loop has checked, and shows a step only some rows
            raise ValueError(f"attention: expected a query for each of {level.count} sequences, got {count}")
        log_sums, out = backend.empty((count,), dtype), backend.empty((count, values.shape[1]), dtype)
        arguments = level, keys.rows, values.rows, query.rows, score.rows.reshape(-1), log_sums, out
        backend.attend(*arguments)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_keys, d_values = backend.zeros(keys.shape, dtype), backend.zeros(values.shape, dtype)
            scratch, d_query, d_scores = (backend.empty(query.shape, dtype) for _ in range(3))
            backend.attend_backward(*arguments, d_out, scratch, d_keys, d_values, d_query, d_scores)
            return [d_keys, d_values, d_query, backend.total(d_scores).reshape(score.shape)]

        return [tensor(out, levels[:-1])], backward
