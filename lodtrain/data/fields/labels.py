"""The `labels` field: a set of classes an example."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from lodtrain.data.batch import Batch
from lodtrain.data.cells import as_text, normalized, written_list
from lodtrain.data.example import Example
from lodtrain.data.fields.symbols import SymbolCollector, SymbolField, SymbolOptions
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.lod import Indices, Levels, LoDTensor, tensor
from lodtrain.options import option

NOT_IN_TRAIN = "(not in train)"


class Labels(SymbolOptions, type="labels"):
    """A set of classes."""

    separator: str | None = option("What stands between labels. Default: any of , ; |", default=None)

    def check(self) -> None:
        if self.separator == "":
            raise self.error("the separator is empty. For a space, write ' '", "separator")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _LabelsCollector(name, self)

    def field(self, name: str, fitted: Vocabulary, steps: int | None) -> LabelsField:
        return LabelsField(name, self, fitted, steps)


class _LabelsCollector(SymbolCollector):
    def __init__(self, name: str, options: Labels) -> None:
        super().__init__(name, options.columns(name), levels=1)
        self._separator = re.compile(re.escape(options.separator) if options.separator else "[,;|]")

    def add(self, example: Example) -> None:
        cell = self._listed(self._constant(example, self.columns[0]), example)
        if isinstance(cell, str):
            cell = written_list(cell.strip())
        parts = cell if isinstance(cell, list | tuple | np.ndarray) else self._separator.split(as_text(cell))
        labels = list(filter(None, dict.fromkeys(normalized(as_text(part).strip()) for part in parts)))
        self.lengths[0].append(len(labels))
        self.extend_classes(labels, example)


class LabelsField(SymbolField):
    """A dataset holds each set as a sequence of ids, and a batch as a multi-hot row."""

    dtype = "float32"
    is_multi_hot = True
    is_packed = True

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, Indices]:
        level, ids = taken.levels[0], taken.rows[:, 0]
        known = ids < self.width
        rows = np.zeros((level.count, self.width), np.float32)
        rows[level.owners[known], ids[known]] = 1
        return tensor(rows), np.bincount(level.owners[~known], minlength=level.count)

    def values(self, batch: Batch) -> list[Any]:
        sets = zip(batch.feed[self.name].rows, batch.missed[self.name].tolist(), strict=True)
        return [sorted(self.names(np.flatnonzero(row)) + [NOT_IN_TRAIN] * missed) for row, missed in sets]

    def written(self, value: Any) -> str:
        return ", ".join(value)

    def _count(self, batch: Batch) -> Indices:
        counts: Indices = batch.feed[self.name].rows.sum(axis=0, dtype=np.int64)
        return counts

    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        sets = tensor(generator.integers(0, 2, (count, self.width)).astype(np.float32))
        return sets, sets
