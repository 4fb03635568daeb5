"""One native context: its threads and memory, and the programs that it runs in one call.

A program is (storages, instructions). An instruction is a kernel's number, then its arguments. The functions
below write the parts that each run resolves; csrc/kernels/values.h has their C form.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any, TypeAlias, final

import numpy as np

from lodtrain.forks import ForkSafeLocks
from lodtrain.lod import Array

Size: TypeAlias = tuple[int, int, int]  # factor * input + base, as (input, factor, base). Input -1 is none

DTYPES = ("float32", "float64", "int32", "int64")
NO_ARENA = np.empty(0, np.uint8)

_REFERENCE = struct.Struct("20q")
_NO_SIZE = (-1, 0, 0)
_LARGE_BYTES = 2**26
_LOCKS = ForkSafeLocks()


class Picks(IntEnum):
    """Inside a loop, which of an array's rows a step sees."""

    EVERY_ROW = 0
    STEP_ROWS = 1
    STEP_SEQUENCES = 2


def view(
    storage: int, dtype: str, picks: Picks, offset: Size, shape: Sequence[Size], strides: Sequence[Size]
) -> bytes:
    """A vector or matrix in a storage. Its offset and strides count entries."""
    sizes = (offset, *(*shape, _NO_SIZE)[:2], *(*strides, _NO_SIZE)[:2])
    return _REFERENCE.pack(storage, -1, DTYPES.index(dtype), len(shape), picks, *sum(sizes, ()))


def given(place: int) -> bytes:
    """An input of the run, as a storage or an argument."""
    return _REFERENCE.pack(-1, place, 0, 0, 0, *_NO_SIZE * 5)


def slot(number: int, size: Size) -> bytes:
    """A storage of so many bytes in the arena. Those of one number share their memory."""
    return _REFERENCE.pack(number, -1, 0, 0, 0, *size, *_NO_SIZE * 4)


@final
class Machine:
    """Calls take turns, and let other Python threads run meanwhile."""

    def __init__(self, build: ModuleType, threads: int, format: int = 0) -> None:
        self.threads: int = min(threads, build.MAX_THREADS)
        self.numbers = {name: number for number, name in enumerate(build.kernel_names())}
        self.compiled: set[str] = set()  # the kernels that programs have named
        self.format = format  # of its products: a native.Format
        self._build = build
        self._context = build.context(self.threads, format)
        self._lock = _LOCKS.new()
        self._arena = NO_ARENA

    def call(self, *instruction: Any) -> None:
        with self._lock:
            self._build.call(self._context, instruction)

    def instruction(self, kernel: str, *arguments: Any) -> tuple[Any, ...]:
        self.compiled.add(kernel)
        return self.numbers[kernel], *arguments

    def program(self, storages: Sequence[Array | bytes], instructions: Sequence[tuple[Any, ...]]) -> object:
        return self._build.keep((storages, instructions))

    def run(self, program: object, inputs: Sequence[object]) -> None:
        """Input 0 is the arena, and the others follow it. This arena is kept for the next run."""
        with self._lock:
            self._arena, needed = self._run(program, self._arena, inputs)
            if len(self._arena) > max(_LARGE_BYTES, 8 * needed):  # an odd long example has passed
                self._arena = NO_ARENA

    def run_in(self, arena: Array, program: object, inputs: Sequence[object]) -> Array:
        """As `run`, for programs that leave values to one another. Returns the arena, or a larger one."""
        with self._lock:
            return self._run(program, arena, inputs)[0]

    def _run(self, program: object, arena: Array, inputs: Sequence[object]) -> tuple[Array, int]:
        needed = self._build.run(self._context, program, (arena, *inputs))
        if needed > len(arena):
            arena = np.empty(needed + needed // 4, np.uint8)  # batches vary, and untouched pages cost nothing
            self._build.run(self._context, program, (arena, *inputs))
        return arena, needed
