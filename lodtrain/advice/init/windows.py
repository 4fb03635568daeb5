"""The window and the valid split that suit a series, from its step, seasons and length."""

from __future__ import annotations

import math
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import Layout
from lodtrain.data.seasons import find_seasons
from lodtrain.data.times import DAY, HOUR

_CALENDAR = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "year": 365.25 * DAY}
_SHORTEST, _LONGEST = 24, 750  # steps of a window, where the series allow
_LONGEST_LABELLED, _FEWEST_GROUPS = 128, 5
_SHORT_SEASONS_SEEN, _LONG_SEASONS_SEEN, _HORIZONS_SEEN = 7, 3, 4
_VALID_SHARE, _ENOUGH_VALID = 0.15, 20_000  # steps, of all series together
_MOST_WINDOWS = 30_000  # in an epoch
_MOST_MISSING, _MOST_ZEROS = 0.25, 10  # steps to put back, for each row
_RARE = 0.005


class Sizing(NamedTuple):
    length: int
    seasons: list[int]
    grid: bool
    zeros: bool  # whether a step without a row counts as 0
    cycles: list[str]  # of the calendar


def size_window(draft: Draft, layout: Layout, target: Profile, horizon: int, is_partial: bool) -> Sizing:
    """Set the draft's `valid`, `window` and `size`."""
    assert target.numbers is not None
    # A count that is often 1 and never 0 comes from a log that has no row where nothing happened.
    lacks_zeros = target.is_whole and np.nanmin(target.numbers) == 1 and np.mean(target.numbers == 1) > _RARE
    most = (_MOST_ZEROS if lacks_zeros else _MOST_MISSING) * layout.rows
    grid = 0 < layout.missing_steps <= most and layout.has_distinct_times
    series = layout.series(target.numbers, grid, lacks_zeros)
    if layout.missing_steps > most:
        draft.remarks.append(
            f"{layout.missing_steps:,} steps of {layout.step} have no row, and a window counts rows. If that "
            "means 0, set data.window.grid: true, and give each field missing: zero."
        )
    whole = series[:-1] if is_partial and len(series) > 1 else series  # the sample may end inside the last
    lengths = np.array([len(values) for values in whole])
    rows = int(np.median(lengths))
    held = max(min(round(_VALID_SHARE * rows), _ENOUGH_VALID // len(series)), horizon)
    if rows - held >= 2 * horizon:
        draft.set_data("valid", {"last": held}, "the last rows of each series")
    else:
        draft.set_data("valid", None, "a series is too short to hold out a horizon")
        held = 0
    room = rows - held - horizon  # the longest past that a usual series has in train
    periods = _calendar_seasons(layout)
    seasons = find_seasons((values[: len(values) - held] for values in series), [*periods.values()])
    seasons = [season for season in seasons if season <= room]
    length = _length(seasons, horizon, room)
    window: dict[str, Any] = {"length": length, "horizon": horizon}
    reasons = [f"it repeats after {' and '.join(map(str, seasons))} steps" if seasons else "no season shows"]
    # A series should give windows from at least its later half.
    shortest = min(max((int(lengths.min()) - held - horizon) // 2, min(horizon, length), 1), length)
    if shortest < length:
        window["min_length"] = shortest
        reasons.append("short series give shorter windows")
    windows = int(np.maximum(lengths - held - horizon - shortest + 1, 0).sum())
    # A stride that shares no factor with a season lets forecasts start at every point of it.
    strides = count(math.ceil(windows / _MOST_WINDOWS))
    if (stride := next(own for own in strides if math.gcd(own, math.prod(seasons)) == 1)) > 1:
        window["stride"] = stride
        reasons.append("the stride keeps an epoch short")
    if seasons:
        window["season"] = seasons[0]
    if grid:
        window["grid"] = True
        reasons.append(f"{layout.missing_steps:,} missing steps are put back")
    draft.set_data("window", window, "; ".join(reasons))
    draft.size = windows // max(stride, 1)
    # A cycle that the series does not follow would only tell dates apart. A year is too long to test.
    cycles = [name for name in layout.cycles if name == "year" or periods.get(name) in seasons]
    return Sizing(length, seasons, grid, grid and bool(lacks_zeros), cycles)


def size_labelled_window(draft: Draft, layout: Layout, target: Profile) -> int:
    """As `size_window`, where each window has a class. Returns the length."""
    run = layout.rows / (np.count_nonzero(layout.changes(target.codes)) + len(layout.sizes))
    length = int(min(max(run // 2, 2), _LONGEST_LABELLED))
    stride = max(length // 2, math.ceil(layout.rows / _MOST_WINDOWS))
    reason = f"a class lasts {run:,.0f} rows on average"
    draft.set_data("window", {"length": length, "stride": stride}, reason)
    if len(layout.sizes) >= _FEWEST_GROUPS:
        draft.set_data("valid", {"groups": _VALID_SHARE}, "whole sequences, as new ones will be")
    else:
        held = max(round(_VALID_SHARE * np.median(layout.sizes)), length)
        draft.set_data("valid", {"last": held}, "the last rows of each sequence")
    draft.size = layout.rows // stride
    return length


def _calendar_seasons(layout: Layout) -> dict[str, int]:
    return {name: layout.step.count_in(span) for name, span in _CALENDAR.items()} if layout.step else {}


def _length(seasons: list[int], horizon: int, room: int) -> int:
    """A few seasons and horizons, in whole seasons, and little enough to leave many windows."""
    longest, unit = max(seasons, default=1), min(seasons, default=1)
    wanted = max(
        _SHORT_SEASONS_SEEN * unit, _LONG_SEASONS_SEEN * longest, _HORIZONS_SEEN * horizon, _SHORTEST
    )
    wanted = min(wanted, _LONGEST, room * 2 // 3)
    return max(wanted // unit * unit, longest)
