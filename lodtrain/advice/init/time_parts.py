"""A time that is spread over several columns, as a date and an hour."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.data.readers.sort_keys import joined_time

# Each part's usual names, and the range of its numbers.
_DATE = ((("year", "yr"), 1000, 9999), (("month", "mnth"), 1, 12), (("day",), 1, 31))
_CLOCK = ((("hour", "hr", "hour_of_day"), 0, 24), (("minute", "min"), 0, 59), (("second", "sec"), 0, 59))


def completed_time(columns: Sequence[Profile], time: Profile | None) -> Profile | None:
    """`time`, or else the first column of times, with the columns that make it finer."""
    found = sorted((column for column in columns if column.kind is Kind.TIME), key=_is_clock)
    if time is None and not found:
        date = _numbered(columns, _DATE)
        return (
            joined(date + _numbered(columns, _CLOCK) * (len(date) == len(_DATE))) if len(date) > 1 else None
        )
    time = time or found[0]
    if len(time.parts) > 1 or time.numbers is not None or time.holds_clock_times:
        return time
    clock = [column for column in found if column.holds_clock_times][:1] or _numbered(columns, _CLOCK)
    is_dates = not any(":" in value and not value.endswith("00:00:00") for value in time.values)
    whole = joined([time, *clock]) if is_dates and not any(part.has_gaps for part in clock) else time
    return whole if len(whole.values) > len(time.values) else time


def joined(parts: Sequence[Profile]) -> Profile:
    if len(parts) == 1:
        return parts[0]
    rows = list(zip(*(part.texts for part in parts), strict=True))
    texts = {row: joined_time(row) for row in set(rows)}
    time = Profile(" + ".join(str(part.column) for part in parts), [texts[row] for row in rows], Kind.TIME)
    time.parts = list(parts)
    return time


def _is_clock(column: Profile) -> bool:
    return column.holds_clock_times


def _numbered(columns: Sequence[Profile], parts: Sequence[tuple[tuple[str, ...], int, int]]) -> list[Profile]:
    """The columns of as many of the first parts as there are."""
    found = []
    for names, low, high in parts:
        column = next((column for column in columns if column.name in names and column.is_whole), None)
        if (
            column is None
            or column.numbers is None
            or not np.all((low <= column.numbers) & (column.numbers <= high))
        ):
            break
        found.append(column)
    return found
