"""The processor, with the native kernels or their NumPy twins."""

from __future__ import annotations

import os
from functools import partial
from typing import final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends import native
from lodtrain.backends.backend import Backend
from lodtrain.backends.native_machine import NativeMachine
from lodtrain.backends.reference.precision import TWINS
from lodtrain.errors import UserError, log, suggest
from lodtrain.lod import Array

_CACHE_LINE = 64  # bytes


@final
class Cpu(Backend):
    """A kernel has finished when its call returns."""

    def __init__(
        self, kernels: str, threads: int, machine: NativeMachine | None = None, precision: str = "float32"
    ) -> None:
        self.machine = machine
        self.precision = precision
        own = native.kernels(machine) | {"pack": partial(native.pack, self)} if machine else TWINS[precision]
        super().__init__("cpu", kernels, threads, np, own)

    def __str__(self) -> str:
        words = f"device cpu, {self.kernels} kernels, {self.threads} thread{'s' * (self.threads > 1)}"
        return words if self.precision == "float32" else f"{words}, {self.precision}"

    def at_precision(self, precision: str) -> Backend:
        build = native.builds().get(self.kernels.removeprefix("native "))
        is_fast = precision in ("auto", "bfloat16") and build and build.has_fast_bfloat16()
        if precision == "auto":
            precision = "bfloat16" if is_fast else "float32"
            log.info(f"precision auto: {precision}, the faster one on this processor")
        if precision == self.precision:
            return self
        if precision == "bfloat16" and not is_fast:
            log.warning("bfloat16 is slower than float32 here. It needs AMX, or AMD's AVX-512 BF16.")
        machine = NativeMachine(build, self.threads, native.formats(build, precision)[0]) if build else None
        return Cpu(self.kernels, self.threads, machine, precision)

    def aligned(self, size: int, dtype: DTypeLike = np.float32) -> Array:
        spare = np.empty(size + _CACHE_LINE, dtype)
        start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
        return spare[start : start + size]


def open_cpu(threads: int, dtype: str = "float32", tf32: bool = False) -> Cpu:
    """With the fastest kernels for a dtype, unless LODTRAIN_KERNELS names others."""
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
    machine = NativeMachine(builds[kernels], threads)
    return Cpu(f"native {kernels}", machine.threads, machine)


def _with_numpy(kernels: str, threads: int) -> Cpu:
    from threadpoolctl import threadpool_limits  # slow to import, and the native kernels use no BLAS

    threadpool_limits(threads, user_api="blas")
    return Cpu(kernels, threads)
