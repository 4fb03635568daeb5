"""Numbers on their way to a model's scale, and back."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lodtrain.data.blocks import blocks
from lodtrain.data.fields.options import NumericOptions
from lodtrain.data.numbers import LARGEST
from lodtrain.lod import Array, Level, LoDTensor


class Scaler(NamedTuple):
    """Each channel's mean and standard deviation in train, after the field's transform."""

    options: NumericOptions
    mean: Array
    std: Array

    @classmethod
    def fit(cls, name: str, options: NumericOptions, rows: Array) -> Scaler:
        def parts() -> Iterator[Array]:
            return (np.arcsinh(it) if options.transform else it for it in blocks(rows))

        count = np.sum([np.count_nonzero(~np.isnan(it), axis=0) for it in blocks(rows)], axis=0)
        if not count.all():
            raise options.error(f"a column of {name!r} has no value anywhere in train. Remove that column")
        mean = sum(np.nansum(it, axis=0) for it in parts()) / count
        variance = sum(np.nansum(np.square(it - mean), axis=0) for it in parts()) / count
        return cls(options, mean, _usable(np.sqrt(variance), mean))

    def apply(self, values: LoDTensor) -> Array:
        """Transformed, filled, and under `scale: train` standardised, as float64."""
        rows = np.arcsinh(values.rows) if self.options.transform else values.rows
        if np.isnan(rows).any():
            if self.options.missing in (None, "previous") and values.levels:
                rows = _carried_forward(rows, values.levels[0])
            rows = np.where(np.isnan(rows), 0.0 if self.options.missing == "zero" else self.mean, rows)
        if self.options.scale != "train":
            return rows
        scaled: Array = (rows - self.mean) / self.std
        return scaled.clip(-LARGEST, LARGEST)

    def undo(self, rows: Array) -> Array:
        if self.options.scale == "example":
            raise self.options.error("a target cannot be scaled by example. Use train or none", "scale")
        rows = np.asarray(rows, np.float64)
        if self.options.scale == "train":
            rows = rows * self.std + self.mean
        limit = np.arcsinh(LARGEST)
        return np.sinh(np.clip(rows, -limit, limit)) if self.options.transform else rows


def standardised(rows: Array, level: Level) -> Array:
    """Each sequence on its own scale."""
    if not level.total:
        return rows
    filled = level.lengths > 0
    starts, lengths = level.offsets[:-1][filled], level.lengths[filled]
    mean = np.add.reduceat(rows, starts, dtype=np.float64) / lengths[:, None]
    centred = rows - mean.repeat(lengths, axis=0)
    std = np.sqrt(np.add.reduceat(centred * centred, starts) / lengths[:, None])
    scaled: Array = centred / _usable(std, mean).repeat(lengths, axis=0)
    return scaled


def _usable(std: Array, mean: Array) -> Array:
    """A constant channel gets scale 1, also where rounding leaves it a trace of spread."""
    return np.where(std > 1e-10 * np.abs(mean), std, 1.0)


def _carried_forward(rows: Array, level: Level) -> Array:
    """A gap takes the value before it in its own sequence; one at the start stays a gap."""
    stays = ~np.isnan(rows) | (level.positions == 0)[:, None]
    sources = np.maximum.accumulate(np.where(stays, np.arange(len(rows))[:, None], 0), axis=0)
    return np.take_along_axis(rows, sources, axis=0)
