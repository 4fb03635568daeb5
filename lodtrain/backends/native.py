"""Loading the C kernels, which are built once for each vector width."""

from __future__ import annotations

import importlib
import math
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.lod import Array

_SMALL = 1024  # entries; below this, NumPy's own allocator is quicker
_WIDEST_PANEL = 64


class Panels(NamedTuple):
    """A packed matrix; csrc/matmul.c describes the layout."""

    shape: tuple[int, ...]
    floats: Array


@cache
def builds() -> dict[str, ModuleType]:
    """The builds that are installed and that this processor can run, fastest first."""
    found: dict[str, ModuleType] = {}
    for name in ("portable", "avx2", "avx512"):
        if name != "portable" and not found["portable"].cpu_supports(name):
            break
        try:
            found[name] = importlib.import_module(f"lodtrain.backends._{name}")
        except ImportError:
            break
    return dict(reversed(found.items()))


def kernels(build: ModuleType) -> dict[str, Any]:
    """A build's kernels, and the two that must make arrays."""

    def empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape)
        if size < _SMALL:
            return np.empty(shape, dtype)
        return np.ndarray(shape, dtype, build.block(size * np.dtype(dtype).itemsize))

    def pack(matrix: Array) -> Panels:
        rows, columns = matrix.shape
        floats = empty((rows * (columns + -columns % _WIDEST_PANEL),), np.float32)
        build.pack_panels(matrix, floats)
        return Panels(matrix.shape, floats)

    return vars(build) | {"empty": empty, "pack": pack}
