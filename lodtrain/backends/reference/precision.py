"""Products below float32. Only their two sides are rounded: sums and results stay in float32.

A packed matrix here does the rounding in `left @ packed`, so the other twins need not know of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, final

import numpy as np

from lodtrain.lod import Array

DEEPEST_QUANTIZED = 2**13  # a matrix with more rows stays in float32, as in csrc/kernels/packing.c
_LEAST_PEAK = 1e-30


def to_bfloat16(x: Array) -> Array:
    """The nearest numbers with 8 significant bits, ties to even, as float32."""
    bits = x.view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return np.where(np.isnan(x), x, rounded)


@np.errstate(invalid="ignore")
def to_int8(x: Array, axis: int) -> tuple[Array, Array]:
    """Whole numbers from -127 to 127, and the scales that turn them back. NaN where x is not finite."""
    peaks = np.abs(x).max(axis, keepdims=True, initial=_LEAST_PEAK)
    return np.rint(x * (127 / peaks)).astype(np.float64), peaks / 127


@final
class Rounded:
    __array_ufunc__ = None  # so that NumPy leaves `@` to this class

    def __init__(self, matrix: Array) -> None:
        self.shape = matrix.shape
        self._entries = to_bfloat16(matrix)

    def __rmatmul__(self, left: Array) -> Array:
        product: Array = to_bfloat16(left) @ self._entries
        return product


@final
class Quantized:
    """A scale for each column of the matrix and for each row of the left side. The sums are exact."""

    __array_ufunc__ = None

    def __init__(self, matrix: Array) -> None:
        self.shape = matrix.shape
        self._entries, self._scales = to_int8(matrix, 0)

    def __rmatmul__(self, left: Array) -> Array:
        entries, scales = to_int8(left, 1)
        product: Array = (entries @ self._entries).astype(np.float32) * self._scales * scales
        return product


def _matmul(left: Array, right: Any, addend: Array | None, out: Array) -> None:
    out[...] = left @ right if addend is None else left @ right + addend


def _rounded_matmul(left: Array, right: Any, addend: Array | None, out: Array) -> None:
    _matmul(left, Rounded(right) if isinstance(right, np.ndarray) else right, addend, out)


def _quantized(matrix: Array) -> Quantized | Array:
    return Quantized(matrix) if len(matrix) <= DEEPEST_QUANTIZED else matrix


# The twins that each precision replaces. Only a packed matrix is quantized.
TWINS: dict[str, dict[str, Callable[..., Any]]] = {
    "float32": {},
    "bfloat16": {"pack": Rounded, "matmul": _rounded_matmul},
    "int8": {"pack": _quantized, "matmul": _matmul},
}
