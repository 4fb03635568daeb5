"""Where a split's series are cut into examples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lodtrain.lod import Indices, Level
from lodtrain.options import Count, Options, Size, option


class Window(Options):
    """How a long series is cut into examples."""

    length: Size = option("Steps that the model sees.")
    horizon: Count = option("Steps after them, held by the fields with `future: true`.", default=0)
    stride: Size = option("Steps from one window to the next.", default=1)
    min_length: Size | None = option(
        "The fewest steps of a window near the start of a series. Default: length.", default=None
    )
    season: Size | None = option(
        "The steps after which a series repeats itself. Default for MASE: found in train.", default=None
    )
    grid: bool = option("Put the steps that order_by skips back, as rows of missing values.", default=False)

    @property
    def shortest(self) -> int:
        """The fewest steps of a window's past."""
        return self.min_length or self.length

    def check(self) -> None:
        if self.shortest > self.length:
            raise self.error(f"this is more than the length, {self.length}. Lower it", "min_length")
        if self.season and not self.horizon:
            raise self.error("only a forecast uses a season. Remove this, or set a horizon", "season")


class Windows(NamedTuple):
    """Each window's series, and its origin: the step after its past, counted over all series.

    No step is copied until it is taken.
    """

    options: Window
    series: Level
    owners: Indices
    origins: Indices

    @classmethod
    def over(cls, series: Level, options: Window, lent: Indices | int = 0) -> Windows:
        """A series' first `lent` steps belong to an earlier split, and so can only be a window's past."""
        first = np.maximum(lent, options.shortest)
        room = series.lengths - first - options.horizon
        if options.min_length:  # short series have few windows, which must not all begin at one step
            delays = np.arange(series.count) % options.stride % (room.clip(0) + 1) * (first > lent)
            first, room = first + delays, room - delays
        windows = Level.from_lengths(np.maximum(room // options.stride + 1, 0))
        origins = (series.offsets[:-1] + first)[windows.owners] + windows.positions * options.stride
        return cls(options, series, windows.owners, origins)

    @property
    def pasts(self) -> Indices:
        """How many steps of its series lie before each window's origin."""
        return self.origins - self.series.offsets[self.owners]

    def disjoint(self) -> Indices:
        """Evenly spaced windows whose pasts share no step."""
        places = np.arange(len(self.owners)) - np.searchsorted(self.owners, self.owners)
        return np.flatnonzero(places % -(-self.options.length // self.options.stride) == 0)

    def take(self, examples: Indices) -> Windows:
        return self._replace(owners=self.owners[examples], origins=self.origins[examples])

    def bounds(self, in_future: bool) -> tuple[Indices, Indices]:
        """Where each window's horizon, or else its past, starts and ends."""
        if in_future:
            return self.origins, self.origins + self.options.horizon
        return self.origins - np.minimum(self.pasts, self.options.length), self.origins

    def steps(self, in_future: bool) -> tuple[Level, Indices]:
        """As `Level.take`."""
        starts, ends = self.bounds(in_future)
        level = Level.from_lengths(ends - starts)
        return level, np.arange(level.total) + (starts - level.offsets[:-1]).repeat(level.lengths)
