"""Launching the kernels that have a twin in reference/, which says what each computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import final

import numpy as np

from lodtrain.backends.cuda.device import THREADS, Device, packed
from lodtrain.backends.reference.dense import DenseKernels
from lodtrain.backends.reference.pooling import Pooling
from lodtrain.backends.reference.rowwise import Activation
from lodtrain.backends.reference.update import Segment
from lodtrain.lod import Array, Level


def _int64(ids: Array) -> Array:
    return ids.astype(np.int64, copy=False)


def _owners(level: Level) -> Array:
    return level.owners


@final
class Kernels:
    def __init__(self, device: Device) -> None:
        self._device = device

    def take_rows(self, table: Array, ids: Array, out: Array) -> None:
        self._device.each_entry("rows.take_rows", out, table, _int64(ids), None, out, self._device.refusals())

    def add_rows(self, rows: Array, ids: Array, out: Array) -> None:
        device, ids = self._device, _int64(ids)
        blocks = min(len(rows), len(out), 2 * device.processors)  # few, since each reads all the ids
        device.launch("rows.add_rows", out, (blocks,), THREADS, packed((rows, ids, out)), shared=THREADS // 8)

    def merge_rows(self, first: Array, second: Array, places: Array, out: Array) -> None:
        if out.ndim == 2 and out.dtype.kind == "f":
            self._device.each_entry("rows.merge_rows", out, first, second, places, out)
        else:  # the twin's indexing works on CuPy's arrays too
            DenseKernels.merge_rows(first, second, places, out)

    def activate(self, activation: Activation, x: Array, out: Array) -> None:
        self._device.each_entry("rowwise.activate", out, activation, x, out)

    def activate_backward(self, activation: Activation, y: Array, gradient: Array, out: Array) -> None:
        self._device.each_entry("rowwise.activate_backward", out, activation, y, gradient, out)

    def normal_cdf(self, x: Array, out: Array) -> None:
        self._device.each_entry("rowwise.normal_cdf", out, x, out)

    def dropout(self, x: Array, keys: Array, salt: int, probability: float, out: Array) -> None:
        threshold, scale = int(probability * 2**32), 1 / (1 - probability)
        self._device.each_entry("rowwise.dropout", out, x, _int64(keys), salt, threshold, scale, out)

    def normalize(self, x: Array, epsilon: float, scale: Array, out: Array) -> None:
        self._device.each_row("rowwise.normalize", x, x, float(epsilon), scale, out)

    def normalize_backward(self, y: Array, scale: Array, gradient: Array, out: Array) -> None:
        self._device.each_row("rowwise.normalize_backward", y, y, scale, gradient, out)

    def log_sum_exp(self, logits: Array, out: Array) -> None:
        self._device.each_row("rowwise.log_sum_exp", logits, logits, out)

    def cross_entropy(
        self, logits: Array, labels: Array, smoothing: float, log_sums: Array, out: Array
    ) -> None:
        arguments = (logits, _int64(labels), float(smoothing), log_sums, out)
        self._device.each_row("rowwise.cross_entropy", logits, *arguments)

    def cross_entropy_backward(
        self, logits: Array, labels: Array, smoothing: float, log_sums: Array, gradient: Array, out: Array
    ) -> None:
        arguments = (logits, _int64(labels), float(smoothing), log_sums, gradient, out)
        self._device.each_entry("rowwise.cross_entropy_backward", out, *arguments)

    def pool(self, pooling: Pooling, x: Array, level: Level, out: Array) -> None:
        self._device.each_entry("pooling.pool", out, x, self._device.offsets(level), pooling, out)

    def pool_backward(self, pooling: Pooling, gradient: Array, level: Level, out: Array) -> None:
        offsets = self._device.offsets(level)
        self._device.each_entry("pooling.pool_backward", gradient, gradient, offsets, pooling, out)

    def add_repeated(self, rows: Array, level: Level, out: Array) -> None:
        owners = self._device.table(level, _owners)
        self._device.each_entry("rows.take_rows", out, rows, owners, out, out, None)

    def pool_max(self, x: Array, level: Level, winners: Array, out: Array) -> None:
        self._device.each_entry("pooling.pool_max", out, x, self._device.offsets(level), winners, out)

    def pool_max_backward(self, gradient: Array, level: Level, winners: Array, out: Array) -> None:
        offsets = self._device.offsets(level)
        self._device.each_entry("pooling.pool_max_backward", gradient, gradient, offsets, winners, out)

    def dilated_features(self, x: Array, level: Level, groups: Array, kernels: Array, out: Array) -> None:
        self._device.each_entry(
            "dilated.dilated_features", out, x, self._device.offsets(level), groups, kernels, out
        )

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
        inputs = (scores, device.offsets(level), transition, _int64(tags), alpha, beta)
        outputs = (d_scores, d_transitions, out, device.refusals())
        device.each_block("lattices.crf_loss", out, level.count, transition.size, *inputs, *outputs)

    def crf_decode(self, scores: Array, level: Level, transition: Array, out: Array) -> None:
        device = self._device
        best, sources = device.empty(scores.shape, scores.dtype), device.empty(scores.shape, np.int32)
        arguments = (scores, device.offsets(level), transition, best, sources, out)
        device.each_block("lattices.crf_decode", scores, level.count, scores.shape[1], *arguments)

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
        inputs = (logits, log_sums, device.offsets(frames), _int64(labels), device.offsets(label_level))
        rest = (int(blank), alpha, beta, d_logits, out, device.refusals())
        device.each_block(
            "lattices.ctc_loss", out, frames.count, max(states, logits.shape[1]), *inputs, *rest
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
        blocks = min(device.processors if device.cooperative else 1, -(-len(values) // THREADS))
        table = np.array([(segment.stop, *segment.update) for segment in segments], np.float64)
        first_slot, second_slot = [*slots, None, None][:2]
        vectors = (values, gradient, first_slot, second_slot, losses.astype(values.dtype, copy=False))
        numbers = (device.to_device(table), float(clip_norm or 0), step)
        scratch = (device.empty((blocks, 2), np.float64), device.xp.zeros((1,), np.uint32))
        arguments = packed((*vectors, *numbers, fault, norm, *scratch))
        device.launch(
            "update.clip_and_update", values, (blocks,), THREADS, arguments, 8 * THREADS, blocks > 1
        )
