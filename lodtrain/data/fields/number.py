"""The `number` field: floats that describe a whole example."""

from __future__ import annotations

from typing import Literal

from lodtrain.data.cells import written_list
from lodtrain.data.example import Case, Column, Example
from lodtrain.data.fields.numeric import NumericCollector, NumericOptions
from lodtrain.lod import Array
from lodtrain.options import option


class Number(NumericOptions, type="number"):
    """Floats that describe the whole example."""

    scale: Literal["train", "none"] = option("Standardise by train's statistics, or not.", default="train")
    missing: Literal["mean", "zero", "skip"] | None = option(
        "What fills a missing value; a target may skip it. Default: an error.", default=None
    )

    def collector(self, name: str, width: int | None) -> NumericCollector:
        return _NumberCollector(name, self, width)


class _NumberCollector(NumericCollector):
    fills = "mean or zero"

    def block(self, example: Example, column: Column) -> Array:
        cell = self._constant(example, column)
        if isinstance(cell, Case):
            raise ValueError(f"this is a series. Give {self.name!r} the type series")
        return self._read([written_list(cell.strip()) if isinstance(cell, str) else cell], example, column)
