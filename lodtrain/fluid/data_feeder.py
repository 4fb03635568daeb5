"""From Python's lists to tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, final

import numpy as np

from lodtrain.fluid.core import LoDTensor, Place
from lodtrain.fluid.framework import Program, Variable, default_main_program


def create_lod_tensor(data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Place) -> LoDTensor:
    """From an array or a tensor of rows, or from a list of sequences, whose entries become a column."""
    if isinstance(data, list):
        if (lengths := [list(map(len, data))]) != recursive_seq_lens:
            raise ValueError(f"create_lod_tensor: the lengths are {lengths}, not {recursive_seq_lens}")
        data = np.array([entry for sequence in data for entry in sequence])[..., None]
    made = LoDTensor()
    made.set(data)
    made.set_recursive_sequence_lengths(recursive_seq_lens)
    if not made.has_valid_recursive_sequence_lengths():
        raise ValueError(f"create_lod_tensor: the lengths do not add up to the {made.shape()[0]} rows")
    return made


def create_random_int_lodtensor(
    recursive_seq_lens: Sequence[Sequence[int]], base_shape: Sequence[int], place: Place, low: int, high: int
) -> LoDTensor:
    """Ids from low to high, both included, drawn by NumPy's global generator."""
    ids = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape]).astype(np.int64)
    return create_lod_tensor(ids, recursive_seq_lens, place)


@final
class DataFeeder:
    """Turns examples, each with an entry for every variable, into a feed."""

    def __init__(
        self, feed_list: Iterable[Variable | str], place: Place, program: Program | None = None
    ) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(entry) if isinstance(entry, str) else entry for entry in feed_list]
        self._place = place

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        examples, feed = list(iterable), {}
        if wrong := {len(example) for example in examples} - {len(self._variables)}:
            raise ValueError(f"DataFeeder: an example has {min(wrong)} entries, not {len(self._variables)}")
        for place, variable in enumerate(self._variables):
            entries, lengths = [example[place] for example in examples], []
            for _ in range(variable.lod_level):
                lengths.append(list(map(len, entries)))
                entries = [entry for sequence in entries for entry in sequence]
            try:
                rows = np.array(entries, variable.dtype)
                if rows.ndim != len(variable.shape) and variable.shape.count(-1) < 2:
                    rows = rows.reshape(variable.shape)
            except ValueError as error:
                raise ValueError(f"DataFeeder: the examples do not fit {variable}: {error}") from None
            feed[variable.name] = create_lod_tensor(rows, lengths, self._place)
        return feed
