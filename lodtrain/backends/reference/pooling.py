"""Reductions over each sequence's rows. An empty sequence gives zeros."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from lodtrain.backends.reference.roles import Out
from lodtrain.lod import Array, Indices, Level


class Pooling(IntEnum):
    """Every pooling but the maximum: a factor times the sum of a span of the sequence's rows."""

    sum = 0
    average = 1
    sqrt = 2
    first = 3
    last = 4

    def bounds(self, level: Level) -> tuple[Indices, Indices]:
        """Where each sequence's span begins and ends."""
        begins, ends = level.offsets[:-1], level.offsets[1:]
        if self is Pooling.first:
            return begins, np.minimum(begins + 1, ends)
        if self is Pooling.last:
            return np.maximum(ends - 1, begins), ends
        return begins, ends

    def factors(self, level: Level, like: Array) -> Array:
        """A column with each sequence's factor."""
        power = {Pooling.average: -1.0, Pooling.sqrt: -0.5}.get(self, 0.0)
        factors: Array = (np.maximum(level.lengths, 1)[:, None] ** power).astype(like.dtype)
        return factors


class PoolingKernels:
    @staticmethod
    def pool(pooling: Pooling, x: Array, level: Level, out: Out) -> None:
        for sequence, (begin, end) in enumerate(zip(*pooling.bounds(level), strict=True)):
            out[sequence] = x[begin:end].sum(axis=0)
        out *= pooling.factors(level, out)

    @staticmethod
    def pool_backward(pooling: Pooling, gradient: Array, level: Level, out: Out) -> None:
        begins, ends = pooling.bounds(level)
        rows, owners = np.arange(level.total), level.owners
        in_span = (begins[owners] <= rows) & (rows < ends[owners])
        shares = gradient * pooling.factors(level, out)
        out[...] = np.where(in_span[:, None], shares[owners], 0)

    @staticmethod
    def add_repeated(rows: Array, level: Level, out: Out) -> None:
        """Add row n to each row of `out`'s sequence n."""
        out += rows[level.owners]

    @staticmethod
    def pool_max(x: Array, level: Level, winners: Out, out: Out) -> None:
        """`winners` (int32) receives the position of each column's first maximum."""
        for sequence, span in enumerate(level.spans()):
            rows = x[span]
            winners[sequence] = rows.argmax(axis=0) if len(rows) else 0
            out[sequence] = rows.max(axis=0) if len(rows) else 0

    @staticmethod
    def pool_max_backward(gradient: Array, level: Level, winners: Out, out: Out) -> None:
        out[...] = np.where(winners[level.owners] == level.positions[:, None], gradient[level.owners], 0)
