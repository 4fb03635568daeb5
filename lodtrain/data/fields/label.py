"""The `label` field: one class an example."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from lodtrain.data.cells import as_text, normalized
from lodtrain.data.example import Example
from lodtrain.data.fields.symbols import SymbolCollector, SymbolField, SymbolOptions
from lodtrain.data.fields.tags import TagCollector
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.lod import LoDTensor, tensor
from lodtrain.options import option


class Label(SymbolOptions, type="label"):
    """One class."""

    stratifies = True

    per_window: Literal["last", "commonest"] | None = option(
        "For a class that changes from row to row: which of its rows' classes a window has.", default=None
    )

    @property
    def has_steps(self) -> bool:
        return self.per_window is not None

    def check_window(self, has_window: bool) -> None:
        if self.per_window and not has_window:
            raise self.error("this needs data.window, as in {length: 64, stride: 32}", "per_window")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        columns = self.columns(name)
        return TagCollector(name, columns) if self.per_window else _LabelCollector(name, columns, levels=0)

    def field(self, name: str, fitted: Vocabulary, steps: int | None) -> SymbolField:
        return (_WindowLabel if self.per_window else SymbolField)(name, self, fitted, steps)


class _WindowLabel(SymbolField):
    """A dataset holds a class for each step."""

    options: Label
    is_packed: ClassVar[bool] = True

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, None]:
        ids, level = taken.rows[:, 0], taken.levels[0]
        if self.options.per_window == "last":
            return tensor(ids[level.offsets[1:] - 1, None]), None
        counts = np.zeros((level.count, len(self.vocabulary) + len(unseen)), np.int64)
        np.add.at(counts, (level.owners, ids), 1)
        return tensor(counts.argmax(axis=1)[:, None]), None


class _LabelCollector(SymbolCollector):
    def add(self, example: Example) -> None:
        label = normalized(as_text(self._constant(example, self.columns[0])).strip())
        if not label:
            raise ValueError("the label is empty. Fill it in, or remove the example")
        self.extend_classes([label], example)
