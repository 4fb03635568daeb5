"""Launching the generated kernels of any cell, and choosing between their two paths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, final

import numpy as np

from lodtrain.backends.cuda import estimates
from lodtrain.backends.cuda.blas import Blas
from lodtrain.backends.cuda.cell_source import REFUSALS, CellSource
from lodtrain.backends.cuda.device import Device, Kernel
from lodtrain.lod import Array, Level

_PERSISTENT = "KERNEL(cell_persistent, Cell cell; Steps steps) { all_steps(it.cell, it.steps); }\n"
_STEPWISE = """\
KERNEL(cell_stepwise, Cell cell; Steps steps; Matrix frames; Index step, part) {
    between_products(it.cell, it.steps, it.frames, it.step, it.part);
}
"""


@final
class CellLoop:
    """The `loop` instruction of one body."""

    def __init__(self, device: Device, blas: Blas, body: Sequence[Sequence[Any]]) -> None:
        self._device, self._blas = device, blas
        self.cell = cell = CellSource(body, device.shared_bytes)
        self.persistent = Kernel("cell_persistent", cell.code + _PERSISTENT)
        self.stepwise = Kernel("cell_stepwise", cell.code + _STEPWISE)
        self._weights = sum(product.depth * product.columns for product in cell.products)
        held = sum(product.held * product.columns for product in cell.products)
        multiplying = 4 * (held / estimates.SHARED_BYTES + (self._weights - held) / estimates.CACHED_BYTES)
        self._step_time = cell.stages * estimates.STAGE + multiplying

    def __call__(self, level: Level, reverse: bool, backward: bool, values: list[Any]) -> None:
        """`values` are those of the cell's arguments."""
        if not level.total:
            return
        device, cell = self._device, self.cell
        for place, value in enumerate(values):
            if value is REFUSALS:
                values[place] = device.refusals()
            elif isinstance(value, int | np.number):
                values[place] = float(value)
        blocks = device.blocks(device.processors * (device.shared_bytes // cell.shared), cell.threads)
        stepwise = estimates.stepwise(device, level, len(cell.products), self._weights)
        if blocks and self._step_time * estimates.busiest(level, blocks) <= stepwise:
            for product in cell.products:
                values[product.weight] = self._in_fours(values[product.weight])
            arguments, grid = device.packed(*values, level, reverse != backward), (min(blocks, level.count),)
            device.launch(self.persistent, device.counters, grid, cell.threads, arguments, cell.shared)
        else:
            self._run_stepwise(level, reverse != backward, values)

    def _in_fours(self, weight: Any) -> Array:
        """With rows that wide loads can read."""
        rows, columns = weight.shape
        if weight.strides[1] == 4 and not any(
            size % 16 for size in (weight.data.ptr, weight.strides[0], 4 * columns)
        ):
            return weight  # type: ignore[no-any-return]
        padded = self._device.empty((rows, columns + -columns % 4), np.float32)[:, :columns]
        padded[...] = weight
        return padded

    def _run_stepwise(self, level: Level, reverse: bool, values: list[Any]) -> None:
        device, cell, sizes = self._device, self.cell, level.schedule.sizes
        frames = device.empty((level.count, cell.frame.size), np.float32)
        products = [
            self._blas.prepare(
                frames[:, left:][:, :depth], values[weight], frames[:, out:][:, :columns], adds
            )
            for weight, left, out, depth, columns, adds, *_ in cell.products
        ]
        arguments = device.packed(*values, level, reverse, frames)

        def advance(step: int, part: int, running: int) -> None:
            device.launch(
                self.stepwise, frames, (running,), cell.threads, arguments + device.packed(step, part)
            )

        advance(-1, len(products), sizes[0])
        for step, running in enumerate(sizes):
            for part, multiply in enumerate(products, 1):
                multiply(running)
                advance(step, part, running)
            if not products:
                advance(step, 0, running)
