"""Batches without gradients, cut so that one oversized example costs the others nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from lodtrain.data import Dataset, plan_batches
from lodtrain.lod import Indices
from lodtrain.model.network import Network

T = TypeVar("T")

TOO_LARGE = "the device has too little memory for this example. Shorten it, or split it"

_LETTERS_A_TOKEN = 8  # so many rows of an inner level count as one of the level above
_ROOM = 4  # a batch of a stated size may be so many times as long as a typical one


def batch_rows(network: Network) -> int:
    """Enough to be quick, with 8 MB in the widest layer, or up to 64 MB where that would be too few."""
    widest = max(variable.width for variable in network.program.variables.values())
    return max(min(2**21 // widest, 2048), min(2**24 // widest, 256), 1)


def example_rows(dataset: Dataset) -> Indices:
    """Each example's rows in its longest field."""
    rows = np.ones(len(dataset), np.int64)
    for name, field in dataset.fields.items():
        if field.lod_level:
            np.maximum(rows, dataset.lengths(name) // _LETTERS_A_TOKEN ** (field.lod_level - 1), out=rows)
    return rows


def plan_within(dataset: Dataset, rows: int, batch_size: int | None = None) -> list[Indices]:
    """Batches in file order, bounded by rows even if they have a size, so that a giant example runs alone."""
    lengths = example_rows(dataset)
    if batch_size:
        rows = max(rows, _ROOM * batch_size * int(np.median(lengths)))
    return plan_batches(dataset, batch_size=batch_size, batch_tokens=rows, lengths=lengths)


def within_memory(
    work: Callable[[Indices], T], plan: Iterable[Indices]
) -> Iterator[tuple[Indices, T | None]]:
    """Each batch with its result. One that runs out of memory is halved; a lone example then gives None."""
    for examples in plan:
        try:
            result = work(examples)
        except MemoryError:
            result = None  # and go on outside this block, since the error holds the failed run's arrays
        if result is None and len(examples) > 1:
            yield from within_memory(work, np.array_split(examples, 2))
        else:
            yield examples, result
