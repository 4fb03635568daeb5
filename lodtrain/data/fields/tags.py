"""The `tags` field: a class for each token or step of another field."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lodtrain.data.cells import as_text, normalized, words
from lodtrain.data.example import Column, Example
from lodtrain.data.fields.base import FUTURE_HELP
from lodtrain.data.fields.symbols import SymbolCollector, SymbolOptions
from lodtrain.data.vocabulary import BOUNDARY
from lodtrain.options import option


class Tags(SymbolOptions, type="tags"):
    """A class for each token or step."""

    tags_steps = True

    future: bool = option(FUTURE_HELP, default=False)
    next: bool = option("Hold the class of the step after each, and </s> at the last.", default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    @property
    def is_about_next_row(self) -> bool:
        return self.next

    def check_window(self, has_window: bool) -> None:
        if has_window and self.next:
            raise self.error("a window holds what follows it in its horizon. Use future: true", "next")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return TagCollector(name, self.columns(name), self.next)


class TagCollector(SymbolCollector):
    def __init__(self, name: str, columns: Sequence[Column], is_shifted: bool = False) -> None:
        super().__init__(name, columns, levels=1)
        self._is_shifted = is_shifted

    def add(self, example: Example) -> None:
        cell = self._listed(example[self.columns[0]], example)
        parts = cell if isinstance(cell, list | tuple | np.ndarray) else words(as_text(cell))
        tags = [normalized(as_text(part).strip()) for part in parts]
        if "" in tags:
            raise self._error("the tag is empty", self.columns[0], example.place(tags.index("")))
        self.lengths[0].append(len(tags))
        if self._is_shifted and tags:
            tags, example = [*tags[1:], BOUNDARY], example.sliced(slice(1, None))
        self.extend_classes(tags, example)
