"""Arrays and kernels behind one interface. No other package knows what they run on."""

from __future__ import annotations

import os
import re

from lodtrain.backends import driver, native
from lodtrain.backends.backend import Backend
from lodtrain.backends.cores import usable_cores
from lodtrain.backends.reference.dense import Packed, Product
from lodtrain.backends.reference.gru import GruDirection
from lodtrain.backends.reference.lstm import LstmDirection
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.backends.reference.update import Update
from lodtrain.errors import UserError, log, suggest

__all__ = ["Activation", "Backend", "GruDirection", "LstmDirection", "Packed", "Product", "Update", "select"]


def select(
    device: str = "auto",
    threads: int | None = None,
    dtype: str = "float32",
    tf32: bool = False,
    local_rank: int = 0,
) -> Backend:
    """The fastest backend for a device and precision, unless LODTRAIN_KERNELS names the kernels.

    The thread count belongs to the process: the latest choice holds for every backend.
    `local_rank` picks among the visible GPUs, unless the device names one.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device):
        raise UserError(f"unknown device {device!r}. Use auto, cpu, cuda or cuda:N")
    threads = threads or usable_cores()
    may_use_gpu = device == "auto" and not os.environ.get("LODTRAIN_KERNELS") and driver.cuda_version()
    if may_use_gpu or device.startswith("cuda"):
        from lodtrain.backends import cuda

        own_gpu = local_rank and local_rank % max(driver.gpu_count(), 1)
        try:
            gpu = cuda.backend(int(device.partition(":")[2] or own_gpu), threads, tf32)
            gpu.on_trial = device == "auto"
            return gpu
        except UserError as error:
            if device != "auto":
                raise UserError(str(error), f"device {device!r}") from None
            log.warning(f"Using the CPU, since {error}")
    builds = native.builds()
    kernels = os.environ.get("LODTRAIN_KERNELS") or next(iter(builds), None)
    if kernels is None:
        return _numpy("numpy (slow: reinstall with a C compiler for native)", threads)
    if kernels != "numpy" and kernels not in builds:
        hint = suggest(kernels, [*builds, "numpy"])
        raise UserError(f"there are no {kernels!r} kernels on this machine. {hint}", "LODTRAIN_KERNELS")
    if kernels == "numpy" or dtype != "float32":
        return _numpy("numpy", threads)
    build = builds[kernels]
    return Backend("cpu", f"native {kernels}", build.set_threads(threads), native.provider(build))


def _numpy(kernels: str, threads: int) -> Backend:
    from threadpoolctl import threadpool_limits  # slow to import, and the native kernels use no BLAS

    threadpool_limits(threads, user_api="blas")
    return Backend("cpu", kernels, threads)
