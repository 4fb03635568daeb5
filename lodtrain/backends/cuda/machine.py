"""Compiled plans on a GPU. A run uploads all that it needs in one copy, and then queues its instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends.backend import Backend
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.device import Device, aligned
from lodtrain.backends.cuda.rowwise import run_rows
from lodtrain.backends.cuda.steps import CellLoop
from lodtrain.backends.machine import NO_SIZE, Given, Machine, Size, Slot, Storage, View
from lodtrain.backends.reference import KERNELS
from lodtrain.lod import Array, Level

# From a run's arrays, one for each View, and its inputs, to an argument.
Resolver: TypeAlias = Callable[[list[Array], Sequence[Any]], Any]

# Only a CPU has use for these. Here a layer's kernel takes the place of its forward loop.
_UNUSED = ("gru_forward", "lstm_forward", "lstm_predict", "pack", "project_tokens")
_NOT_COMPILED = ("empty", "to_device", "to_host", *_UNUSED)


@final
class Program:
    def __init__(self, storages: Sequence[Storage], calls: Sequence[tuple[Callable[..., None], Any]]) -> None:
        self._views: dict[View, int] = {}
        self._given: list[int] = []
        self._calls = [(kernel, self._resolver(arguments)) for kernel, arguments in calls]
        self._homes = {view.storage: storages[view.storage] for view in self._views}
        self._slots = [storage for storage in storages if isinstance(storage, Slot)]
        self._dtypes = [np.dtype(view.dtype) for view in self._views]
        # All sizes are worked out in one go: each view's five, and then the slots'.
        sizes = [size for view in self._views for size in _in_bytes(view)] + [
            slot.size for slot in self._slots
        ]
        self._read = sorted({place for place, _, _ in sizes} - {-1})
        self._places, self._factors, self._bases = np.array(sizes, np.int64).reshape(-1, 3).T

    def _resolver(self, value: Any) -> Resolver:
        if isinstance(value, View):
            number = self._views.setdefault(value, len(self._views))
            return lambda arrays, inputs: arrays[number]
        if isinstance(value, Given):
            self._given.append(place := value.place)
            return lambda arrays, inputs: inputs[place]
        if isinstance(value, tuple | list):
            parts, make = list(map(self._resolver, value)), getattr(value, "_make", list)
            return lambda arrays, inputs: make([part(arrays, inputs) for part in parts])
        return lambda arrays, inputs: value

    def run(self, device: Device, arena: Any, inputs: Sequence[Any]) -> tuple[Array, int]:
        known = np.zeros(len(inputs), np.int64)
        known[self._read] = [inputs[place] for place in self._read]
        sizes = (known[self._places] * self._factors + self._bases).tolist()
        starts, needed = self._lay_out(sizes[5 * len(self._views) :])
        if needed >= len(arena):
            arena = device.empty((needed + needed // 4 + 1,), np.uint8)  # batches vary

        homes: dict[int, Any] = {
            number: inputs[home.place] if isinstance(home, Given) else home
            for number, home in self._homes.items()
        }
        on_host = [number for number, home in homes.items() if isinstance(home, np.ndarray)]
        levels = (inputs[place] for place in self._given if isinstance(inputs[place], Level))
        homes.update(zip(on_host, device.upload([homes[number] for number in on_host], levels), strict=True))
        memory = {
            number: arena.data + starts[home.number] if isinstance(home, Slot) else home.data
            for number, home in homes.items()
        }

        arrays = []
        for place, (view, dtype) in enumerate(zip(self._views, self._dtypes, strict=True)):
            offset, rows, columns, down, across = sizes[5 * place : 5 * place + 5]
            shape, strides = ((rows, columns), (down, across)) if len(view.shape) == 2 else ((rows,), (down,))
            start = memory[view.storage] + offset if offset and 0 not in shape else memory[view.storage]
            arrays.append(device.xp.ndarray(shape, dtype, start, strides))
        for kernel, resolve in self._calls:
            kernel(*resolve(arrays, inputs))
        return arena, needed

    def _lay_out(self, sizes: Sequence[int]) -> tuple[dict[int, int], int]:
        """Where each slot starts, and where the last ends."""
        largest: dict[int, int] = {}
        for slot, size in zip(self._slots, sizes, strict=True):
            largest[slot.number] = max(largest.get(slot.number, 0), size)
        starts, end = {}, 0
        for number, size in largest.items():
            starts[number], end = end, end + aligned(size)
        return starts, end


@final
class GpuMachine(Machine):
    unfused = ("matmul",)
    frees_python = False

    def __init__(self, backend: Backend, device: Device, blas: Blas) -> None:
        super().__init__([name for name in KERNELS if name not in _NOT_COMPILED])
        self._backend, self._device, self._blas = backend, device, blas

    def contiguous(self, array: Array, dtype: DTypeLike) -> Array:
        """What is on the host stays there until the run."""
        if isinstance(array, np.ndarray):
            return super().contiguous(array, dtype)
        return self._device.to_device(array).astype(dtype, copy=False)

    def program(self, storages: Sequence[Storage], instructions: Sequence[tuple[Any, ...]]) -> Program:
        return Program(storages, [self._call(*instruction) for instruction in instructions])

    def _call(self, kernel: str, *arguments: Any) -> tuple[Callable[..., None], Sequence[Any]]:
        if kernel == "loop":
            level, reverse, backward, _, body = arguments
            loop = CellLoop(self._device, self._blas, body)
            return loop, (level, reverse, backward, loop.cell.arguments)
        if kernel == "fused":
            return partial(run_rows, self._device), arguments
        return getattr(self._backend, kernel), arguments

    def _run(self, program: Program, arena: Array, inputs: Sequence[object]) -> tuple[Array, int]:
        return program.run(self._device, arena, (None, *inputs))


def _in_bytes(view: View) -> list[Size]:
    """Its offset, rows, columns and two strides."""
    entry = np.dtype(view.dtype).itemsize
    offset, down, across = (
        (place, factor * entry, base * entry)
        for place, factor, base in (view.offset, *view.strides, NO_SIZE)[:3]
    )
    return [offset, *(*view.shape, NO_SIZE)[:2], down, across]
