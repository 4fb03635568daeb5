"""NVIDIA GPUs, through CuPy. Nothing here is imported unless a GPU is asked for, or its driver is present."""

from __future__ import annotations

import importlib
from functools import cache

import numpy as np

from lodtrain.backends import driver
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import Device
from lodtrain.backends.cuda.gpu import Gpu
from lodtrain.backends.cuda.rowwise import run_rows
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.errors import UserError

_OLDEST, _OLDEST_FOR_13 = 70, 75  # compute capabilities


def open_gpu(index: int, threads: int, dtype: str, tf32: bool, on_trial: bool) -> Gpu:
    """Raises a UserError that says what to install, if GPU `index` cannot be used."""
    return Gpu(_opened(index), threads, dtype, tf32, on_trial)


@cache
def _opened(index: int) -> Device:
    version = driver.cuda_version()
    if version is None:
        raise UserError("this machine has no NVIDIA driver. Install one, or use the device cpu")
    if version < 12:
        raise UserError(f"the NVIDIA driver runs CUDA {version}, and CuPy needs 12. Install a newer driver")
    install = f"pip install 'lodtrain[cuda{min(version, 13)}]'"
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else f"does not load ({_gist(error)})"
        raise UserError(f"CuPy {cause}. Run: {install}") from None
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise UserError(
            f"CuPy finds no GPU ({_gist(error)}). Check nvidia-smi and CUDA_VISIBLE_DEVICES. "
            f"The CuPy for this driver comes with: {install}"
        ) from None
    if index >= count:
        raise UserError(f"there {'is 1 GPU' if count == 1 else f'are {count} GPUs'}, counted from cuda:0")
    try:
        capability = int(cupy.cuda.Device(index).compute_capability)
        if capability < _OLDEST:
            raise UserError(f"the GPU has compute capability {capability / 10}, and the kernels need 7.0")
        if capability < _OLDEST_FOR_13:
            install = "pip install 'lodtrain[cuda12]'"
            if cupy.cuda.nvrtc.getVersion()[0] >= 13:
                raise UserError(
                    f"CUDA 13 does not compile for this GPU's compute capability, {capability / 10}. "
                    f"Run: pip uninstall cupy-cuda13x && {install}"
                )
        device = Device(cupy, index)
        _try_out(device)
    except UserError:
        raise
    except Exception as error:  # CuPy's errors for a missing library or a failed compilation share no base
        if isinstance(error, MemoryError) or "MemoryAllocation" in str(error) or "ALLOC_FAILED" in str(error):
            raise UserError("the GPU's memory is full. See what holds it with nvidia-smi") from None
        raise UserError(
            f"the GPU does not work ({_gist(error)}). For CUDA's libraries, run: {install}"
        ) from None
    return device


def _try_out(device: Device) -> None:
    """CuPy loads the compiler and cuBLAS only at first use, which should not be in the middle of a run."""
    x = np.arange(6, dtype=np.float32).reshape(2, 3) / 8
    there, out = device.to_device(x), device.empty((2, 2), np.float32)
    Blas(device, tf32=False).matmul(there, there.T, None, out)
    run_rows(device, [("activate", Activation.tanh, out, out)])
    if not np.allclose(device.to_host(out), np.tanh(x @ x.T)):
        raise ArithmeticError("a small product came out wrong")


def _gist(error: Exception) -> str:
    lines = (line.strip() for line in str(error).splitlines())
    return next((line for line in lines if line.strip("=")), type(error).__name__)
