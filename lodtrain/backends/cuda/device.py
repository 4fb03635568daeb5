"""One GPU, through CuPy: its limits, its memory, and launching the kernels of the .cu files."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, final
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.lod import Array, Level

THREADS = 256  # the most that a block has; common.cuh promises the compiler this
_BLOCKS_A_PROCESSOR = 8
_UNASKED_SHARED_BYTES = 48 * 1024  # a kernel must ask for more than this
_VIEW, _WHOLE, _FLOAT = struct.Struct("5q"), struct.Struct("q"), struct.Struct("d")
_REALS = {"f": "float", "d": "double"}


def source(file: str) -> str:
    """A file with its includes pasted in, so that CuPy's cache of binaries sees a change in any of them."""
    text = (Path(__file__).parent / file).read_text(encoding="utf-8").replace("#pragma once", "")
    return re.sub(r'#include "(.+)"', lambda match: source(match[1]), text)


def options(real: str) -> tuple[str, ...]:
    return ("--std=c++17", f"-Dreal={real}")


def packed(arguments: Iterable[Any]) -> bytes:
    """A kernel's struct: an int is an Index, a float a double, and an array or None a View."""
    words = []
    for argument in arguments:
        if argument is None:
            words.append(_VIEW.pack(0, 0, 0, 0, 0))
        elif isinstance(argument, int):
            words.append(_WHOLE.pack(argument))
        elif isinstance(argument, float):
            words.append(_FLOAT.pack(argument))
        elif argument.ndim == 1:
            words.append(_VIEW.pack(argument.data.ptr, len(argument), 1, argument.strides[0], 0))
        else:
            words.append(_VIEW.pack(argument.data.ptr, *argument.shape, *argument.strides))
    return b"".join(words)


@final
class Device:
    """All work is queued on one stream. Only `to_host` waits for it."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.xp = cupy
        self.index = index
        self._device = cupy.cuda.Device(index)
        self._device.use()
        limits = self._device.attributes
        self.name: str = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        self.processors: int = limits["MultiProcessorCount"]
        self.shared_bytes: int = limits["MaxSharedMemoryPerBlockOptin"]
        self.cooperative = bool(limits["CooperativeLaunch"])
        self.blas_handle: int = self._device.cublas_handle
        # Whether each shape class of a persistent kernel passed its check.
        self.trusted: dict[object, bool] = {}
        self._modules: dict[tuple[str, str], Any] = {}
        self._functions: dict[tuple[str, str], Any] = {}
        self._tables: WeakKeyDictionary[Level, dict[object, Array]] = WeakKeyDictionary()
        self._refused = self.to_device(np.array([-1], np.int64))
        self._looked_up = False

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        self._device.use()  # the current device belongs to a thread, and other libraries change it
        array: Array = self.xp.empty(shape, dtype)
        return array

    def to_device(self, array: Array) -> Array:
        """CuPy stages the copy in pinned memory and queues it, so a batch goes up while earlier ones run."""
        self._device.use()
        copy: Array = self.xp.asarray(array, order="C")
        return copy

    def to_host(self, array: Array) -> Array:
        if self._looked_up:
            self._looked_up = False
            if (size := int(self.xp.asnumpy(self._refused)[0])) >= 0:
                self._refused.fill(-1)
                raise ValueError(f"ids must lie between 0 and {size - 1}")
        copy: Array = self.xp.asnumpy(array)
        return copy

    def refusals(self) -> Array:
        """Where a lookup reports an id outside its table, for the next `to_host` to raise."""
        self._looked_up = True
        return self._refused

    def table(self, level: Level, make: Callable[[Level], Array]) -> Array:
        """make(level), uploaded once."""
        tables = self._tables.setdefault(level, {})
        if make not in tables:
            tables[make] = self.to_device(make(level))
        return tables[make]

    def offsets(self, level: Level) -> Array:
        return self.table(level, _offsets)

    def blocks(self, wanted: int) -> int:
        """Kernels stride over their work, so more blocks than can run at once gain nothing."""
        return min(wanted, self.processors * _BLOCKS_A_PROCESSOR)

    def launch(
        self,
        kernel: str,
        like: Array,
        grid: tuple[int, ...],
        threads: int,
        arguments: bytes,
        shared: int = 0,
        together: bool = False,
    ) -> None:
        """Queue the kernel `file.name` in the precision of `like`. `together` runs all blocks at once."""
        if 0 not in grid:
            key = (kernel, like.dtype.char)
            function = self._functions.get(key) or self._function(*key)
            by_value = np.frombuffer(arguments, f"V{len(arguments)}")
            function(grid, (threads,), (by_value,), shared_mem=shared, enable_cooperative_groups=together)

    def each_entry(self, kernel: str, like: Array, *arguments: Any) -> None:
        """Launch a thread for each entry of `like`."""
        self.launch(kernel, like, (self.blocks(-(-like.size // THREADS)),), THREADS, packed(arguments))

    def each_row(self, kernel: str, like: Array, *arguments: Any) -> None:
        """Launch a block for each row of `like`."""
        self.each_block(kernel, like, len(like), like.shape[1], *arguments)

    def each_block(self, kernel: str, like: Array, count: int, width: int, *arguments: Any) -> None:
        """Launch `count` blocks that each work on `width` things at a time, with room for block_reduce."""
        threads = min(THREADS, max(32, 1 << (width - 1).bit_length()))
        self.launch(kernel, like, (self.blocks(count),), threads, packed(arguments), shared=8 * threads)

    def _function(self, kernel: str, char: str) -> Any:
        file, name = kernel.split(".")
        if (file, char) not in self._modules:
            module = self.xp.RawModule(code=source(f"{file}.cu"), options=options(_REALS[char]))
            self._modules[file, char] = module
        raw = self._modules[file, char].get_function(name)
        if self.shared_bytes > _UNASKED_SHARED_BYTES:
            raw.max_dynamic_shared_size_bytes = self.shared_bytes
        # The function under a RawKernel can be launched cooperatively without linking CUDA's device runtime.
        self._functions[kernel, char] = raw.kernel
        return raw.kernel


def _offsets(level: Level) -> Array:
    return level.offsets
