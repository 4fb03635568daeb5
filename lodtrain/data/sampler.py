"""An epoch's batches, as a pure function of the seed and the epoch: resuming only skips some."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import final

import numpy as np

from lodtrain.data.batch import Batch
from lodtrain.data.dataset import Dataset, widened
from lodtrain.data.vocabulary import BOUNDARY_ID
from lodtrain.lod import Indices, Level, tensor

NEXT = "@next"


def plan_batches(
    dataset: Dataset,
    *,
    batch_size: int | None = None,
    batch_tokens: int | None = None,
    shuffle: tuple[int, int] | None = None,
    lengths: Indices | None = None,
) -> list[Indices]:
    """The examples of each batch, for `dataset.take`. `shuffle` is (seed, epoch), or None for file order.

    A batch holds at most `batch_size` examples and `batch_tokens` rows: of the first sequence field, unless
    `lengths` are given. An example longer than that is a batch of its own.
    """
    count = len(dataset)
    if shuffle is None:
        order = np.arange(count)
    else:
        order = np.random.default_rng([key % 2**64 for key in shuffle]).permutation(count)
    size = batch_size or max(count, 1)
    if batch_tokens is None:
        return [order[start : start + size] for start in range(0, count, size)]
    lengths = dataset.lengths() if lengths is None else lengths
    offsets = Level.from_lengths(np.maximum(lengths[order], 1)).offsets
    cuts = [0]
    while (start := cuts[-1]) < count:
        fitting = int(offsets.searchsorted(offsets[start] + batch_tokens, side="right")) - 1
        cuts.append(min(max(fitting, start + 1), start + size))
    return [order[start:end] for start, end in pairwise(cuts)]


@final
class Lanes:
    """A stream cut into `lanes` consecutive parts, each read `bptt` tokens a batch. Evaluate with one lane.

    `lanes[i]` feeds the inputs under the field's name and the token after each under `<field>@next`.
    Every token is a target once, and the first input is `</s>`. Each batch has all the lanes, in the same
    order, so that state carries over; some may be empty in the last.
    """

    def __init__(self, dataset: Dataset, lanes: int, bptt: int) -> None:
        (self._name,) = dataset.fields
        self._tokens = dataset[self._name].rows
        self._bptt = bptt
        shortest, longer = divmod(len(self._tokens), lanes)
        self._examples = np.arange(lanes)
        self._lanes = Level.from_lengths(shortest + (self._examples < longer))

    def __len__(self) -> int:
        return -(-int(self._lanes.lengths[0]) // self._bptt)

    def __getitem__(self, index: int) -> Batch:
        if not 0 <= index < len(self):
            raise IndexError(f"Lanes: batch {index} of {len(self)}")
        done = index * self._bptt
        level = Level.from_lengths(np.clip(self._lanes.lengths - done, 0, self._bptt))
        targets = (self._lanes.offsets[:-1] + done).repeat(level.lengths) + level.positions
        inputs = self._tokens[targets - 1]
        if index == 0:
            inputs[0] = BOUNDARY_ID
        feed = {self._name: inputs, self._name + NEXT: self._tokens[targets]}
        return Batch({name: tensor(widened(rows), (level,)) for name, rows in feed.items()}, self._examples)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.__getitem__, range(len(self)))
