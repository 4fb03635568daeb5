"""An example as a file holds it, before any field has read it."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.data.conventions import Reading
from lodtrain.data.numbers import Mark
from lodtrain.errors import UserError, Where, suggest
from lodtrain.lod import Array

Column: TypeAlias = int | str


def listed(columns: Column | list[Column]) -> list[Column]:
    return columns if isinstance(columns, list) else [columns]


def folded(name: str) -> str:
    """A column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


@final
class Header:
    """The columns of some examples: named cells, where an empty name can be reached by index only.

    The first `positional` cells also answer to an index; cells added from a path come after them.
    """

    def __init__(self, names: Sequence[str], positional: int = 0, decimal: Mark | None = None) -> None:
        self.names = list(names)
        self.positional = positional
        self.decimal = decimal  # what the file's dialect suggests for a number like 1,234
        self._found: dict[Column, int] = {}

    def matches(self, column: Column) -> list[int]:
        if isinstance(column, int) and -self.positional <= column < self.positional:
            return [column % self.positional]
        name = str(column)
        exact = [index for index, own in enumerate(self.names) if own == name]
        found = exact or [index for index, own in enumerate(self.names) if folded(own) == folded(name)]
        # An index that was typed on the command line arrives as text.
        return self.matches(int(name)) if not found and name == column and name.isdecimal() else found

    def index(self, column: Column, where: Where, option: str | None = None) -> int:
        """`option` is the one that names the column, unless a field does."""
        if column not in self._found:
            matches = self.matches(column)
            if len(matches) > 1:
                raise UserError(f"{len(matches)} columns are called {column!r}. Rename all but one", where)
            if not matches:
                missing = f"no column {column!r} for {option}" if option else f"no column {column!r}"
                raise UserError(f"{missing}. {self._advice(column, option)}", where)
            self._found[column] = matches[0]
        return self._found[column]

    def _advice(self, column: Column, option: str | None) -> str:
        named = [name for name in self.names if name]
        if not named:
            return f"The columns here have no names, and indices from 0 to {self.positional - 1}"
        listing = ", ".join(repr(name[:40]) for name in named[:40])
        nearest = suggest(str(column), named)
        remedy = "Rename one, or set " + (option or "the field's `column`")
        return f"The columns are {listing}. {nearest if nearest.startswith('Did') else remedy}"


@final
class Steps(list[Any]):
    """A cell gathered from several rows, one entry a row."""

    __slots__ = ()


@final
class Case(np.ndarray[Any, np.dtype[np.float64]]):
    """A cell of (steps, channels) that its reader has checked, and whose gaps it has reported."""


class Layout(NamedTuple):
    """A sentence of a column file as it was written, to write it back."""

    lines: list[str]
    first_line: int
    tokens: list[int]  # the lines that hold a token to tag
    conllu: bool
    text: str | None = None  # the sentence, if the file had it on one line


@final
@dataclasses.dataclass(slots=True)
class Example:
    """One example's raw cells. `example[column]` is a cell, and `key` its values of `group_by`."""

    header: Header
    cells: Sequence[Any]
    where: Where
    key: Mapping[str, Any] | None = None
    rows: Sequence[Where] = ()  # where each step came from, if rows were gathered
    layout: Layout | None = None
    times: Array | None = None  # of its steps, if `order_by` gives them; see data/times.py
    reading: Reading = dataclasses.field(init=False)  # `gather` sets it, before any field sees the example

    def __getitem__(self, column: Column) -> Any:
        return self.cells[self.header.index(column, self.where)]

    def kept(self, column: Column) -> Any:
        """A cell as plain JSON data. Gathered rows that all agree give their one value."""
        cell = self[column]
        if isinstance(cell, Steps) and self.rows and all(step == cell[0] for step in cell):
            return cell[0]
        if isinstance(cell, np.ndarray):
            return np.where(np.isnan(cell), np.array(None), cell).tolist()
        return cell

    def place(self, step: int) -> Where:
        """The line that holds a step."""
        if self.layout is not None and step < len(self.layout.tokens):
            return self.where._replace(line=self.layout.first_line + self.layout.tokens[step])
        return self.rows[step] if step < len(self.rows) else self.where

    def sliced(self, steps: slice) -> Example:
        cells = [cell[steps] if isinstance(cell, list | tuple | np.ndarray) else cell for cell in self.cells]
        return self.holding(cells, self.rows[steps], None if self.times is None else self.times[steps])

    def holding(self, cells: Sequence[Any], rows: Sequence[Where], times: Array | None) -> Example:
        """The same sequence with other steps."""
        other = Example(self.header, cells, self.where, self.key, rows, None, times)
        other.reading = self.reading
        return other
