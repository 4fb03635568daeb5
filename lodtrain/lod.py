"""LoD tensors: sequences of unequal length as flat rows plus offsets, and the order to step through them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]


class Level:
    """One level of offsets: sequence n holds entries offsets[n] up to offsets[n + 1] of the level below.

    Tensors that follow from one another share their Level objects, and so all that is cached here.
    """

    def __init__(self, offsets: Indices) -> None:
        self.offsets = offsets
        self.count = len(offsets) - 1
        self.total = int(offsets[-1])

    @classmethod
    def from_lengths(cls, lengths: ArrayLike) -> Level:
        sizes = np.asarray(lengths, np.int64)
        offsets = np.zeros(len(sizes) + 1, np.int64)
        sizes.cumsum(out=offsets[1:])
        return cls(offsets)

    @cached_property
    def lengths(self) -> Indices:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def owners(self) -> Indices:
        """For each entry, the sequence that holds it."""
        return np.arange(self.count).repeat(self.lengths)

    @cached_property
    def positions(self) -> Indices:
        """For each entry, its place in its sequence."""
        return np.arange(self.total) - self.offsets[:-1].repeat(self.lengths)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self)

    def spans(self) -> Iterator[slice]:
        return (slice(start, end) for start, end in pairwise(self.offsets.tolist()))

    def matches(self, other: Level) -> bool:
        return self is other or np.array_equal(self.offsets, other.offsets)

    def through(self, inner: Level) -> Level:
        """The level that leads from these sequences straight to the entries of the level below."""
        return Level(inner.offsets[self.offsets])

    def take(self, sequences: Indices) -> tuple[Level, Indices]:
        """The level of the chosen sequences, and the entries that they hold."""
        starts = self.offsets[sequences]
        lengths = self.offsets[sequences + 1] - starts
        taken = Level.from_lengths(lengths)
        return taken, np.arange(taken.total) + (starts - taken.offsets[:-1]).repeat(lengths)


class Schedule:
    """Sequences sorted longest first, so that those still running at any step are a prefix of `order`."""

    def __init__(self, level: Level) -> None:
        self.order = np.argsort(-level.lengths, kind="stable")
        self.sizes: list[int] = np.bincount(level.positions).tolist()
        self._first = level.offsets[:-1][self.order]
        self._last = level.offsets[1:][self.order] - 1

    def steps(self, reverse: bool = False) -> list[tuple[Indices, Indices]]:
        """For each step, the sequences still running and the row that each has reached."""
        return [
            (self.order[:size], self._last[:size] - step if reverse else self._first[:size] + step)
            for step, size in enumerate(self.sizes)
        ]


Levels: TypeAlias = tuple[Level, ...]


def flatten(levels: Levels) -> Level:
    """One level that leads from the outermost sequences straight to the entries of the innermost."""
    outer = levels[0]
    for inner in levels[1:]:
        outer = outer.through(inner)
    return outer


def take_levels(levels: Levels, sequences: Indices) -> tuple[Levels, Indices]:
    """The levels of the chosen outermost sequences, and the rows that they hold."""
    taken = []
    for level in levels:
        part, sequences = level.take(sequences)
        taken.append(part)
    return tuple(taken), sequences


class LoDTensor:
    """Rows, grouped into sequences by any number of levels of offsets, outermost first.

    `LoDTensor(rows, lod=[[0, 3, 9, 10]])` holds three sequences, of 3, 6 and 1 rows.
    """

    __slots__ = ("levels", "rows")
    rows: Array
    levels: Levels

    def __init__(self, rows: ArrayLike, lod: Sequence[ArrayLike] = ()) -> None:
        self.rows = np.asarray(rows)
        self.levels = tuple(_checked_level(offsets, depth) for depth, offsets in enumerate(lod))
        if self.levels and self.rows.ndim == 0:
            raise ValueError("LoDTensor: a single number has no rows to group into sequences")
        for depth, level in enumerate(self.levels):
            innermost = depth == len(self.levels) - 1
            below = len(self.rows) if innermost else self.levels[depth + 1].count
            if level.total != below:
                entries = "rows" if innermost else f"sequences in level {depth + 1}"
                raise ValueError(
                    f"LoDTensor: level {depth} ends at {level.total}, but there are {below} {entries}"
                )

    @classmethod
    def from_lengths(cls, rows: ArrayLike, lengths: Sequence[ArrayLike]) -> LoDTensor:
        """Build from each level's sequence lengths: `from_lengths(rows, [[3, 6, 1]])`."""
        return cls(rows, [np.cumsum([0, *np.asarray(level).tolist()]) for level in lengths])

    @property
    def lod(self) -> list[list[int]]:
        """The offsets of each level; empty for a dense tensor."""
        return [level.offsets.tolist() for level in self.levels]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.rows, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"LoDTensor({self.rows!r}, lod={self.lod})"


def tensor(rows: Array, levels: Levels = ()) -> LoDTensor:
    """A LoDTensor from parts that are known to fit, with no check and no copy."""
    made = LoDTensor.__new__(LoDTensor)
    made.rows = rows
    made.levels = levels
    return made


def take(source: LoDTensor, sequences: Indices) -> LoDTensor:
    """The chosen outermost sequences of a tensor on the host, or the chosen rows of a dense one."""
    levels, rows = take_levels(source.levels, sequences)
    return tensor(source.rows.take(rows, axis=0), levels)


def _checked_level(offsets: ArrayLike, depth: int) -> Level:
    values = np.asarray(offsets)
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise ValueError(f"LoDTensor: level {depth} must be a list of whole offsets, as in lod=[[0, 3, 5]]")
    values = values.astype(np.int64)
    if len(values) == 0 or values[0] != 0 or (values[1:] < values[:-1]).any():
        raise ValueError(
            f"LoDTensor: the offsets of level {depth} must start at 0 and never fall. "
            "For lengths, use LoDTensor.from_lengths"
        )
    return Level(values)
