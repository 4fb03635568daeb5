"""The backend of one GPU."""

from __future__ import annotations

from typing import final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends.backend import Backend, Trial
from lodtrain.backends.cpu import open_cpu
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import Device
from lodtrain.backends.cuda.kernels import Kernels
from lodtrain.backends.cuda.loops import Loops
from lodtrain.backends.reference import KERNELS
from lodtrain.errors import UserError, log
from lodtrain.lod import Array

# The share of a result's norm by which a trial may differ from the CPU. TF32 gets more, since it can change
# which row wins a maximum, and so a good part of a gradient.
_TOLERANCE, _TF32_TOLERANCE = 0.01, 0.3
_NEGLIGIBLE = 1e-4  # a gradient that should be zero is all rounding


@final
class Gpu(Backend):
    """A kernel's call only queues it. A GPU is `on_trial` if `device: auto` chose it."""

    queue_depth = 64
    takes_sparse_rows = False  # a GPU fills a whole gradient sooner than it finds the distinct ids

    def __init__(self, device: Device, threads: int, tf32: bool, on_trial: bool) -> None:
        blas = Blas(device, tf32)
        launchers = {
            name: getattr(family, name)
            for family in (device, blas, Kernels(device), Loops(device, blas))
            for name in KERNELS
            if hasattr(family, name)
        }
        model = f"{device.name} TF32" if tf32 else device.name
        super().__init__(f"cuda:{device.index}", model, threads, device.xp, launchers)
        self._tf32 = tf32
        self._on_trial = on_trial

    def __str__(self) -> str:
        return f"device {self.device}, {self.kernels}"

    def vetted(self, trial: Trial, conclusive: bool = False) -> Backend:
        if not self._on_trial:
            return self
        if reason := self._failure(trial):
            log.warning(f"Using the CPU, since {reason}")
            return open_cpu(self.threads, tf32=self._tf32)
        self._on_trial = not conclusive
        return self

    def memory_error(self, error: MemoryError, advice: str) -> Exception:
        message = f"the GPU is out of memory ({error}). {advice}, or use the device cpu."
        return UserError(message, f"device {self.device!r}")

    def aligned(self, size: int, dtype: DTypeLike = np.float32) -> Array:
        return self.empty((size,), dtype)  # CuPy aligns all that it allocates

    @np.errstate(all="ignore")
    def _failure(self, trial: Trial) -> str | None:
        """How the trial comes out differently here than on the CPU, if it does."""
        expected = trial(open_cpu(self.threads))
        try:
            found = {name: self.to_host(result) for name, result in trial(self).items()}
        except Exception as error:  # the CPU has just shown that the input is not to blame
            return f"a first batch failed on the GPU ({type(error).__name__}: {error})"
        for name, result in expected.items():
            if not _agree(found[name], result, _TF32_TOLERANCE if self._tf32 else _TOLERANCE):
                return f"on a first batch the GPU disagrees with it on {name}"
        return None


def _agree(found: Array, expected: Array, tolerance: float) -> bool:
    finite = np.isfinite(expected)
    wanted = expected[finite].astype(np.float64)  # a finite float32 result may have no finite float32 norm
    return bool(np.linalg.norm(found[finite] - wanted) <= tolerance * np.linalg.norm(wanted) + _NEGLIGIBLE)
