"""Putting a group's rows in order of time, and missing steps back between them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import final

import numpy as np

from lodtrain.data.conventions import Reading
from lodtrain.data.example import Example, Steps
from lodtrain.data.numbers import Mark
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.sort_keys import clock_went_back, read_times
from lodtrain.data.times import GAP, HOUR, Step, are_dated, find_step, make_times
from lodtrain.errors import UserError, Where, log
from lodtrain.lod import Array, Level

_CLOCK_STEPS_BACK = "steps back here, as when summer time ends, so the rows stay in the order they have"
_MOST_ADDED = 10  # times the rows that a series has


@final
class Timeline:
    """The times of one file or split. `texts` holds each distinct one, with the first place that has it."""

    def __init__(
        self, texts: Mapping[str, Where], options: DataOptions, reading: Reading, dialect: Mark | None
    ) -> None:
        self._options, self._reading = options, reading
        self._keys, self._offsets, self._form = read_times(texts, options, reading, dialect)
        self._added = 0
        self._first_added = Where()

    def sort(self, texts: Sequence[str], places: Sequence[Where]) -> tuple[Sequence[int], Array]:
        """The order of a group's rows, and their times in that order."""
        keys = moved = [self._keys[text] for text in texts]
        if turn := _across_clock_changes(texts, keys):
            moved, row = turn
            self._warn_once(places[row], _CLOCK_STEPS_BACK)
        order = sorted(range(len(texts)), key=moved.__getitem__)
        moments = np.array(moved, np.float64)
        offsets = self._offsets_of(texts) + np.array(keys, np.float64) - moments
        return order, make_times(moments[order], offsets[order], self._form)

    def as_given(self, texts: Sequence[str]) -> Array:
        moments = np.array([self._keys[text] for text in texts], np.float64)
        return make_times(moments, self._offsets_of(texts), self._form)

    def _offsets_of(self, texts: Sequence[str]) -> Array:
        return np.array([self._offsets.get(text, 0.0) for text in texts])

    def settle_step(self, series: Sequence[Array], where: Where) -> None:
        """Train's step holds for every later file."""
        reading, found = self._reading, find_step(series)
        step = reading.step = reading.step or found
        if not step or not found:
            return
        if (step.unit == "number") == are_dated(series[0]):
            own, trained = ("dates", "numbers") if step.unit == "number" else ("numbers", "dates")
            problem = f"{self._options.order_by!r} holds {own} here, and {trained} in train"
            raise UserError(f"{problem}. Write it as train does", where)
        if not any((np.rint(step.between(times)) == 1).any() for times in series):
            self._warn_once(where, f"steps by {found} here, and by {step} in train")

    def regular(self, example: Example) -> Example:
        """A window counts rows. So missing steps are put back, or else it is said that some are uneven."""
        step, times, window = self._reading.step, example.times, self._options.window
        if times is None or window is None or len(times) < 2:
            return example
        if (repeats := times[:, GAP] == 0).any():
            message = "repeats an earlier row's. If there are several series, set data.group_by"
            self._warn_once(example.place(int(repeats.argmax())), message)
        if step is None or not (gaps := step.skipped(times) > 0).any():
            return example
        where = example.place(int(gaps.argmax()) + 1)
        if window.grid:
            return self._on_grid(example, times, step, where)
        advice = "Windows count rows, not time. To put missing steps back, set data.window.grid"
        self._warn_once(where, f"leaves a gap before this row. {advice}")
        return example

    def _on_grid(self, example: Example, times: Array, step: Step, where: Where) -> Example:
        spans = np.append(step.skipped(times), 0) + 1
        if spans.sum() > (_MOST_ADDED + 1) * len(times) + 1000:
            raise UserError(
                f"steps of {step} would add {spans.sum() - len(times):,.0f} rows to {len(times):,}. Correct "
                "this time, or remove data.window.grid",
                example.place(int(spans.argmax()) + 1),
            )
        grid = Level.from_lengths(spans)
        self._first_added = self._first_added if self._added else where
        self._added += grid.total - len(times)
        sources = np.where(grid.positions, -1, grid.owners).tolist()
        # An error about a missing step names the row after it.
        places = [example.place(row) for row in (grid.owners + (grid.positions > 0)).tolist()]
        cells = [
            Steps(None if row < 0 else cell[row] for row in sources)
            if isinstance(cell, list | tuple | np.ndarray) and len(cell) == len(times)
            else cell
            for cell in example.cells
        ]
        return example.holding(cells, places, step.extended(times, grid.owners, grid.positions))

    def announce(self) -> None:
        if self._added and self._reading.is_news("", "grid"):
            log.info(
                f"{self._first_added}: put back {self._added:,} missing step(s) of {self._reading.step}, the "
                "first before this row. Each field fills them as its `missing` says"
            )

    def _warn_once(self, where: Where, message: str) -> None:
        if self._reading.is_news("", message):
            log.warning(f"{where}: {self._options.order_by!r} {message}")


def _across_clock_changes(times: Sequence[str], keys: Sequence[float]) -> tuple[list[float], int] | None:
    """Keys that keep rising where a clock was set back, and the first such row.

    Only the order of the rows tells the repeated hour apart, so they must be in order otherwise, either way.
    """
    if list(keys) == sorted(keys):
        return None
    for order in (range(len(keys)), range(len(keys))[::-1]):
        if turns := _clock_changes(times, keys, order):
            moved = [key + HOUR * bisect_right(turns, order.index(row)) for row, key in enumerate(keys)]
            return moved, order[turns[0]]
    return None


def _clock_changes(times: Sequence[str], keys: Sequence[float], order: range) -> list[int]:
    """The positions in `order` at which the clock went back, unless the rows are otherwise unsorted."""
    turns: list[int] = []
    for position, (before, row) in enumerate(pairwise(order), 1):
        if keys[row] < keys[before]:
            is_same_night = bool(turns) and keys[row] - keys[order[turns[-1]]] < 24 * HOUR
            if is_same_night or not clock_went_back(times[row], keys[row], keys[before]):
                return []
            turns.append(position)
    return turns
