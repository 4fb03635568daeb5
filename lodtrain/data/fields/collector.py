"""Cells become flat arrays as they are read, so that no example outlives its line."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from lodtrain.data.blocks import Pile, level_of
from lodtrain.data.cells import normalized
from lodtrain.data.example import Column, Example, Steps
from lodtrain.data.raw import Raw
from lodtrain.errors import UserError, Where
from lodtrain.lod import Array, LoDTensor, tensor


class Collector(ABC):
    """Gathers one field over many examples: its entries, and in `lengths` those of each LoD level."""

    def __init__(self, name: str, columns: Sequence[Column], levels: int, typecode: str) -> None:
        self.name = name
        self.columns = columns
        self._entries = Pile(typecode)
        self._levels = [Pile("q") for _ in range(levels)]
        self.lengths = [pile.tail for pile in self._levels]

    @abstractmethod
    def add(self, example: Example) -> None:
        """Read the field's cells, or raise ValueError with a message for the user."""

    @abstractmethod
    def finish(self) -> Raw: ...

    def spill(self) -> None:
        for pile in (self._entries, *self._levels):
            pile.spill()

    def _tensor(self, rows: Array) -> LoDTensor:
        return tensor(rows, tuple(level_of(pile.whole()) for pile in self._levels))

    def _error(self, message: object, column: Column, where: Where) -> UserError:
        return UserError(f"column {column!r}: {message}", where)

    def _constant(self, example: Example, column: Column) -> Any:
        """A cell that describes the whole example. Gathered rows may leave it empty, but not disagree."""
        cell = example[column]
        if not isinstance(cell, Steps):
            return cell
        first = None
        for step, value in enumerate(cell):
            value = normalized(value.strip()) if isinstance(value, str) else value
            if first in (None, ""):
                first = value
            elif value != first and value not in (None, ""):
                raise self._error(
                    f"{value!r} here and {first!r} earlier in the same sequence, but {self.name!r} has one "
                    "value an example. For one a row, use type tags or series",
                    column,
                    example.place(step),
                )
        return first
