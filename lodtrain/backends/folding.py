"""Folding an embedding into the projection after it: at inference, each token is projected only once."""

from __future__ import annotations

from typing import final

import numpy as np

from lodtrain.backends.reference.dense import DenseKernels, Packed
from lodtrain.lod import Array, Indices

_MOST_FLOATS = 1 << 22  # 16 MB for each weight


@final
class FoldedTable:
    """table @ weight + bias, filled in as tokens occur, so that starting up costs nothing."""

    def __init__(self, kernels: DenseKernels, table: Array, weight: Packed, bias: Array | None) -> None:
        self._kernels, self._table, self._weight, self._bias = kernels, table, weight, bias
        width = weight.shape[1]
        self._rows = np.empty((min(len(table), _MOST_FLOATS // width), width), table.dtype)
        self._places = np.full(len(table), -1)
        self._filled = 0

    def project(self, ids: Indices, out: Array) -> bool:
        """Write the projection of table[ids] to `out`, unless the tokens that are new no longer fit."""
        places = self._places[ids]
        if len(ids) and np.minimum.reduce(places) < 0:
            new = np.unique(ids[places < 0])
            start, end = self._filled, self._filled + len(new)
            if end > len(self._rows):
                return False
            self._kernels.matmul(self._table[new], self._weight, self._bias, self._rows[start:end])
            self._places[new], self._filled = np.arange(start, end), end
            places = self._places[ids]
        self._kernels.take_rows(self._rows, places, out)
        return True
