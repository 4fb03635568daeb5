"""What some windows' series hold beyond a batch: their names, their times, and the truth as it was read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lodtrain.data.raw import Raw
from lodtrain.data.times import MOMENT, are_dated, written
from lodtrain.data.windows import Windows
from lodtrain.lod import Array, Indices, Level

# Beside its fields, a table may hold these notes. Only the first is kept without a window.
LINES = "@lines"  # each example's or series' file, line and group key. The first and last index its symbols
TIMES = "@times"  # those of each step
LENT = "@lent"  # each series' steps from before the split
TRUTH = "@truth/"  # and the name of a future field: its values in the column's own units


class Backtest(NamedTuple):
    """Values have the shape (windows, horizon, channels). `known` holds what is worked out once a split."""

    windows: Windows
    notes: Mapping[str, Raw]
    known: dict[tuple[str, int], Array]

    def ids(self) -> list[str]:
        """Each window's values of `group_by`, or else its file."""
        lines = self.notes[LINES]
        rows = lines.values.rows[self.windows.owners].tolist()
        return [lines.symbols[group] or lines.symbols[source] for source, _, group in rows]

    def times(self, ahead: Indices | int = 0) -> list[str | float]:
        """Of the steps so far after each window's last."""
        return written(self.notes[TIMES].values.rows[np.add.outer(self.windows.origins - 1, ahead).ravel()])

    def first_moments(self) -> Array | None:
        """That of each horizon's first step, if the times are dates."""
        rows = self.notes[TIMES].values.rows
        return rows[self.windows.origins, MOMENT] if are_dated(rows) else None

    def series(self, field: str) -> Array:
        """The field over all of the split's series, with no gap after a series' first value."""
        if (field, 0) not in self.known:
            values = self.notes[TRUTH + field].values
            self.known[field, 0] = carried_forward(values.rows, values.levels[0])
        return self.known[field, 0]

    def truth(self, field: str) -> Array:
        """NaN where a value is missing, and is to be left out."""
        return self.notes[TRUTH + field].values.rows.take(self.windows.origins[:, None] + self._ahead, axis=0)

    def past(self, field: str, window: int, steps: int) -> Array:
        origin = self.windows.origins[window]
        return self.series(field)[origin - min(steps, self.windows.pasts[window]) : origin]

    def naive(self, field: str, season: int) -> Array:
        """The last season again, or the last value where a series is shorter than that."""
        seasons = self._seasons(season)[:, None]
        return self.series(field)[self.windows.origins[:, None] - seasons + self._ahead % seasons]

    def naive_error(self, field: str, season: int) -> Array:
        """MASE's unit: the mean change over a season, in all of the series before each origin."""
        last, first = self.windows.origins, self.windows.series.offsets[self.windows.owners]
        seasonal, plain = ((sums := self._changes(field, lag))[last] - sums[first] for lag in (season, 1))
        total, count = np.where(seasonal[:, 1:] > 0, seasonal, plain).transpose(1, 0, 2)
        return np.asarray(total / np.maximum(count, 1), np.float64)[:, None]

    def _changes(self, field: str, lag: int) -> Array:
        """Running sums of the changes, and of their number."""
        if (field, lag) not in self.known:
            rows, series = self.series(field), self.windows.series
            changes = np.abs(rows - np.roll(rows, lag, axis=0))
            counts = (series.positions >= lag)[:, None] & ~np.isnan(changes)
            terms = np.stack([np.where(counts, changes, 0), counts], axis=1)
            # Extended precision, so that a small series is not lost after a huge one.
            self.known[field, lag] = np.insert(terms, 0, 0, axis=0).cumsum(axis=0, dtype=np.longdouble)
        return self.known[field, lag]

    def _seasons(self, season: int) -> Indices:
        return np.where(self.windows.pasts >= season, season, 1)

    @property
    def _ahead(self) -> Indices:
        return np.arange(self.windows.options.horizon)


def carried_forward(rows: Array, level: Level) -> Array:
    """A gap takes the value before it in its own sequence; one at the start stays a gap."""
    stays = ~np.isnan(rows) | (level.positions == 0)[:, None]
    sources = np.maximum.accumulate(np.where(stays, np.arange(len(rows))[:, None], 0), axis=0)
    return np.take_along_axis(rows, sources, axis=0)
