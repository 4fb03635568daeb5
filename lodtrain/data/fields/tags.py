"""The `tags` field: a class for each token or step of another field."""

from __future__ import annotations

import numpy as np

from lodtrain.data.cells import as_text, normalized, words
from lodtrain.data.example import Example
from lodtrain.data.fields.base import FUTURE_HELP
from lodtrain.data.fields.symbols import SymbolCollector, SymbolOptions
from lodtrain.options import option


class Tags(SymbolOptions, type="tags"):
    """A class for each token or step."""

    tags_steps = True

    future: bool = option(FUTURE_HELP, default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _TagCollector(name, self.columns(name), levels=1)


class _TagCollector(SymbolCollector):
    def add(self, example: Example) -> None:
        cell = self._listed(example[self.columns[0]], example)
        parts = cell if isinstance(cell, list | tuple | np.ndarray) else words(as_text(cell))
        tags = [normalized(as_text(part).strip()) for part in parts]
        if "" in tags:
            raise self._error("the tag is empty", self.columns[0], example.place(tags.index("")))
        self.lengths[0].append(len(tags))
        self.extend_classes(tags, example)
