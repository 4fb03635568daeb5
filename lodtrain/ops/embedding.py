"""Looking up rows by id."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, SparseRows, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.lookup import Lookup


class Embedding(Op):
    """table[ids]. A last axis of size 1 in the ids is dropped. The id `padding` gives zeros."""

    padding: int | None = None
    # Whether the padding's row gets a gradient all the same, as it does in Fluid's sparse embedding.
    moves_padding: bool = False
    reach = "row"
    lowers = True

    def infer(self, table: Variable, ids: Variable) -> list[Spec]:
        checks.ids("embedding", ids)
        return [Spec((*_leading(ids.shape), table.width), checks.floats("embedding", table), ids.lod_level)]

    def forward(self, context: Context, table: LoDTensor, ids: LoDTensor) -> Result:
        backend, flat = context.backend, ids.rows.reshape(-1).astype(np.int64, copy=False)
        rows, kept = backend.gather(table.rows, flat), None
        if self.padding is not None:
            factors = backend.full((table.shape[0], 1), 1, rows.dtype)
            factors[self.padding : self.padding + 1] = 0
            kept = backend.gather(factors, flat)
            rows *= kept

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[SparseRows]:
            d_rows = d_out.reshape(rows.shape)
            if kept is not None and not self.moves_padding:
                d_rows = d_rows * kept
            return [SparseRows(table.shape, flat, d_rows)]

        shaped = rows.reshape(*_leading(ids.shape), table.shape[1])
        out = Lookup(shaped, ids.levels, table, flat) if kept is None else tensor(shaped, ids.levels)
        return [out], backward


def _leading(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
