"""Dropout. A mask follows from the seed, step, layer, example, position and column, and from nothing else."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Levels, LoDTensor, flatten, tensor
from lodtrain.ops import checks
from lodtrain.ops.elementwise import as_matrix

_ODD = 0x2545F4914F6CDD1D  # spreads keys apart, so that adding positions does not make them collide


def row_keys(context: Context, count: int, levels: Levels, examples: LoDTensor | None) -> Array:
    """An int64 for each of `count` rows: its example's key, mixed with its position in the example."""
    backend = context.backend
    spread = flatten(levels) if levels else None
    expected = spread.count if spread else count
    keys: Array = examples.rows.reshape(-1) if examples else backend.xp.arange(expected, dtype=np.int64)
    if len(keys) != expected:
        raise ValueError(f"dropout: the input holds {expected} examples, and the batch {len(keys)}")
    if spread:
        keys = (keys * _ODD)[backend.to_device(spread.owners)] + backend.to_device(spread.positions)
    return keys


def drop(context: Context, x: Array, keys: Array, name: str, probability: float) -> Array:
    """Apply a layer's mask. It is cheap to draw again, so backward does that rather than keep it."""
    backend, rows = context.backend, as_matrix(x)
    salt = context.salt(name)
    return backend.compute(backend.dropout, rows.shape, rows, rows, keys, salt, probability).reshape(x.shape)


class Dropout(Op):
    """Zero entries in training, and divide the survivors by 1 - probability."""

    probability: float
    name: str
    reach = "row"  # in a step, where every row has its own key

    def infer(self, x: Variable, examples: Variable | None) -> list[Spec]:
        checks.floats("dropout", x)
        return [x.spec]

    def forward(self, context: Context, x: LoDTensor, examples: LoDTensor | None) -> Result:
        if not context.training:
            return [x], lambda needs, d_out: [d_out]
        keys = row_keys(context, len(x.rows), x.levels, examples)
        out = drop(context, x.rows, keys, self.name, self.probability)
        return [tensor(out, x.levels)], lambda needs, d_out: [
            drop(context, d_out, keys, self.name, self.probability)
        ]


class WeightDropout(Op):
    """Dropout on a weight's rows from `start` on: one mask for the whole batch."""

    probability: float
    name: str
    start: int

    def infer(self, weight: Variable) -> list[Spec]:
        return [weight.spec]

    def forward(self, context: Context, weight: LoDTensor) -> Result:
        if not context.training:
            return [weight], lambda needs, d_out: [d_out]
        backend, start = context.backend, self.start
        keys = row_keys(context, len(weight.rows) - start, (), None)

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

    def infer(self, ids: Variable, examples: Variable | None) -> list[Spec]:
        checks.ids("word_dropout", ids)
        return [ids.spec]

    def forward(self, context: Context, ids: LoDTensor, examples: LoDTensor | None) -> Result:
        if not context.training:
            return [ids], None
        keys = row_keys(context, len(ids.rows), ids.levels, examples)
        kept = drop(
            context, context.backend.xp.ones(ids.shape, np.float32), keys, self.name, self.probability
        )
        return [tensor(ids.rows * (kept != 0), ids.levels)], None
