"""The `series` field: floats at each step."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from lodtrain.data.backtest import carried_forward
from lodtrain.data.cells import split_series, written_list
from lodtrain.data.example import Case, Column, Example
from lodtrain.data.fields.base import FUTURE_HELP, Field, FieldOptions
from lodtrain.data.fields.numeric import Moments, NumericCollector, NumericField, NumericOptions, usable_std
from lodtrain.data.numbers import LARGEST
from lodtrain.lod import Array, Levels, LoDTensor, tensor
from lodtrain.options import option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

_FRAME = "@frame"


class _Leader(NamedTuple):
    """A field under `scale: window`, its number of columns, and where it has another field's."""

    name: str
    columns: int
    channels: list[int] | None  # None if the two have the same columns


class Series(NumericOptions, type="series"):
    """Floats at each step."""

    future: bool = option(FUTURE_HELP, default=False)
    follows: _Leader | None = None  # no option: `beside` finds it

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    @property
    def streams(self) -> bool:
        return not self.future and self.scale in ("train", "none")

    @property
    def leader(self) -> str | None:
        return self.follows.name if self.follows else None

    def check(self) -> None:
        super().check()
        if self.future and self.scale == "example":
            message = "a horizon's own statistics are unknown when predicting. Give its past scale: window"
            raise self.error(message, "scale")
        if self.has_gaps and not self.future and self.scale in ("example", "window"):
            raise self.error("only a target can skip a value, and a past is none. Use previous", "missing")

    def beside(self, name: str, fields: Mapping[str, FieldOptions], root: Path) -> Series:
        """A horizon follows its past's `scale: window`, unless it states another scale."""
        if not self.future or (self.scale != "window" and (self.scale == "none" or "scale" in self.places)):
            return self
        own = self.columns(name)
        for other, past in fields.items():
            held = past.columns(other)
            if isinstance(past, Series) and past.scale == "window" and not past.future and {*own} <= {*held}:
                if self.transform not in (None, past.transform):
                    raise self.error(f"this field follows the scale of {other!r}. Set it there", "transform")
                follows = _Leader(other, len(held), None if own == held else list(map(held.index, own)))
                return dataclasses.replace(self, scale="window", transform=past.transform, follows=follows)
        if self.scale == "window":
            raise self.error("no field under scale: window holds the past of these columns. Add one", "scale")
        return self

    def check_window(self, has_window: bool) -> None:
        if self.scale == "window" and not has_window:
            raise self.error("this needs data.window. To scale whole series, use example", "scale")

    def collector(self, name: str, width: int | None) -> NumericCollector:
        return _SeriesCollector(name, self, width)

    def field(self, name: str, fitted: Moments, steps: int | None) -> SeriesField:
        kind = {"example": SelfScaledSeries, "window": WindowScaledSeries}.get(self.scale, SeriesField)
        return kind(name, self, fitted, steps)


class _SeriesCollector(NumericCollector):
    fills = "previous, mean or zero"

    def block(self, example: Example, column: Column) -> Array:
        cell = example[column]
        if isinstance(cell, Case):
            return np.asarray(cell)
        if isinstance(cell, str):
            cell = written_list(cell.strip())
        if isinstance(cell, str):
            cell = split_series(cell)
        elif not isinstance(cell, list | tuple | np.ndarray):
            cell = [] if cell is None else [cell]
        return self._read(cell, example, column)


class SeriesField(NumericField):
    options: Series

    def _filled(self, rows: Array, levels: Levels) -> Array:
        if self.options.missing in (None, "previous"):
            rows = carried_forward(rows, levels[0])
        return super()._filled(rows, levels)

    def caption(self, value: Any) -> str:
        return f"{self.name}: {len(value):,} steps"

    def warning(self, train: LoDTensor, valid: LoDTensor | None) -> str | None:
        if not self.steps and train.levels[0].lengths.max() == 1:
            return f"every series of {self.name!r} has one step. If a row is a step, set data.group_by"
        return None


class SelfScaledSeries(SeriesField):
    """Each example is standardised by its own statistics. Windows overlap, so theirs wait for the batch."""

    @property
    def is_invertible(self) -> bool:
        return False

    def _encode(self, values: LoDTensor) -> LoDTensor:
        filled = tensor(self.scale(values), values.levels)
        return filled if self.steps else _standardised(filled)

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, None]:
        return _standardised(taken) if self.steps else taken, None

    def export(self, graph: Graph, x: Padded) -> Padded:
        centred, _, std = _export_moments(graph, super().export(graph, x), 1.0)
        return x.holding(graph("Div", centred, std))


class WindowScaledSeries(SeriesField):
    """A window's past and its horizon are standardised by the past's statistics, which are its frame.

    A dataset holds the transformed values. A batch also has the frames: the means, then the deviations.
    """

    def _encode(self, values: LoDTensor) -> LoDTensor:
        return tensor(self.scale(values), values.levels)

    def scale_in(self, feed: dict[str, LoDTensor]) -> None:
        values = feed[self.name]
        if not self.options.follows:
            feed[self.name + _FRAME] = tensor(np.hstack(_moments(values, self.fitted.std)))
        mean, std = (part.repeat(values.levels[0].lengths, axis=0) for part in self._frame(feed))
        rows = ((values.rows - mean) / std).clip(-LARGEST, LARGEST)
        feed[self.name] = tensor(rows.astype(np.float32), values.levels)

    def _frame(self, feed: Mapping[str, LoDTensor]) -> tuple[Array, Array]:
        leader = self.options.follows
        mean, std = np.hsplit(feed[(leader.name if leader else self.name) + _FRAME].rows, 2)
        if not leader or leader.channels is None:
            return mean, std
        if mean.shape[1] != leader.columns:
            message = f"a column of {leader.name!r} has several channels, so give this field all its columns"
            raise self.options.error(message, "column")
        return mean[:, leader.channels], std[:, leader.channels]

    def _row_frames(self, feed: Mapping[str, LoDTensor]) -> list[Array]:
        """When predicting, a batch lacks the horizon."""
        steps = self.steps if self.options.future else feed[self.name].levels[0].lengths
        return [part.repeat(cast(int, steps), axis=0) for part in self._frame(feed)]

    def in_own_units(self, rows: Array, feed: Mapping[str, LoDTensor]) -> Array:
        mean, std = (np.expand_dims(part, tuple(range(1, rows.ndim - 1))) for part in self._row_frames(feed))
        return self.unscale(rows * std + mean)

    def spreads(self, feed: Mapping[str, LoDTensor]) -> Array:
        return np.asarray(self._row_frames(feed)[1] / self.fitted.std)

    def export(self, graph: Graph, x: Padded) -> Padded:
        x = super().export(graph, x)
        if self.options.follows:
            mean, std = self._export_frame(graph)
            return x.holding(graph("Div", graph("Sub", x.name, mean), std))
        centred, *frame = _export_moments(graph, x, self.fitted.std)
        graph.shared[self.name + _FRAME] = frame
        return x.holding(graph("Div", centred, frame[1]))

    def _export_frame(self, graph: Graph) -> list[str]:
        """Each part is (batch, 1, width)."""
        leader = self.options.follows
        frame = graph.shared[(leader.name if leader else self.name) + _FRAME]
        if not leader or leader.channels is None:
            return frame
        return [graph("Gather", part, leader.channels, axis=2) for part in frame]

    def export_unscale(self, graph: Graph, name: str) -> str:
        mean, std = self._export_frame(graph)
        return super().export_unscale(graph, graph("Add", graph("Mul", name, std), mean))


def _export_moments(graph: Graph, x: Padded, flat: Array | float) -> tuple[str, str, str]:
    """x less its mean, and what `_moments` gives."""
    count = graph.as_float(graph("Max", graph.length(x), 1))

    def mean(name: str) -> str:
        return graph("Div", graph("ReduceSum", graph.masked(x.holding(name)), [1]), count)

    first = graph.sliced(graph.masked(x), 0, 1, axis=1)
    shifted = graph("Sub", x.name, first)  # a constant channel is exactly 0
    centred = graph("Sub", shifted, mean(shifted))
    std = graph("Sqrt", mean(graph("Mul", centred, centred)))
    return centred, graph("Add", first, mean(shifted)), graph("Where", graph("Greater", std, 0.0), std, flat)


def _moments(series: LoDTensor, flat: Array | float) -> tuple[Array, Array]:
    """Each sequence's mean and standard deviation. `flat` stands in for that of a constant channel."""
    rows, level = series.rows, series.levels[0]
    mean, std = np.zeros((2, level.count, rows.shape[1]))
    if level.total:
        filled = level.lengths > 0
        starts, lengths = level.offsets[:-1][filled], level.lengths[filled]
        mean[filled] = np.add.reduceat(rows, starts, dtype=np.float64) / lengths[:, None]
        centred = rows - mean.repeat(level.lengths, axis=0)
        std[filled] = np.sqrt(np.add.reduceat(centred * centred, starts) / lengths[:, None])
    return mean, usable_std(std, mean, flat)


def _standardised(series: LoDTensor) -> LoDTensor:
    """Each sequence on its own scale, as float32."""
    mean, std = (part.repeat(series.levels[0].lengths, axis=0) for part in _moments(series, 1.0))
    return tensor(((series.rows - mean) / std).astype(np.float32), series.levels)


def past_channels(target: Field, past: Field) -> list[int]:
    """Where a field of the window's past holds each of a horizon's channels; nothing if it lacks one."""
    if not isinstance(past, SeriesField) or not target.options.in_future or past.options.in_future:
        return []
    wanted, held = target.options.columns(target.name), past.options.columns(past.name)
    if wanted == held:
        return list(range(target.width))
    return list(map(held.index, wanted)) if past.width == len(held) and {*wanted} <= {*held} else []
