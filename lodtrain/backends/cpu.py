"""The processor, with the native kernels or their NumPy twins."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, final

import numpy as np

from lodtrain.backends import native
from lodtrain.backends.backend import Backend, Trial
from lodtrain.backends.folding import FoldedTable
from lodtrain.backends.reference.dense import Packed
from lodtrain.errors import UserError, log, suggest
from lodtrain.lod import Array

_CACHE_LINE = 64  # bytes


@final
class Cpu(Backend):
    """A kernel has finished when its call returns."""

    queue_depth = 1
    takes_sparse_rows = True

    def __init__(self, kernels: str, threads: int, replacements: Mapping[str, Any]) -> None:
        super().__init__("cpu", kernels, threads, np, replacements)

    def __str__(self) -> str:
        return f"device cpu, {self.kernels} kernels, {self.threads} thread{'s' * (self.threads > 1)}"

    def vetted(self, trial: Trial, conclusive: bool = False) -> Backend:
        return self

    def memory_error(self, error: MemoryError, advice: str) -> Exception:
        return error

    def aligned_zeros(self, size: int) -> Array:
        spare = self.zeros((size + _CACHE_LINE // 4,), np.float32)
        start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[start : start + size]

    def folded_table(self, table: Array, weight: Packed, bias: Array | None) -> FoldedTable:
        return FoldedTable(self, table, weight, bias)


def open_cpu(threads: int, dtype: str = "float32", tf32: bool = False) -> Cpu:
    """With the fastest kernels for a precision, unless LODTRAIN_KERNELS names others."""
    if tf32:
        log.warning("train.tf32 has no effect on the CPU.")
    builds = native.builds()
    kernels = os.environ.get("LODTRAIN_KERNELS") or next(iter(builds), None)
    if kernels is None:
        return _with_numpy("numpy (slow: reinstall with a C compiler for native)", threads)
    if kernels != "numpy" and kernels not in builds:
        hint = suggest(kernels, [*builds, "numpy"])
        raise UserError(f"there are no {kernels!r} kernels on this machine. {hint}", "LODTRAIN_KERNELS")
    if kernels == "numpy" or dtype != "float32":
        return _with_numpy("numpy", threads)
    build = builds[kernels]
    return Cpu(f"native {kernels}", build.set_threads(threads), native.kernels(build))


def _with_numpy(kernels: str, threads: int) -> Cpu:
    from threadpoolctl import threadpool_limits  # slow to import, and the native kernels use no BLAS

    threadpool_limits(threads, user_api="blas")
    return Cpu(kernels, threads, {})
