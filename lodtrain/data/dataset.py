"""A split held as flat arrays, and the batches taken from it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.data.batch import Batch
from lodtrain.data.blocks import blocks
from lodtrain.data.fields import Field, Raw
from lodtrain.data.options import Window
from lodtrain.data.schema import store_fields
from lodtrain.errors import Where
from lodtrain.lod import Array, Indices, Level, LoDTensor, flatten, tensor

# The fields of some examples, by name. Under LINES, a table may hold each example's file, line and
# group key. The first and the last index its symbols.
Table: TypeAlias = dict[str, Raw]
LINES = "@lines"


class Windows(NamedTuple):
    """Each window's series, and its first step counted over all series. No step is copied until taken."""

    owners: Indices
    starts: Indices
    length: int

    @classmethod
    def over(cls, series: Level, window: Window) -> Windows:
        room = series.lengths - window.length - window.horizon
        windows = Level.from_lengths(np.maximum(room // window.stride + 1, 0))
        starts = series.offsets[windows.owners] + windows.positions * window.stride
        return cls(windows.owners, starts, window.length)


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
        lines: Raw | None = None,
    ) -> None:
        self.fields = fields
        self.unseen = unseen
        self.stream = stream
        self._tensors = _sharing_levels(tensors)
        self._windows = windows
        self._fingerprint = fingerprint
        self._lines = lines

    @classmethod
    def encode(
        cls, fields: Mapping[str, Field], raw: Table, window: Window | None = None, stream: bool = False
    ) -> Dataset:
        encoded = {name: Raw(*field.encode(raw[name])) for name, field in fields.items()}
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
            windows = Windows.over(series, window)
        tensors = {name: table[name].values for name in fields}
        unseen = {name: table[name].symbols for name in fields}
        return cls(fields, tensors, unseen, windows, stream, fingerprint, table.get(LINES))

    @property
    def table(self) -> Table:
        """The encoded arrays, before windows cut them. A field's `symbols` are its unseen classes."""
        fields = {name: Raw(values, self.unseen[name]) for name, values in self._tensors.items()}
        return fields | ({LINES: self._lines} if self._lines else {})

    def where(self, example: int) -> Where:
        """The line on which an example starts. A window or a stream has none."""
        if self._lines is None:
            return Where()
        source, line, _ = self._lines.values.rows[example].tolist()
        return Where(self._lines.symbols[source], line or None)

    def key(self, example: int) -> str:
        """What tells a person which example this is: its values of `group_by`, or else `where`."""
        group = self._lines.symbols[self._lines.values.rows[example, 2]] if self._lines else ""
        return group or str(self.where(example))

    def __len__(self) -> int:
        if self._windows is not None:
            return len(self._windows.starts)
        first = next(iter(self._tensors.values()))
        return first.levels[0].count if first.levels else len(first.rows)

    def __getitem__(self, name: str) -> LoDTensor:
        """A field over the whole split. Ids may be int32. With windows this copies every one of them."""
        if self._windows is None and not self.fields[name].is_packed:
            return self._tensors[name]
        alone = Dataset({name: self.fields[name]}, {name: self._tensors[name]}, self.unseen, self._windows)
        return alone.take(np.arange(len(self))).feed[name]

    def lengths(self, name: str | None = None) -> Indices:
        """The rows that each example has in a field; by default in the first that is a sequence."""
        name = name or next((key for key, field in self.fields.items() if field.lod_level), None)
        if name is None or not self.fields[name].lod_level:
            return np.ones(len(self), np.int64)
        levels = self._tensors[name].levels
        if self._windows is None:
            return flatten(levels).lengths
        field = self.fields[name]
        starts = self._windows.starts + (self._windows.length if field.options.in_future else 0)
        ends = starts + (field.steps or 0)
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
        return Batch(feed, examples, self.unseen, missed)

    def select(self, examples: Indices) -> Dataset:
        """A dataset of only the chosen examples, as a training filter leaves it."""
        if self._windows is None:
            lines = self._lines and self._lines.take(examples)
            return Dataset(self.fields, self._gather(examples), self.unseen, stream=self.stream, lines=lines)
        owners, starts, length = self._windows
        chosen = Windows(owners[examples], starts[examples], length)
        return Dataset(self.fields, self._tensors, self.unseen, chosen)

    def fingerprint(self) -> str:
        """A digest of the content, which does not depend on the files' names or encoding."""
        if self._fingerprint:
            return self._fingerprint
        digest = hashlib.sha256(json.dumps([store_fields(self.fields), dict(self.unseen)]).encode())
        arrays: list[Array] = [] if self._windows is None else [self._windows.starts]
        for values in self._tensors.values():
            arrays += [values.rows, *(level.offsets for level in values.levels)]
        for array in arrays:
            digest.update(repr(array.shape).encode())
            for block in blocks(array):
                digest.update(np.ascontiguousarray(widened(block)).reshape(-1).data)
        return digest.hexdigest()

    def _gather(self, examples: Indices) -> dict[str, LoDTensor]:
        windows = self._windows
        owners = examples if windows is None else windows.owners[examples]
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
                        starts = windows.starts[examples] + (windows.length if field.options.in_future else 0)
                        cut = Level(np.arange(len(examples) + 1) * field.steps)
                        taken[path] = cut, (starts[:, None] + np.arange(field.steps)).ravel()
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
