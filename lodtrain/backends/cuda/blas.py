"""Matrix products, by cuBLAS. CuPy's own would copy each view of some columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, final

import numpy as np

from lodtrain.backends.cuda.device import Device
from lodtrain.backends.reference.dense import Product
from lodtrain.lod import Array

_ZERO_AND_ONE = {char: np.array([0, 1], char) for char in "fd"}  # cuBLAS takes its factors by address


@final
class Blas:
    def __init__(self, device: Device, tf32: bool) -> None:
        self._device = device
        self._exact: Blas = Blas(device, tf32=False) if tf32 else self
        self._ones: dict[str, Array] = {}
        cuda = device.xp.cuda
        self._cublas = cublas = cuda.cublas
        single = cublas.CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 else cublas.CUBLAS_COMPUTE_32F
        self._types = {
            "f": (cuda.runtime.CUDA_R_32F, single),
            "d": (cuda.runtime.CUDA_R_64F, cublas.CUBLAS_COMPUTE_64F),
        }

    def matmul(self, left: Array, right: Array, addend: Array | None, out: Array) -> None:
        if addend is not None and addend is not out:
            out[...] = addend
        if left.size and right.size:
            self.prepare(left, right, out, addend is not None)(len(out))
        elif addend is None:
            out.fill(0)

    def matmul_lanes(self, lanes: Sequence[Sequence[Product]]) -> None:
        """Two lanes' products are made in pairs, where they can be."""
        for products in zip_longest(*lanes):
            if pair := len(products) == 2 and all(products) and self._paired(*products):
                left, right, out = pair
                self.prepare(left, right, out, add=products[0].addend is not None)(out.shape[1])
            else:
                for product in filter(None, products):
                    self.matmul(*product)

    def _paired(self, first: Product, second: Product) -> list[Any]:
        """Their sides as stacks. Each must lie in one allocation, so that every run chooses alike."""
        if {_adding(first), _adding(second)} not in ({"nothing"}, {"out"}):
            return []
        pairs: list[Any] = [(first.left, second.left), (first.right, second.right), (first.out, second.out)]
        stacks = []
        for one, other in pairs:
            gap = other.data.ptr - one.data.ptr
            alike = (one.shape, one.strides, one.data.mem.ptr) == (
                other.shape,
                other.strides,
                other.data.mem.ptr,
            )
            if not (alike and gap >= 0 and one.size and _layout(one)):
                return []
            stacks.append(self._device.xp.ndarray((2, *one.shape), one.dtype, one.data, (gap, *one.strides)))
        return stacks

    def column_sums(self, rows: Array, out: Array) -> None:
        ones = self._ones.get(rows.dtype.char)
        if ones is None or len(ones) < len(rows):
            ones = self._ones[rows.dtype.char] = self._device.xp.ones(2 * len(rows), rows.dtype)
        self._exact.matmul(ones[None, : len(rows)], rows, None, out[None])

    def prepare(self, left: Array, right: Array, out: Array, add: bool = False) -> Callable[[int], None]:
        """A function that multiplies some first rows of `left`. The arrays are matrices, or stacks."""
        if not left.dtype == right.dtype == out.dtype:
            raise TypeError(f"matmul: got {left.dtype}, {right.dtype} and {out.dtype}")
        left, right = (side if _layout(side) else side.copy() for side in (left, right))
        (depth, columns), count = right.shape[-2:], len(out) if out.ndim == 3 else 1
        stored, computed = self._types[out.dtype.char]
        (turn_first, *first), (turn_second, *second), (turned, *result) = (
            _operand(array, stored) for array in (right, left, out)
        )
        assert not turned
        zero = _ZERO_AND_ONE[out.dtype.char].ctypes.data
        one = zero + out.itemsize
        # cuBLAS is column-major, so it is asked for the transpose: right.T @ left.T.
        before = (self._device.blas_handle, turn_first, turn_second, columns)
        after = (depth, one, *first, *second, one if add else zero, *result, count, computed)
        gemm, algorithm = self._cublas.gemmStridedBatchedEx, self._cublas.CUBLAS_GEMM_DEFAULT

        def multiply(rows: int, kept: object = (left, right)) -> None:  # copies must outlive the calls
            gemm(*before, rows, *after, algorithm)

        return multiply


def _adding(product: Product) -> str:
    return "nothing" if product.addend is None else "out" if product.addend is product.out else "other"


def _operand(array: Any, stored: int) -> tuple[int, ...]:
    """Whether it is transposed, its address and type, and the entries between its lines and its matrices."""
    layout = _layout(array)
    assert layout
    return (
        layout[0],
        array.data.ptr,
        stored,
        layout[1],
        array.strides[0] // array.itemsize * (array.ndim == 3),
    )


def _layout(matrix: Array) -> tuple[int, int] | None:
    """Whether a matrix is stored transposed and the entries between its lines, if cuBLAS can read it."""
    rows, columns = matrix.shape[-2:]
    down, across = (stride // matrix.itemsize for stride in matrix.strides[-2:])
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return 0, down if rows > 1 else columns
    if (down == 1 or rows == 1) and across >= rows:
        return 1, across
    return None
