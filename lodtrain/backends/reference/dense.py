"""Memory, matrix products and row lookups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends.reference.roles import Cache, Out, OutRows, Rows
from lodtrain.lod import Array

Packed: TypeAlias = Any  # A matrix in the layout that the backend multiplies by fastest.


class Product(NamedTuple):
    """The arguments of `matmul`."""

    left: Array
    right: Packed
    addend: Array | None
    out: Out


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
    def matmul(left: Rows, right: Array | Packed, addend: Rows | None, out: OutRows) -> None:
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

    def project_tokens(
        self,
        table: Array,
        ids: Array,
        weight: Packed,
        bias: Array | None,
        places: Cache,
        stored: Cache,
        found: Out,
    ) -> None:
        """stored[found] = table[ids] @ weight + bias. A kernel may keep what it stored for earlier calls.

        `stored` has a row for each of the ids, or else for each of the table's. `places` (int64) starts as
        zeros. It holds each token's row in `stored`, from 1, and then their count. A full store is emptied.
        """
        tokens, found[...] = np.unique(ids, return_inverse=True)
        self.matmul(table[tokens], weight, bias, stored[: len(tokens)])

    @staticmethod
    def row_sums(rows: Rows, out: OutRows) -> None:
        rows.sum(axis=1, keepdims=True, out=out)

    @staticmethod
    def column_sums(rows: Array, out: Out) -> None:
        rows.sum(axis=0, out=out)

    @staticmethod
    def take_rows(table: Array, ids: Rows, out: OutRows) -> None:
        """out[n] = table[ids[n]]."""
        if len(ids) and not 0 <= ids.min() <= ids.max() < len(table):
            raise ValueError(f"ids must lie between 0 and {len(table) - 1}")
        out[...] = table[ids]

    @staticmethod
    def add_rows(rows: Array, ids: Array, out: Out) -> None:
        """out[ids[n]] += rows[n], in order, counting every repeat of an id."""
        np.add.at(out, ids, rows)

    @staticmethod
    def merge_rows(first: Array, second: Array, places: Array, out: Out) -> None:
        """out[places] = the rows of `first`, then those of `second`. They may have any dtype and rank."""
        out[places[: len(first)]] = first
        out[places[len(first) :]] = second
