"""Dropout. A mask follows from the seed, step, layer, example, position and column, and from nothing else."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Levels, LoDTensor, flatten, tensor
from lodtrain.ops import checks
from lodtrain.ops.elementwise import as_matrix


def row_keys(
    context: Context, count: int, levels: Levels, examples: LoDTensor | None, per_sequence: bool = False
) -> Array:
    """An int64 for each of `count` rows: its example's key, mixed with its position in the example.

    With `per_sequence`, the rows of an innermost sequence have one key.
    """
    backend = context.backend
    if per_sequence and levels:
        own = row_keys(context, levels[-1].count, levels[:-1], examples)
        return backend.compute(backend.row_keys, (count,), own, own, levels[-1], False)
    spread = flatten(levels) if levels else None
    expected = spread.count if spread else count
    keys: Array = examples.rows.reshape(-1) if examples else backend.tabulate(np.arange, expected)
    if keys.shape[0] != expected:
        raise ValueError(f"dropout: the input holds {expected} examples, and the batch {keys.shape[0]}")
    keys = keys.astype(np.int64, copy=False)
    return backend.compute(backend.row_keys, (count,), keys, keys, spread, True) if spread else keys


def drop(context: Context, x: Array, keys: Array, name: str, probability: float) -> Array:
    """Apply a layer's mask. It is cheap to draw again, so backward does that rather than keep it."""
    backend, rows = context.backend, as_matrix(x)
    salt = context.salt(name)
    return backend.compute(backend.dropout, rows.shape, rows, rows, keys, salt, probability).reshape(x.shape)


class Dropout(Op):
    """Zero entries in training, and divide the survivors by 1 - probability."""

    probability: float
    name: str
    per_sequence: bool = False
    reach = "row"  # in a step, where every row has its own key
    lowers = True

    def infer(self, x: Variable, examples: Variable | None) -> list[Spec]:
        checks.floats("dropout", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor, examples: LoDTensor | None) -> Result:
        if not context.training:
            return [x], lambda needs, d_out: [d_out]
        keys = row_keys(context, x.shape[0], x.levels, examples, self.per_sequence)
        out = drop(context, x.rows, keys, self.name, self.probability)
        return [tensor(out, x.levels)], lambda needs, d_out: [
            drop(context, d_out, keys, self.name, self.probability)
        ]


class WeightDropout(Op):
    """Dropout on a weight's rows from `start` on: one mask for the whole batch."""

    probability: float
    name: str
    start: int
    lowers = True

    def infer(self, weight: Variable) -> list[Spec]:
        return [weight.spec]

    def forward(self, context: Context, weight: LoDTensor) -> Result:
        if not context.training:
            return [weight], lambda needs, d_out: [d_out]
        backend, start = context.backend, self.start
        keys = row_keys(context, weight.shape[0] - start, (), None)

        def masked(matrix: Array) -> Array:
            out = backend.empty(matrix.shape, matrix.dtype)
            out[:start] = matrix[:start]
            backend.dropout(matrix[start:], keys, context.salt(self.name), self.probability, out[start:])
            return out

        return [tensor(masked(weight.rows))], lambda needs, d_out: [masked(d_out)]


class WordDropout(Op):
    """Replace ids by 0, the unknown token, in training."""

    probability: float
    name: str
    reach = "row"
    lowers = True

    def infer(self, ids: Variable, examples: Variable | None) -> list[Spec]:
        checks.ids("word_dropout", ids)
        return [ids.spec]

    def forward(self, context: Context, ids: LoDTensor, examples: LoDTensor | None) -> Result:
        if not context.training:
            return [ids], None
        backend, rows = context.backend, as_matrix(ids.rows).astype(np.int64, copy=False)
        keys = row_keys(context, ids.shape[0], ids.levels, examples)
        kept = backend.compute(
            backend.drop_ids, rows.shape, rows, rows, keys, context.salt(self.name), self.probability
        )
        return [tensor(kept.reshape(ids.shape).astype(ids.rows.dtype, copy=False), ids.levels)], None
