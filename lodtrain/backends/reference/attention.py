"""Additive attention: each row of `query` attends to its own sequence of keys and values."""

from __future__ import annotations

from typing import Any

import numpy as np

from lodtrain.backends.reference.pooling import Pooling, PoolingKernels
from lodtrain.backends.reference.roles import Out, OutRows, Rows
from lodtrain.backends.reference.rowwise import Activation, RowwiseKernels
from lodtrain.lod import Array, Level


class AttentionKernels(PoolingKernels, RowwiseKernels):
    xp: Any = np

    def attend(
        self,
        level: Level,
        keys: Array,
        values: Array,
        query: Rows,
        score: Array,
        log_sums: OutRows,
        out: OutRows,
    ) -> None:
        """out = the values' sum under softmax(tanh(keys + query) @ score), or 0 where there are none.

        `log_sums` receives the logarithm of each softmax's divisor, for the way back.
        """
        _, scores = self._attention_scores(level, keys, query, score)
        peaks, sums = (self.empty((level.count, 1), keys.dtype) for _ in range(2))
        self.pool_max(scores, level, self.empty(peaks.shape, np.int32), peaks)
        owners = self.to_device(level.owners)
        self.pool(Pooling.sum, self.xp.exp(scores - peaks[owners]), level, sums)
        log_sums[...] = (peaks + self.xp.log(self.xp.maximum(sums, 1)))[:, 0]
        self.pool(Pooling.sum, values * self.xp.exp(scores - log_sums[owners][:, None]), level, out)

    def attend_backward(
        self,
        level: Level,
        keys: Array,
        values: Array,
        query: Rows,
        score: Array,
        log_sums: Rows,
        out: Rows,
        d_out: Rows,
        scratch: OutRows,
        d_keys: Out,
        d_values: Out,
        d_query: OutRows,
        d_scores: OutRows,
    ) -> None:
        """Adds to `d_keys` and `d_values`. `d_scores` receives each query's part of `score`'s gradient."""
        hidden, scores = self._attention_scores(level, keys, query, score)
        owners = self.to_device(level.owners)
        weights, d_repeated = self.xp.exp(scores - log_sums[owners][:, None]), d_out[owners]
        d_logits = weights * (d_repeated * (values - out[owners])).sum(axis=1, keepdims=True)
        d_sums = d_logits * score * (1 - hidden * hidden)
        d_values += weights * d_repeated
        d_keys += d_sums
        self.pool(Pooling.sum, d_sums, level, d_query)
        self.pool(Pooling.sum, d_logits * hidden, level, d_scores)

    def _attention_scores(self, level: Level, keys: Array, query: Array, score: Array) -> tuple[Array, Array]:
        hidden = keys.copy()
        self.add_repeated(query, level, hidden)
        self.activate(Activation.tanh, hidden, hidden)
        return hidden, (hidden * score).sum(axis=1, keepdims=True)
