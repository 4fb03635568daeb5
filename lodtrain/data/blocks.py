"""Arrays that may be larger than memory: made a block at a time, and mapped from disk inside `spilling`.

What fits in one block takes the direct way.
"""

from __future__ import annotations

import math
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO, Any, final

import numpy as np

from lodtrain import lod
from lodtrain.lod import Array, Indices, Level, LoDTensor, flatten, tensor

BLOCK = 2**21  # entries
_SCRATCH: ContextVar[tuple[Path, ExitStack] | None] = ContextVar("scratch", default=None)


@contextmanager
def spilling(folder: Path) -> Iterator[None]:
    """Keep large arrays in nameless files in `folder`, each of which lives as long as its array."""
    with ExitStack() as files:
        files.callback(_SCRATCH.reset, _SCRATCH.set((folder, files)))
        yield


@final
class Pile:
    """A growing array. Append to `tail`, call `spill` now and then, and end with `whole`."""

    def __init__(self, typecode: str) -> None:
        self.tail: array[Any] = array(typecode)
        self._file: IO[bytes] | None = None

    def spill(self) -> None:
        if len(self.tail) >= BLOCK and (scratch := _SCRATCH.get()):
            folder, files = scratch
            self._file = self._file or files.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            # Not through a mapping, where a full disk would kill the process.
            self._file.write(self.tail)
            del self.tail[:]

    def add(self, values: Array) -> None:
        self.tail.frombytes(values.tobytes())
        self.spill()

    def whole(self) -> Array:
        if self._file is None:
            return np.frombuffer(self.tail, self.tail.typecode)
        with self._file as file:
            file.write(self.tail)
            file.flush()
            return np.asarray(np.memmap(file, self.tail.typecode, "r"))


def is_large(rows: Array) -> bool:
    return rows.size > BLOCK


def blocks(rows: Array) -> Iterator[Array]:
    """Consecutive views; at least one."""
    size = _rows_a_block(rows)
    return (rows[start : start + size] for start in range(0, max(len(rows), 1), size))


def stacked(parts: Iterable[Array]) -> Array:
    return joined(map(tensor, parts)).rows


def count_ids(ids: Array, size: int) -> Indices:
    """np.bincount, which would copy all of a mapped array."""
    return sum(
        (np.bincount(block.ravel(), minlength=size) for block in blocks(ids)), np.zeros(size, np.int64)
    )


def level_of(lengths: Array) -> Level:
    """Level.from_lengths, for any number of sequences."""
    if not is_large(lengths):
        return Level.from_lengths(lengths)
    offsets, end = Pile("q"), 0
    offsets.tail.append(0)
    for block in blocks(lengths):
        offsets.add(ends := end + block.cumsum())
        end = ends[-1]
    return Level(offsets.whole().view(np.int64))


def pieces(values: LoDTensor, examples: Indices | None = None) -> Iterator[LoDTensor]:
    """The chosen examples, by default all, in order and about a block of rows at a time; at least one."""
    if not is_large(values.rows):
        yield values if examples is None else lod.take(values, examples)
        return
    offsets = flatten(values.levels).offsets if values.levels else None
    every = range(len(values.rows) if offsets is None else len(offsets) - 1)
    size = _rows_a_block(values.rows)
    for start in range(0, max(len(every if examples is None else examples), 1), size):
        span = slice(start, start + size)
        chosen = np.arange(start, every[span].stop) if examples is None else examples[span]
        ends = np.arange(len(chosen)) if offsets is None else np.cumsum(offsets[chosen + 1] - offsets[chosen])
        for part in np.split(chosen, np.flatnonzero(np.diff(ends // size)) + 1):
            yield lod.take(values, part)


def joined(parts: Iterable[LoDTensor]) -> LoDTensor:
    """The examples of one or more tensors, one after the other."""
    rest = iter(parts)
    first, second = next(rest), next(rest, None)
    if second is None:
        return first
    rows, lengths = Pile(first.rows.dtype.char), [Pile("q") for _ in first.levels]
    for part in chain([first, second], rest):
        rows.add(part.rows)
        for pile, level in zip(lengths, part.levels, strict=True):
            pile.add(level.lengths)
    levels = tuple(level_of(pile.whole()) for pile in lengths)
    return tensor(rows.whole().reshape(-1, *first.shape[1:]), levels)


def _rows_a_block(rows: Array) -> int:
    return max(BLOCK // math.prod(rows.shape[1:]), 1)
