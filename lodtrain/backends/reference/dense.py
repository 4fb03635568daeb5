"""Memory, matrix products and row lookups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.lod import Array

Packed: TypeAlias = Any  # A matrix in the layout that the backend multiplies by fastest.
Product: TypeAlias = tuple[Array, Packed, Array | None, Array]  # matmul's arguments


class DenseKernels:
    @staticmethod
    def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.empty(shape, dtype)

    @staticmethod
    def to_device(array: Array) -> Array:
        return array

    @staticmethod
    def to_host(array: Array) -> Array:
        return array

    @staticmethod
    def pack(matrix: Array) -> Packed:
        """Prepare a matrix that will be the right side of many products."""
        return matrix

    @staticmethod
    def matmul(left: Array, right: Array | Packed, addend: Array | None, out: Array) -> None:
        """out = left @ right + addend. Either side may be transposed; addend is a row, a matrix or out."""
        if addend is None:
            np.matmul(left, right, out=out)
        else:
            np.add(left @ right, addend, out=out)

    def matmul_lanes(self, lanes: Sequence[Sequence[Product]]) -> None:
        """Lists of products that may run side by side. Within a list, one may add to the `out` before it.

        Lane d runs on the cores that run direction d of a time loop, whose arrays so stay in their caches.
        """
        for lane in lanes:
            for product in lane:
                self.matmul(*product)

    @staticmethod
    def column_sums(rows: Array, out: Array) -> None:
        rows.sum(axis=0, out=out)

    @staticmethod
    def take_rows(table: Array, ids: Array, out: Array) -> None:
        """out[n] = table[ids[n]]."""
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(table):
            raise ValueError(f"ids must lie between 0 and {len(table) - 1}")
        out[...] = table[ids]

    @staticmethod
    def add_rows(rows: Array, ids: Array, out: Array) -> None:
        """out[ids[n]] += rows[n], in order, counting every repeat of an id."""
        np.add.at(out, ids, rows)

    @staticmethod
    def merge_rows(first: Array, second: Array, places: Array, out: Array) -> None:
        """out[places] = the rows of `first`, then those of `second`. They may have any dtype and rank."""
        out[places[: len(first)]] = first
        out[places[len(first) :]] = second
