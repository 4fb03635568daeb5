"""A stand-in for the `cupy` module: strict arrays, the real kernels on host fibers, and cuBLAS in NumPy."""

import ctypes
import hashlib
import os
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from lodtrain.backends import cuda, driver
from tests.cuda import strict

HEADER, RUNNER = (Path(__file__).with_name(it) for it in ("host.h", "host.cpp"))
MOST_ARGUMENT_BYTES = 32764
UNASKED_SHARED_BYTES = 48 * 1024
CUBLAS = {
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_GEMM_DEFAULT": -1,
}
RUNTIME = {"CUDA_R_32F": 0, "CUDA_R_64F": 1}
H100 = {"processors": 132, "shared_bytes": 227 * 1024}
A100 = {"processors": 108, "shared_bytes": 163 * 1024}

sources = []  # the code and options of each module that the latest GPU compiled


class Compiler:
    """Compiles kernels for the host. A build of the same source in `folder` is used again."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.runner = ctypes.CDLL(
            self._built(RUNNER.read_text(), "-O2", "-I", HEADER.parent), ctypes.RTLD_GLOBAL
        )
        self.runner.launch.restype = ctypes.c_char_p
        self.runner.launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 5, ctypes.c_bool]

    def library(self, code, options):
        # A wide load from an address that is not aligned would fault on a GPU.
        aligned = ("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error")
        return ctypes.CDLL(self._built(code, "-O1", "-nostdlib", *aligned, *options, "-include", HEADER))

    def _built(self, code, *options):
        stem = hashlib.sha256(f"{code}{options}{HEADER.read_text()}".encode()).hexdigest()[:16]
        path = self.folder / f"{stem}.so"
        if not path.exists():
            own = path.with_suffix(f".{os.getpid()}")
            flags = [
                "-shared",
                "-fPIC",
                "-U_FORTIFY_SOURCE",
                "-fno-strict-aliasing",
                "-Wl,-Bsymbolic-functions",
            ]
            command = ["c++", *flags, *options, "-x", "c++", "-", "-lm", "-o", own]
            subprocess.run(command, input=code, text=True, check=True)
            own.replace(path)
        return str(path)


class Kernel:
    """Refuses the launches that a GPU would refuse. After one that faults, every call fails, as CUDA's do."""

    def __init__(self, runner, library, name, limits):
        self.runner, self.function, self.name, self.limits = runner, getattr(library, name), name, limits
        self.bytes, self.blocks = (
            ctypes.c_int.in_dll(library, f"{name}_{it}").value for it in ("bytes", "blocks")
        )
        self.max_dynamic_shared_size_bytes = min(UNASKED_SHARED_BYTES, limits["MaxSharedMemoryPerBlockOptin"])

    def kernel(self, grid, block, arguments, shared_mem, enable_cooperative_groups):
        (struct,), (threads,), grid, limits = arguments, block, (*grid, 1, 1)[:3], self.limits
        assert struct.size == 1 and struct.nbytes == self.bytes <= MOST_ARGUMENT_BYTES
        assert 0 < threads <= 256 and threads % 32 == 0 and min(grid) > 0 and max(grid[1:]) < 2**16
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= limits["MaxSharedMemoryPerBlockOptin"]
        if enable_cooperative_groups:
            assert (
                limits["CooperativeLaunch"] and np.prod(grid) <= limits["MultiProcessorCount"] * self.blocks
            )
        strict.count("kernels", self.name)
        failure = self.runner.launch(
            self.function, struct.tobytes(), *grid, threads, shared_mem, enable_cooperative_groups
        )
        if failure:
            strict.fail(f"{self.name}: {failure.decode()}")


def _column_major(address, dtype, count, rows, columns, leading, stride):
    assert leading >= max(rows, 1), "cuBLAS refuses this leading dimension"
    assert stride >= 0
    size = (count - 1) * stride + (columns - 1) * leading + rows
    memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
    strides = [it * dtype.itemsize for it in (stride, 1, leading)]
    return np.ndarray((count, rows, columns), dtype, memory, strides=strides)


def gemm_strided_batched(handle, turn_a, turn_b, m, n, k, alpha, *rest):
    a, b, beta, c, (count, computed, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    assert a[1] == b[1] == c[1] and (a[1] == RUNTIME["CUDA_R_64F"]) == (
        computed == CUBLAS["CUBLAS_COMPUTE_64F"]
    )
    dtype = np.dtype("fd"[a[1]])
    assert handle == threading.get_native_id(), "this handle belongs to another thread"
    strict.count("products", "gemm")
    strict.events["tf32"] += computed == CUBLAS["CUBLAS_COMPUTE_32F_FAST_TF32"]

    def matrix(address, _, leading, stride, rows, columns, turned=False):
        if turned:
            return _column_major(address, dtype, count, columns, rows, leading, stride).mT
        return _column_major(address, dtype, count, rows, columns, leading, stride)

    alpha, beta = (_column_major(it, dtype, 1, 1, 1, 1, 0).item() for it in (alpha, beta))
    out = matrix(*c, m, n)
    with np.errstate(all="ignore"):
        out[...] = alpha * (matrix(*a, m, k, turn_a) @ matrix(*b, k, n, turn_b)) + (beta * out if beta else 0)


class _Device(SimpleNamespace):
    def use(self):
        pass

    @property
    def cublas_handle(self):
        return threading.get_native_id()


def cupy(compiler, processors=6, shared_bytes=UNASKED_SHARED_BYTES + 1024, cooperative=True, capability="90"):
    """By default a small GPU, on which small layers already need several blocks."""
    limits = {
        "MultiProcessorCount": processors,
        "MaxSharedMemoryPerBlockOptin": shared_bytes,
        "CooperativeLaunch": int(cooperative),
    }
    strict.reset()
    sources.clear()

    def raw_module(code, options):
        library = compiler.library(code, options)
        sources.append((code, options))
        return SimpleNamespace(get_function=lambda name: Kernel(compiler.runner, library, name, limits))

    cuda = SimpleNamespace(
        Device=lambda index: _Device(attributes=limits, compute_capability=capability),
        runtime=SimpleNamespace(
            **RUNTIME, getDeviceCount=lambda: 1, getDeviceProperties=lambda index: {"name": b"emulated GPU"}
        ),
        nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
        cublas=SimpleNamespace(**CUBLAS, gemmStridedBatchedEx=gemm_strided_batched),
    )
    return SimpleNamespace(**strict.functions(), RawModule=raw_module, cuda=cuda)


def install(patch, compiler, **limits):
    """Put an emulated GPU in CuPy's place. `patch` is a MonkeyPatch."""
    module = cupy(compiler, **limits)
    patch.setitem(sys.modules, "cupy", module)
    patch.setattr(driver, "cuda_version", lambda: 13)
    patch.delenv("LODTRAIN_KERNELS", raising=False)
    patch.setattr(cuda, "_opened", cache(cuda._opened.__wrapped__))
    return module
