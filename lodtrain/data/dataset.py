"""A split held as flat arrays, and the batches taken from it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import TypeAlias, final

import numpy as np

from lodtrain.data.backtest import LENT, LINES, TIMES, TRUTH, Backtest
from lodtrain.data.batch import Batch
from lodtrain.data.blocks import blocks, joined, pieces
from lodtrain.data.fields import Field, Raw
from lodtrain.data.fields.base import scale_windows
from lodtrain.data.fields.numeric import NumericField
from lodtrain.data.schema import store_fields
from lodtrain.data.windows import Window, Windows
from lodtrain.errors import Where
from lodtrain.lod import Array, Indices, Level, LoDTensor, flatten, tensor

# The fields of some examples, by name, and the notes that backtest.py names.
Table: TypeAlias = dict[str, Raw]


def windows_of(table: Table, series: Level, window: Window) -> Windows:
    return Windows.over(series, window, table[LENT].values.rows[:, 0] if LENT in table else 0)


@final
class Dataset:
    """The examples of one split. A stream is one example, which `Lanes` cuts into batches.

    `unseen[field]` lists the classes that train lacks, in the order of their ids.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        tensors: Mapping[str, LoDTensor],
        unseen: Mapping[str, Sequence[str]],
        windows: Windows | None = None,
        stream: bool = False,
        fingerprint: str | None = None,
        notes: Table | None = None,
    ) -> None:
        self.fields = fields
        self.unseen = unseen
        self.stream = stream
        self._tensors = _sharing_levels(tensors)
        self._windows = windows
        self._fingerprint = fingerprint
        self._notes = notes or {}
        self._lines = self._notes.get(LINES)
        self._backtest = Backtest(windows, self._notes, {}) if windows else None

    @classmethod
    def encode(
        cls, fields: Mapping[str, Field], raw: Table, window: Window | None = None, stream: bool = False
    ) -> Dataset:
        encoded = {name: Raw(*field.encode(raw[name])) for name, field in fields.items()}
        for name, field in fields.items():
            if window and field.options.in_future and isinstance(field, NumericField):
                encoded[TRUTH + name] = Raw(joined(map(field.filled, pieces(raw[name].values))))
        return cls.from_table(fields, raw | encoded, window, stream)

    @classmethod
    def from_table(
        cls,
        fields: Mapping[str, Field],
        table: Table,
        window: Window | None,
        stream: bool,
        fingerprint: str | None = None,
    ) -> Dataset:
        """The inverse of `table`."""
        windows = None
        if window is not None:
            series = next(table[name].values.levels[0] for name, field in fields.items() if field.lod_level)
            windows = windows_of(table, series, window)
        tensors = {name: table[name].values for name in fields}
        unseen = {name: table[name].symbols for name in fields}
        notes = {name: raw for name, raw in table.items() if name[0] == "@" and (window or name != TIMES)}
        return cls(fields, tensors, unseen, windows, stream, fingerprint, notes)

    @property
    def table(self) -> Table:
        """The encoded arrays, before windows cut them. A field's `symbols` are its unseen classes."""
        fields = {name: Raw(values, self.unseen[name]) for name, values in self._tensors.items()}
        return fields | self._notes

    @property
    def backtest(self) -> Backtest | None:
        """That of all the windows, if the examples are windows."""
        return self._backtest

    def where(self, example: int) -> Where:
        """The line on which an example starts. A window or a stream has none."""
        if self._lines is None or self._windows:
            return Where()
        source, line, _ = self._lines.values.rows[example].tolist()
        return Where(self._lines.symbols[source], line or None)

    def key(self, example: int) -> str:
        """What tells a person which example this is: its values of `group_by`, or else `where`."""
        if backtest := self._backtest_of(np.array([example])):
            return f"{backtest.ids()[0]}, up to {backtest.times()[0]}"
        group = self._lines.symbols[self._lines.values.rows[example, 2]] if self._lines else ""
        return group or str(self.where(example))

    def __len__(self) -> int:
        if self._windows is not None:
            return len(self._windows.origins)
        first = next(iter(self._tensors.values()))
        return first.levels[0].count if first.levels else len(first.rows)

    def __getitem__(self, name: str) -> LoDTensor:
        """A field over the whole split. Ids may be int32. With windows this copies every one of them."""
        if self._windows is None and not self.fields[name].is_packed:
            return self._tensors[name]
        needed = {own: self.fields[own] for own in (self.fields[name].options.leader, name) if own}
        alone = Dataset(needed, {own: self._tensors[own] for own in needed}, self.unseen, self._windows)
        return alone.take(np.arange(len(self))).feed[name]

    def lengths(self, name: str | None = None) -> Indices:
        """The rows that each example has in a field; by default in the first that is a sequence."""
        name = name or next((key for key, field in self.fields.items() if field.lod_level), None)
        if name is None or not self.fields[name].lod_level:
            return np.ones(len(self), np.int64)
        levels = self._tensors[name].levels
        if self._windows is None:
            return flatten(levels).lengths
        starts, ends = self._windows.bounds(self.fields[name].options.in_future)
        for level in levels[1:]:
            starts, ends = level.offsets[starts], level.offsets[ends]
        return ends - starts

    def take(self, examples: Indices) -> Batch:
        """The chosen examples, in that order. Fields of equal lengths share their Level objects."""
        examples = np.asarray(examples, np.int64)
        feed = self._gather(examples)
        missed = {}
        for name, field in self.fields.items():
            feed[name], left_out = field.finish(feed[name], self.unseen.get(name, ()))
            if left_out is not None:
                missed[name] = left_out
        scale_windows(self.fields.values(), feed)
        return Batch(feed, examples, self.unseen, missed, self._backtest_of(examples))

    def _backtest_of(self, examples: Indices) -> Backtest | None:
        whole = self._backtest
        return whole and whole._replace(windows=whole.windows.take(examples))

    def select(self, examples: Indices) -> Dataset:
        """A dataset of only the chosen examples, as a training filter leaves it."""
        if self._windows is None:
            notes = {name: raw.take(examples) for name, raw in self._notes.items()}
            return Dataset(self.fields, self._gather(examples), self.unseen, stream=self.stream, notes=notes)
        return Dataset(
            self.fields, self._tensors, self.unseen, self._windows.take(examples), notes=self._notes
        )

    def fingerprint(self) -> str:
        """A digest of the content, which does not depend on the files' names or encoding."""
        if self._fingerprint:
            return self._fingerprint
        digest = hashlib.sha256(json.dumps([store_fields(self.fields), dict(self.unseen)]).encode())
        arrays: list[Array] = [] if self._windows is None else [self._windows.bounds(in_future=False)[0]]
        for values in self._tensors.values():
            arrays += [values.rows, *(level.offsets for level in values.levels)]
        for array in arrays:
            digest.update(repr(array.shape).encode())
            for block in blocks(array):
                digest.update(np.ascontiguousarray(widened(block)).reshape(-1).data)
        return digest.hexdigest()

    def _gather(self, examples: Indices) -> dict[str, LoDTensor]:
        windows = self._windows and self._windows.take(examples)
        owners = examples if windows is None else windows.owners
        taken: dict[tuple[object, ...], tuple[Level, Indices]] = {}
        feed = {}
        for name, values in self._tensors.items():
            field = self.fields[name]
            chosen = owners
            levels: list[Level] = []
            path: tuple[object, ...] = (field.options.in_future, field.steps)
            for level in values.levels:
                path += (level,)
                if path not in taken:
                    if windows is not None and field.steps and not levels:
                        taken[path] = windows.steps(field.options.in_future)
                    else:
                        taken[path] = level.take(chosen)
                part, chosen = taken[path]
                levels.append(part)
            feed[name] = tensor(widened(values.rows.take(chosen, axis=0)), tuple(levels))
        return feed


def widened(rows: Array) -> Array:
    """A large field keeps its ids in half the room that a batch gives them."""
    return rows.astype(np.int64) if rows.dtype == np.int32 else rows


def _sharing_levels(tensors: Mapping[str, LoDTensor]) -> dict[str, LoDTensor]:
    known: list[Level] = []

    def shared(level: Level) -> Level:
        known.append(level)
        return next(earlier for earlier in known if earlier.matches(level))

    return {name: tensor(values.rows, tuple(map(shared, values.levels))) for name, values in tensors.items()}
