"""Launching the kernels that work across rows. Their twins in reference/ say what each computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, final

import numpy as np

from lodtrain.backends.cuda.device import SCRATCH, THREADS, Device, Kernel, from_file, threads_for
from lodtrain.backends.reference.dense import DenseKernels
from lodtrain.backends.reference.pooling import Pooling
from lodtrain.backends.reference.update import Segment
from lodtrain.lod import Array, Level

# The most on a processor that spill no registers. Several keep the memory busy.
UPDATE_BLOCKS = {"f": 3, "d": 1}


def _int64(ids: Array) -> Array:
    return ids.astype(np.int64, copy=False)


def _kernel(name: str) -> Kernel:
    file, _, kernel = name.partition(".")
    return from_file(f"{file}.cu", kernel)


@final
class Kernels:
    def __init__(self, device: Device) -> None:
        self._device = device

    def add_rows(self, rows: Array, ids: Array, out: Array) -> None:
        device, threads, ids = self._device, max(threads_for(out.shape[1]), 128), _int64(ids)
        blocks = min(len(rows), len(out), 4 * device.processors)  # few, since each reads all the ids
        arguments, kernel = device.packed(rows, ids, out), _kernel("rows.add_rows")
        device.launch(kernel, out, (blocks,), threads, arguments, SCRATCH + 4 * threads)

    def merge_rows(self, first: Array, second: Array, places: Array, out: Array) -> None:
        if out.ndim == 2 and out.dtype.kind == "f":
            self._device.each_entry(_kernel("rows.merge_rows"), out, first, second, places, out)
        else:  # the twin's indexing works on CuPy's arrays too
            DenseKernels.merge_rows(first, second, places, out)

    def pool(self, pooling: Pooling, x: Array, level: Level, out: Array) -> None:
        self._device.each_entry(_kernel("pooling.pool"), out, x, level, pooling, out)

    def pool_backward(self, pooling: Pooling, gradient: Array, level: Level, out: Array) -> None:
        self._device.each_entry(_kernel("pooling.pool_backward"), gradient, gradient, level, pooling, out)

    def add_repeated(self, rows: Array, level: Level, out: Array) -> None:
        self._device.each_entry(_kernel("pooling.add_repeated"), out, rows, level, out)

    def pool_max(self, x: Array, level: Level, winners: Array, out: Array) -> None:
        self._device.each_entry(_kernel("pooling.pool_max"), out, x, level, winners, out)

    def pool_max_backward(self, gradient: Array, level: Level, winners: Array, out: Array) -> None:
        self._device.each_entry(_kernel("pooling.pool_max_backward"), gradient, gradient, level, winners, out)

    def dilated_features(self, x: Array, level: Level, groups: Array, kernels: Array, out: Array) -> None:
        self._device.each_entry(_kernel("dilated.dilated_features"), out, x, level, groups, kernels, out)

    def crf_loss(
        self,
        scores: Array,
        level: Level,
        transition: Array,
        tags: Array,
        d_scores: Array | None,
        d_transitions: Array | None,
        out: Array,
    ) -> None:
        device = self._device
        alpha = device.empty(scores.shape, np.float64)
        beta = None if d_scores is None else device.empty(scores.shape, np.float64)
        inputs = (scores, level, transition, _int64(tags), alpha, beta)
        outputs = (d_scores, d_transitions, out, device.refusals())
        device.each_block(_kernel("lattices.crf_loss"), out, level.count, transition.size, *inputs, *outputs)

    def crf_decode(self, scores: Array, level: Level, transition: Array, out: Array) -> None:
        device = self._device
        best, sources = device.empty(scores.shape, scores.dtype), device.empty(scores.shape, np.int32)
        arguments = (scores, level, transition, best, sources, out)
        device.each_block(_kernel("lattices.crf_decode"), scores, level.count, scores.shape[1], *arguments)

    def ctc_loss(
        self,
        logits: Array,
        log_sums: Array,
        frames: Level,
        labels: Array,
        label_level: Level,
        blank: int,
        d_logits: Array | None,
        out: Array,
    ) -> None:
        device, states = self._device, 2 * int(label_level.lengths.max(initial=0)) + 1
        alpha, beta = (device.empty((rows, states), np.float64) for rows in (frames.total, 2 * frames.count))
        inputs = (logits, log_sums, frames, _int64(labels), label_level)
        rest = (int(blank), alpha, beta, d_logits, out, device.refusals())
        device.each_block(
            _kernel("lattices.ctc_loss"), out, frames.count, max(states, logits.shape[1]), *inputs, *rest
        )

    def clip_and_update(
        self,
        values: Array,
        gradient: Array,
        slots: Sequence[Array],
        segments: Sequence[Segment],
        clip_norm: float | None,
        losses: Array,
        step: int,
        fault: Array,
        norm: Array,
    ) -> None:
        device = self._device
        buffers: list[Any] = [values, gradient, *slots]
        edges = [segment.stop for segment in segments] + [own.data.ptr // own.itemsize for own in buffers]
        width = 1 if any(edge % 4 for edge in edges) else 4
        dense = UPDATE_BLOCKS[values.dtype.char]
        most = device.processors * dense if device.cooperative else 1
        blocks = min(most, -(-len(values) // (width * THREADS)))
        first_slot, second_slot = [*slots, None, None][:2]
        vectors = (values, gradient, first_slot, second_slot, losses.astype(values.dtype, copy=False))
        scratch = (device.empty((blocks, 2), np.float64), device.counters)
        numbers = (float(number) for segment in segments for number in (segment.stop, *segment.update))
        arguments = device.packed(*vectors, float(clip_norm or 0), step, fault, norm, *scratch, *numbers)
        kernel = from_file("update.cuh", "clip_and_update", SEGMENTS=len(segments), BLOCKS=dense, WIDTH=width)
        device.launch(kernel, values, (blocks,), THREADS, arguments, together=blocks > 1)
