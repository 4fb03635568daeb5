"""Looking up rows by id."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, SparseRows, Spec, Variable
from lodtrain.lod import Array, LoDTensor
from lodtrain.ops import checks
from lodtrain.ops.lookup import Lookup


class Embedding(Op):
    """table[ids]. A last axis of size 1 in the ids is dropped."""

    reach = "row"
    lowers = True

    def infer(self, table: Variable, ids: Variable) -> list[Spec]:
        checks.ids("embedding", ids)
        return [Spec((*_leading(ids.shape), table.width), checks.floats("embedding", table), ids.lod_level)]

    def forward(self, context: Context, table: LoDTensor, ids: LoDTensor) -> Result:
        flat = ids.rows.reshape(-1).astype(np.int64, copy=False)
        rows = context.backend.gather(table.rows, flat)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[SparseRows]:
            return [SparseRows(table.shape, flat, d_out.reshape(rows.shape))]

        shaped = rows.reshape(*_leading(ids.shape), table.shape[1])
        return [Lookup(shaped, ids.levels, table, flat)], backward


def _leading(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
