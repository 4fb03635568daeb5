"""One GPU, through CuPy: its limits, its memory, and launching kernels."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, final
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.lod import Array, Level

THREADS = 256  # the most that a block has; common.cuh promises the compiler this
SCRATCH = 128  # bytes of shared memory that reductions take
ALIGNMENT = 256  # bytes, as CuPy aligns what it allocates
_THREADS_A_PROCESSOR = 2048
_UNASKED_SHARED_BYTES = 48 * 1024  # a kernel must ask for more than this
_LINE = 32  # counters in a cache line: each team of blocks has its own
_VIEW, _WHOLE, _FLOAT = struct.Struct("5q"), struct.Struct("q"), struct.Struct("d")
_REALS = {"f": "float", "d": "double"}


class Kernel(NamedTuple):
    name: str
    code: str  # that declares it; it may include this folder's files


@cache
def from_file(file: str, name: str, **macros: int | str) -> Kernel:
    defined = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    return Kernel(name, f'{defined}#include "{file}"\n')


def source(code: str) -> str:
    """Code with its includes pasted in, so that CuPy's cache of binaries sees a change in any of them."""

    def included(match: re.Match[str]) -> str:
        return source((Path(__file__).parent / match[1]).read_text(encoding="utf-8"))

    return re.sub(r'#include "(.+)"', included, code.replace("#pragma once", ""))


def options(real: str) -> tuple[str, ...]:
    return ("--std=c++17", f"-Dreal={real}")


def aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def threads_for(width: int) -> int:
    """Of a block that works on so many things at a time."""
    return min(THREADS, max(32, 1 << (width - 1).bit_length()))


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
        # Whether each shape class of a persistent kernel passed its check.
        self.trusted: dict[object, bool] = {}
        self.counters = self.to_device(np.zeros((max(self.processors, 2), _LINE), np.uint32))  # for `meet`
        self._modules: dict[tuple[str, str], Any] = {}
        self._functions: dict[tuple[Kernel, str], Any] = {}
        self._tables: WeakKeyDictionary[Level, Array] = WeakKeyDictionary()
        self._refused = self.to_device(np.array([-1], np.int64))
        self._looked_up = False

    @property
    def blas_handle(self) -> int:
        """CuPy has one for each thread, and destroys it when that ends."""
        return int(self._device.cublas_handle)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        self._device.use()  # the current device belongs to a thread, and other libraries change it
        array: Array = self.xp.empty(shape, dtype)
        return array

    def to_device(self, array: Array) -> Array:
        """CuPy stages the copy in pinned memory and queues it, so a batch goes up while earlier ones run."""
        self._device.use()
        copy: Array = self.xp.asarray(array, order="C")
        return copy

    def upload(self, arrays: Sequence[Array], levels: Iterable[Level]) -> list[Array]:
        """Arrays, and the tables of levels that have none yet, in one copy."""
        self._device.use()
        new = [level for level in dict.fromkeys(levels) if level not in self._tables]
        parts = [*arrays, *map(_tabulated, new)]
        if not parts:
            return []
        starts = np.cumsum([0, *(aligned(part.nbytes) for part in parts)]).tolist()
        whole = np.empty(starts.pop() + 1, np.uint8)  # never empty, so that it has an address
        for part, start in zip(parts, starts, strict=True):
            np.ndarray(part.shape, part.dtype, whole, start)[...] = part
        memory = self.xp.asarray(whole).data
        copies = [
            self.xp.ndarray(part.shape, part.dtype, memory + start)
            for part, start in zip(parts, starts, strict=True)
        ]
        self._tables.update(zip(new, copies[len(arrays) :], strict=True))
        return copies[: len(arrays)]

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

    def packed(self, *arguments: Any) -> bytes:
        """A kernel's struct: an int is an Index, a float a double, and an array or None a View."""
        words = []
        for argument in arguments:
            if isinstance(argument, Level):
                if argument not in self._tables:
                    self.upload((), [argument])
                argument = self._tables[argument]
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

    def blocks(self, wanted: int, threads: int = THREADS) -> int:
        """Kernels stride over their work, so more blocks than can run at once gain nothing."""
        return min(wanted, self.processors * _THREADS_A_PROCESSOR // max(threads, 64))

    def launch(
        self,
        kernel: Kernel,
        like: Array,
        grid: tuple[int, ...],
        threads: int,
        arguments: bytes,
        shared: int = SCRATCH,
        together: bool = False,
    ) -> None:
        """Queue a kernel in the precision of `like`. `together` runs all blocks at once."""
        if 0 not in grid:
            key = (kernel, "d" if like.dtype.char == "d" else "f")
            function = self._functions.get(key) or self._function(*key)
            by_value = np.frombuffer(arguments, f"V{len(arguments)}")
            function(grid, (threads,), (by_value,), shared_mem=shared, enable_cooperative_groups=together)

    def each_entry(self, kernel: Kernel, like: Array, *arguments: Any) -> None:
        """Launch a thread for each entry of `like`."""
        self.launch(kernel, like, (self.blocks(-(-like.size // THREADS)),), THREADS, self.packed(*arguments))

    def each_block(self, kernel: Kernel, like: Array, count: int, width: int, *arguments: Any) -> None:
        """Launch `count` blocks that each work on `width` things at a time."""
        threads = threads_for(width)
        self.launch(kernel, like, (self.blocks(count, threads),), threads, self.packed(*arguments))

    def _function(self, kernel: Kernel, char: str) -> Any:
        key = kernel.code, char
        if key not in self._modules:
            self._modules[key] = self.xp.RawModule(code=source(kernel.code), options=options(_REALS[char]))
        raw = self._modules[key].get_function(kernel.name)
        if self.shared_bytes > _UNASKED_SHARED_BYTES:
            raw.max_dynamic_shared_size_bytes = self.shared_bytes
        # The function under a RawKernel can be launched cooperatively without linking CUDA's device runtime.
        self._functions[kernel, char] = raw.kernel
        return raw.kernel


def _tabulated(level: Level) -> Array:
    """Its offsets, beside its sequences from the longest to the shortest."""
    table = np.zeros((level.count + 1, 2), np.int64)
    table[:, 0], table[:-1, 1] = level.offsets, np.argsort(-level.lengths, kind="stable")
    return table
