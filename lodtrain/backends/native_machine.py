"""One native context: its threads and memory, and the programs that it runs in one call."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from types import ModuleType
from typing import Any, final

import numpy as np

from lodtrain.backends.machine import NO_SIZE, Given, Machine, Slot, Storage, View
from lodtrain.lod import Array

_DTYPES = ("float32", "float64", "int32", "int64")
_REFERENCE = struct.Struct("20q")  # of csrc/kernels/values.h


@final
class NativeMachine(Machine):
    unfused = ("matmul", "row_keys", "take_rows")
    frees_python = True

    def __init__(self, build: ModuleType, threads: int, format: int = 0) -> None:
        self.numbers = {name: number for number, name in enumerate(build.kernel_names())}
        super().__init__(self.numbers)
        self.threads: int = min(threads, build.MAX_THREADS)
        self.format = format  # of its products: a native.Format
        self._build = build
        self._context = build.context(self.threads, format)

    def call(self, *instruction: Any) -> None:
        with self._lock:
            self._build.call(self._context, instruction)

    def program(self, storages: Sequence[Storage], instructions: Sequence[tuple[Any, ...]]) -> object:
        return self._build.keep(self._encoded((storages, instructions)))

    def _encoded(self, value: Any) -> Any:
        match value:
            case str():
                return self.numbers[value]
            case tuple() | list():
                return list(map(self._encoded, value))
            case View(storage, dtype, picks, offset, shape, strides):
                sizes = (offset, *(*shape, NO_SIZE)[:2], *(*strides, NO_SIZE)[:2])
                return _REFERENCE.pack(storage, -1, _DTYPES.index(dtype), len(shape), picks, *sum(sizes, ()))
            case Given(place):
                return _REFERENCE.pack(-1, place, 0, 0, 0, *NO_SIZE * 5)
            case Slot(number, size):
                return _REFERENCE.pack(number, -1, 0, 0, 0, *size, *NO_SIZE * 4)
        return value

    def _run(self, program: object, arena: Array, inputs: Sequence[object]) -> tuple[Array, int]:
        needed = self._build.run(self._context, program, (arena, *inputs))
        if needed > len(arena):
            arena = np.empty(needed + needed // 4, np.uint8)  # batches vary, and untouched pages cost nothing
            self._build.run(self._context, program, (arena, *inputs))
        return arena, needed
