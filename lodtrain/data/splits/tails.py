"""Valid and test as the end of every series."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime

import numpy as np

from lodtrain.data.backtest import LENT, TIMES
from lodtrain.data.dataset import Table
from lodtrain.data.fields import Raw
from lodtrain.data.options import DataOptions, Fold, From, Split, size_of
from lodtrain.data.times import MOMENT, are_dated, local
from lodtrain.lod import Indices, Level, take_levels, tensor


def steps_before(table: Table, options: DataOptions, name: str) -> Indices:
    """How many steps each series has before the time that the split `name` is from."""
    split: From = getattr(options, name)
    if TIMES not in table:
        raise split.error(f"this needs a time for each step in {options.order_by!r}")
    times, is_dated = table[TIMES].values, are_dated(table[TIMES].values.rows)
    try:
        if not is_dated:
            is_before = times.rows[:, MOMENT] < float(split.from_)
        elif (moment := datetime.fromisoformat(split.from_)).tzinfo:
            is_before = times.rows[:, MOMENT] < moment.timestamp()
        else:
            is_before = local(times.rows) < moment.replace(tzinfo=UTC).timestamp()
    except ValueError:
        wanted = "dates, so write one as 2024-10-01" if is_dated else "numbers, so give a number"
        raise split.error(f"{options.order_by!r} holds {wanted}", "from") from None
    level = times.levels[0]
    return np.bincount(level.owners[is_before], minlength=level.count)


def cut_by_time(table: Table, options: DataOptions, splits: Mapping[str, Split]) -> dict[str, Table]:
    """The last split comes first. What describes a whole series goes to each part.

    A split by count or date keeps the steps before it, for the pasts of forecasts. A share stands alone.
    """
    stepped = [
        name for name in table if name == TIMES or (name in options.fields and options.fields[name].has_steps)
    ]
    series = table[stepped[0]].values.levels[0]
    ends = series.lengths
    parts = {}
    for name, split in splits.items():
        size = size_of(split)
        if isinstance(split, Fold):
            # The folds share the later half of a usual series, so that even the first has enough to train on.
            horizon = options.window.horizon if options.window else 0
            rows = max(int(np.median(ends)) // (2 * split.of), horizon, 1)
            ends = np.maximum(ends - rows * (split.of - 1 - split.fold), 0)
            starts = np.maximum(ends - rows, 0)
        elif size is None:
            starts = np.minimum(steps_before(table, options, name), ends)
        else:
            counts = size if isinstance(size, int) else np.rint(size * series.lengths).astype(np.int64)
            starts = np.maximum(ends - counts, 0)
        if isinstance(size, float) or not (options.window and options.window.horizon):
            parts[name] = _part(table, stepped, starts, ends, options.stream)
        else:
            parts[name] = _part(table, stepped, 0 * ends, ends) | {LENT: Raw(tensor(starts[:, None]))}
        ends = starts
    return parts | {"train": _part(table, stepped, 0 * ends, ends, options.stream)}


def _part(table: Table, stepped: list[str], starts: Indices, ends: Indices, is_stream: bool = False) -> Table:
    level = Level.from_lengths(ends - starts)
    if is_stream:  # a view, since a stream may be larger than memory
        ((name, raw),) = table.items()
        return {name: raw._replace(values=tensor(raw.values.rows[starts[0] : ends[0]], (level,)))}
    series = table[stepped[0]].values.levels[0]
    steps = (series.offsets[:-1] + starts).repeat(level.lengths) + level.positions
    part = dict(table)
    for name in stepped:
        values = table[name].values
        inner, rows = take_levels(values.levels[1:], steps)
        part[name] = table[name]._replace(values=tensor(values.rows[rows], (level, *inner)))
    return part
