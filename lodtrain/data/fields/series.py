"""The `series` field: floats at each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lodtrain.data.cells import split_series, written_list
from lodtrain.data.example import Case, Column, Example
from lodtrain.data.fields.base import FUTURE_HELP
from lodtrain.data.fields.numeric import Moments, NumericCollector, NumericField, NumericOptions, usable_std
from lodtrain.lod import Array, Level, Levels, LoDTensor, tensor
from lodtrain.options import option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded


class Series(NumericOptions, type="series"):
    """Floats at each step."""

    future: bool = option(FUTURE_HELP, default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    @property
    def streams(self) -> bool:
        return not self.future and self.scale != "example"

    def check(self) -> None:
        super().check()
        if self.future and self.scale == "example":
            raise self.error("a horizon's own statistics are unknown when predicting. Use train", "scale")

    def collector(self, name: str, width: int | None) -> NumericCollector:
        return _SeriesCollector(name, self, width)

    def field(self, name: str, fitted: Moments, steps: int | None) -> SeriesField:
        return (SelfScaledSeries if self.scale == "example" else SeriesField)(name, self, fitted, steps)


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
    def _filled(self, rows: Array, levels: Levels) -> Array:
        if self.options.missing in (None, "previous"):
            rows = _carried_forward(rows, levels[0])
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
        x = super().export(graph, x)
        count = graph.as_float(graph("Max", graph.length(x), 1))

        def mean(name: str) -> str:
            return graph("Div", graph("ReduceSum", graph.masked(x.holding(name)), [1]), count)

        shifted = graph("Sub", x.name, graph.sliced(x.name, 0, 1, axis=1))  # a constant channel is exactly 0
        centred = graph("Sub", shifted, mean(shifted))
        std = graph("Sqrt", mean(graph("Mul", centred, centred)))
        return x.holding(graph("Div", centred, graph("Where", graph("Greater", std, 0.0), std, 1.0)))


def _standardised(series: LoDTensor) -> LoDTensor:
    """Each sequence on its own scale, as float32."""
    rows, level = series.rows, series.levels[0]
    if level.total:
        filled = level.lengths > 0
        starts, lengths = level.offsets[:-1][filled], level.lengths[filled]
        mean = np.add.reduceat(rows, starts, dtype=np.float64) / lengths[:, None]
        centred = rows - mean.repeat(lengths, axis=0)
        std = np.sqrt(np.add.reduceat(centred * centred, starts) / lengths[:, None])
        rows = centred / usable_std(std, mean).repeat(lengths, axis=0)
    return tensor(rows.astype(np.float32), series.levels)


def _carried_forward(rows: Array, level: Level) -> Array:
    """A gap takes the value before it in its own sequence; one at the start stays a gap."""
    stays = ~np.isnan(rows) | (level.positions == 0)[:, None]
    sources = np.maximum.accumulate(np.where(stays, np.arange(len(rows))[:, None], 0), axis=0)
    return np.take_along_axis(rows, sources, axis=0)
