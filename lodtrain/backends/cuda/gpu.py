"""The backend of one GPU."""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends.backend import Backend, Rehearsal, Trial
from lodtrain.backends.cpu import open_cpu
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import Device
from lodtrain.backends.cuda.kernels import Kernels
from lodtrain.backends.cuda.loops import Loops
from lodtrain.backends.cuda.machine import GpuMachine
from lodtrain.backends.cuda.rowwise import ROWWISE, run_rows
from lodtrain.backends.reference import KERNELS
from lodtrain.errors import UserError, log
from lodtrain.lod import Array

# The share of a result's norm by which a trial may differ from the CPU. TF32 gets more, since it can change
# which row wins a maximum, and so a good part of a gradient.
_TOLERANCE, _TF32_TOLERANCE = 0.01, 0.3
_NEGLIGIBLE = 1e-4  # a gradient that should be zero is all rounding
_TIMED_SECONDS, _MOST_RUNS = 0.1, 16


@final
class Gpu(Backend):
    """A kernel's call only queues it. A GPU is `on_trial` if `device: auto` chose it."""

    queue_depth = 64
    takes_sparse_rows = False  # a GPU fills a whole gradient sooner than it finds the distinct ids

    def __init__(self, device: Device, threads: int, dtype: str, tf32: bool, on_trial: bool) -> None:
        blas = Blas(device, tf32)
        launchers = {
            name: getattr(family, name)
            for family in (device, blas, Kernels(device), Loops(device, blas))
            for name in KERNELS
            if hasattr(family, name)
        }
        launchers |= {name: partial(_alone, device, name) for name in ROWWISE}
        model = f"{device.name} TF32" if tf32 else device.name
        super().__init__(f"cuda:{device.index}", model, threads, device.xp, launchers)
        self._dtype, self._tf32 = dtype, tf32
        self.machine = GpuMachine(self, device, blas)
        self._on_trial = on_trial
        self._chosen: Backend = self

    def __str__(self) -> str:
        return f"device {self.device}, {self.kernels}"

    def vet(self, trial: Trial, conclusive: bool = False, timed: bool = True) -> None:
        if self._on_trial:
            self._chosen = self._choose(trial, timed)
            self._on_trial = self._chosen is self and not conclusive

    @property
    def proven(self) -> Backend:
        return self._cpu if self._on_trial else self._chosen

    @property
    def chosen(self) -> Backend:
        return self._chosen

    @cached_property
    def _cpu(self) -> Backend:
        return open_cpu(self.threads, self._dtype)

    def memory_error(self, error: MemoryError, advice: str) -> Exception:
        message = f"the GPU is out of memory ({error}). {advice}, or use the device cpu."
        return UserError(message, f"device {self.device!r}")

    def aligned(self, size: int, dtype: DTypeLike = np.float32) -> Array:
        return self.empty((size,), dtype)  # CuPy aligns all that it allocates

    @np.errstate(all="ignore")
    def _choose(self, trial: Trial, timed: bool) -> Backend:
        cpu = self._cpu
        on_cpu = trial(cpu)
        expected = on_cpu()
        try:
            on_gpu = trial(self)
            failure = self._disagreement(on_gpu(), expected)
            seconds = seconds_a_run(self, on_gpu) if timed and not failure else 0
        except Exception as error:  # the CPU has just shown that the input is not to blame
            failure = f"a first batch failed on the GPU ({type(error).__name__}: {error})"
        if failure:
            self._on_trial = False
            log.warning(f"Using the CPU, since {failure}")
        elif timed and (cpu_seconds := seconds_a_run(cpu, on_cpu)) < seconds:
            log.info(
                f"Using the CPU, since a batch takes {1000 * cpu_seconds:.3g} ms on it and "
                f"{1000 * seconds:.3g} ms on the GPU. The device cuda uses the GPU regardless"
            )
        else:
            return self
        return open_cpu(self.threads, self._dtype, tf32=True) if self._tf32 else cpu

    def _disagreement(self, found: Mapping[str, Array], expected: Mapping[str, Array]) -> str:
        for name, result in expected.items():
            if not _agree(self.to_host(found[name]), result, _TF32_TOLERANCE if self._tf32 else _TOLERANCE):
                return f"on a first batch the GPU disagrees with it on {name}"
        return ""


def seconds_a_run(backend: Backend, rehearsal: Rehearsal) -> float:
    """Runs are queued, as in training, and the last is waited for."""
    runs, started = 0, time.perf_counter()
    while not runs or (runs < _MOST_RUNS and time.perf_counter() - started < _TIMED_SECONDS):
        rehearsal()
        runs += 1
    backend.to_host(backend.empty((1,), np.float32))
    return (time.perf_counter() - started) / runs


def _alone(device: Device, *call: Any) -> None:
    run_rows(device, [call])


def _agree(found: Array, expected: Array, tolerance: float) -> bool:
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)  # a finite float32 result may have no finite float32 norm
    return bool(np.linalg.norm(found[finite] - wanted) <= tolerance * np.linalg.norm(wanted) + _NEGLIGIBLE)
