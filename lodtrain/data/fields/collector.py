"""Cells become flat arrays as they are read, so that no example outlives its line."""

from __future__ import annotations

import itertools
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, final

import numpy as np

from lodtrain.data.blocks import Pile, joined, level_of, pieces
from lodtrain.data.cells import as_text, normalized, split_series, words, written_list
from lodtrain.data.example import Case, Column, Example, Steps
from lodtrain.data.fields.options import FieldOptions, Label, Labels, Number, Series, Tags, Tokens
from lodtrain.data.numbers import NumberReader
from lodtrain.data.vocabulary import UNKNOWN
from lodtrain.errors import UserError, Where
from lodtrain.lod import Array, Indices, LoDTensor, tensor

_LISTS = (list, tuple, np.ndarray)
_EXAMPLES_A_SPILL = 32


class Raw(NamedTuple):
    """A field before fitting: indices into `symbols`, or float64 rows with NaN for what is missing."""

    values: LoDTensor
    symbols: Sequence[str] = ()

    def take(self, examples: Indices) -> Raw:
        return Raw(joined(pieces(self.values, examples)), self.symbols)


class Collector(ABC):
    """Gathers one field over many examples."""

    def __init__(self, name: str, options: FieldOptions, levels: int, typecode: str) -> None:
        self.name = name
        self.columns = options.columns(name)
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


class _SymbolCollector(Collector):
    def __init__(self, name: str, options: FieldOptions, levels: int) -> None:
        super().__init__(name, options, levels, "i")
        self._ids = self._entries.tail
        self._symbols: dict[str, int] = defaultdict(itertools.count().__next__)

    def _extend(self, symbols: Iterable[str]) -> None:
        self._ids.extend(map(self._symbols.__getitem__, symbols))

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole()), list(self._symbols))


@final
class _TokenCollector(_SymbolCollector):
    def __init__(self, name: str, options: Tokens) -> None:
        super().__init__(name, options, options.lod_level)
        self._units = options.units
        self._lower = options.lower
        self._form: Literal["NFC", "NFD"] = "NFC" if options.normalize == "nfc" else "NFD"

    def add(self, example: Example) -> None:
        self._add(example[self.columns[0]], 0)

    def _clean(self, cell: Any) -> str:
        text = as_text(cell)
        return normalized(text.lower() if self._lower else text, self._form)

    def _add(self, cell: Any, depth: int) -> None:
        unit = self._units[depth]
        innermost = depth == len(self._units) - 1
        parts: Any
        if not isinstance(cell, _LISTS):
            parts = text = self._clean(cell)
            if unit == "words":
                parts = words(text)
            elif unit == "lines":
                parts = [line for line in (it.strip(" \t\r") for it in text.split("\n")) if line]
        elif unit == "chars":
            parts = " ".join(map(self._clean, cell))
        else:
            parts = [self._clean(it).strip(" \t") or UNKNOWN for it in cell] if innermost else cell
        self.lengths[depth].append(len(parts))
        if innermost:
            self._extend(parts)
        else:
            for part in parts:
                self._add(part, depth + 1)


@final
class _LabelCollector(_SymbolCollector):
    def add(self, example: Example) -> None:
        label = normalized(as_text(self._constant(example, self.columns[0])).strip())
        if not label:
            raise ValueError("the label is empty. Fill it in, or remove the example")
        self._ids.append(self._symbols[label])


@final
class _LabelsCollector(_SymbolCollector):
    def __init__(self, name: str, options: Labels) -> None:
        super().__init__(name, options, 1)
        self._separator = re.compile(re.escape(options.separator) if options.separator else "[,;|]")

    def add(self, example: Example) -> None:
        cell = self._constant(example, self.columns[0])
        if isinstance(cell, str):
            cell = written_list(cell.strip())
        parts = cell if isinstance(cell, _LISTS) else self._separator.split(as_text(cell))
        labels = [label for label in dict.fromkeys(normalized(as_text(it).strip()) for it in parts) if label]
        self.lengths[0].append(len(labels))
        self._extend(labels)


@final
class _TagCollector(_SymbolCollector):
    def add(self, example: Example) -> None:
        cell = example[self.columns[0]]
        parts = cell if isinstance(cell, _LISTS) else words(as_text(cell))
        tags = [normalized(as_text(it).strip()) for it in parts]
        if "" in tags:
            raise self._error("the tag is empty", self.columns[0], example.place(tags.index("")))
        self.lengths[0].append(len(tags))
        self._extend(tags)


@final
class _NumberCollector(Collector):
    def __init__(self, name: str, options: Number | Series, decimal: str | None, width: int | None) -> None:
        super().__init__(name, options, options.lod_level, "d")
        self._fills = options.missing is not None
        self._readers = [NumberReader(decimal) for _ in self.columns]
        self._width = width
        self._values = self._entries.tail

    def add(self, example: Example) -> None:
        blocks = [self._block(example, *pair) for pair in zip(self.columns, self._readers, strict=True)]
        if len({len(block) for block in blocks}) > 1:
            sizes = ", ".join(f"{it!r} {len(block)}" for it, block in zip(self.columns, blocks, strict=True))
            raise UserError(f"the columns of {self.name!r} differ in length: {sizes}", example.where)
        rows = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        if len(rows):
            self._width = self._width or rows.shape[1]
            if rows.shape[1] != self._width or not self._width:
                raise ValueError(f"{rows.shape[1]} values a row, but {self.name!r} has {self._width or 1}")
        if self.lengths:
            self.lengths[0].append(len(rows))
        self._values.frombytes(rows.tobytes())

    def _block(self, example: Example, column: Column, reader: NumberReader) -> Array:
        """One column's values as (steps, channels); a `number` has one step."""
        cell = example[column] if self.lengths else self._constant(example, column)
        if isinstance(cell, Case):
            if not self.lengths:
                raise ValueError(f"this is a series. Give {self.name!r} the type series")
            return np.asarray(cell)
        if isinstance(cell, str):
            cell = written_list(cell.strip())
        if not self.lengths:
            cell = [cell]
        elif isinstance(cell, str):
            cell = split_series(cell)
        elif not isinstance(cell, _LISTS):
            cell = [] if cell is None else [cell]
        reader.enter(example)
        rows: list[Any] = []
        try:
            for step in cell:
                rows.append(list(map(reader.read, step)) if isinstance(step, _LISTS) else reader.read(step))
        except ValueError as error:
            raise self._error(error, column, example.place(len(rows))) from None
        try:
            block = np.array(rows, np.float64).reshape(len(rows), -1 if rows else 1)
        except ValueError:
            raise ValueError("its steps do not all hold the same number of values") from None
        if not self._fills and np.isnan(block).any():
            rules = "previous, mean or zero" if self.lengths else "mean or zero"
            raise self._error(
                f"a number is missing. Fill it in, or set data.fields.{self.name}.missing to {rules}",
                column,
                example.place(int(np.isnan(block).any(axis=1).argmax())),
            )
        return block

    def finish(self) -> Raw:
        width = self._width or len(self.columns)
        return Raw(self._tensor(self._entries.whole().reshape(-1, width)))


@final
class Collection:
    """Gathers several fields, and checks that each example's tags line up with what they tag."""

    def __init__(
        self, fields: Mapping[str, FieldOptions], decimal: str | None, widths: Mapping[str, int]
    ) -> None:
        self.count = 0
        self._collectors = {name: _collector(name, it, decimal, widths) for name, it in fields.items()}
        self._tags = [name for name, it in fields.items() if isinstance(it, Tags)]
        self._tagged = [name for name, it in fields.items() if isinstance(it, Tokens | Series)]

    def add(self, example: Example, cuts: Mapping[str, slice] | None = None) -> None:
        """Add an example. `cuts` gives the steps to read for each field that takes only some."""
        for name, collector in self._collectors.items():
            try:
                collector.add(example.sliced(cuts[name]) if cuts and name in cuts else example)
            except ValueError as error:
                raise UserError(f"column {collector.columns[0]!r}: {error}", example.where) from None
        self.count += 1
        if self._tags and self._tagged and not cuts:
            self._check_tags(example)
        if not self.count % _EXAMPLES_A_SPILL:
            for collector in self._collectors.values():
                collector.spill()

    def _check_tags(self, example: Example) -> None:
        lengths = [self._collectors[name].lengths[0][-1] for name in self._tagged]
        for name in self._tags:
            tags, tagged = self._collectors[name], self._collectors[self._tagged[0]]
            if tags.lengths[0][-1] not in lengths:
                raise UserError(
                    f"{tags.lengths[0][-1]} tags in column {tags.columns[0]!r}, but column "
                    f"{tagged.columns[0]!r} has length {lengths[0]}. Each token needs one tag; "
                    "a target of another length is of type tokens",
                    example.where,
                )

    def finish(self) -> dict[str, Raw]:
        return {name: collector.finish() for name, collector in self._collectors.items()}


def _collector(name: str, options: FieldOptions, decimal: str | None, widths: Mapping[str, int]) -> Collector:
    if isinstance(options, Tokens):
        return _TokenCollector(name, options)
    if isinstance(options, Labels):
        return _LabelsCollector(name, options)
    if isinstance(options, Number | Series):
        return _NumberCollector(name, options, decimal, widths.get(name))
    return (_LabelCollector if isinstance(options, Label) else _TagCollector)(
        name, options, options.lod_level
    )
