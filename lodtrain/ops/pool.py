"""Reducing each innermost sequence to one row."""

from __future__ import annotations

from operator import attrgetter
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends import Backend, Pooling
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.ops import checks

PoolType: TypeAlias = Literal["sum", "average", "sqrt", "max", "first", "last"]


def sequence_sums(backend: Backend, rows: Array, level: Level) -> Array:
    return backend.compute(backend.pool, (level.count, rows.shape[1]), rows, Pooling.sum, rows, level)


def repeat_rows(backend: Backend, rows: Array, level: Level) -> Array:
    """Row n once for each entry of sequence n. This and `sequence_sums` are each other's gradient."""
    return backend.gather(rows, backend.tabulate(attrgetter("owners"), level))


class SequencePool(Op):
    """An empty sequence gives `pad_value` and no gradient. A tied maximum goes to its first row."""

    pool_type: PoolType
    pad_value: float = 0.0
    reach = "past"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("sequence_pool", x)
        dtype = checks.matrices("sequence_pool", x)
        if float(np.finfo(dtype).max) < abs(self.pad_value) < np.inf:
            raise ValueError(f"sequence_pool: pad_value {self.pad_value:g} does not fit in {dtype}")
        return [Spec((-1, x.width), dtype, checks.one_level_up(x))]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, level, shape = context.backend, checks.innermost("sequence_pool", x), x.shape
        pooled_shape = (level.count, shape[1])
        if self.pool_type == "max":
            winners = backend.empty(pooled_shape, np.int32)
            out = backend.compute(backend.pool_max, pooled_shape, x.rows, x.rows, level, winners)

            def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
                return [backend.compute(backend.pool_max_backward, shape, d_out, d_out, level, winners)]

        else:
            pooling = Pooling[self.pool_type]
            out = backend.compute(backend.pool, pooled_shape, x.rows, pooling, x.rows, level)

            def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
                return [backend.compute(backend.pool_backward, shape, d_out, pooling, d_out, level)]

        if self.pad_value:
            out += backend.tabulate(_pads, level, self.pad_value, out.dtype)
        return [tensor(out, x.levels[:-1])], backward


def _pads(level: Level, value: float, dtype: DTypeLike) -> Array:
    return np.where(level.lengths[:, None], 0, value).astype(dtype)
