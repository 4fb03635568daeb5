"""Whether a table has a series across each row, and how to read it then."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.flags import Flags
from lodtrain.advice.init.sample import Sample
from lodtrain.advice.init.source import DataFiles
from lodtrain.data.example import Column
from lodtrain.data.readers.header_rows import is_figure

_FEWEST_STEPS, _ROWS_TO_TELL = 8, 200


def widen(files: DataFiles, flags: Flags) -> Flags:
    """Have the files read as series, if they are wide. Returns the flags, with what that settles."""
    if "wide" not in files.reader.options or len(files.description.columns) < _FEWEST_STEPS:
        return flags
    sample = Sample(files, Flags(), _ROWS_TO_TELL)
    steps = _steps(sample.columns, flags)
    if len(steps) < _FEWEST_STEPS or sample.layout.columns or not _run_in_time(steps, flags):
        return flags
    others = [column for column in sample.columns if column not in steps]
    first, last = (sample.columns.index(steps[end]) for end in (0, -1))
    is_timed = all(isinstance(column.column, str) and is_figure(column.column) for column in steps)
    # A later file may start at another date, and go on further.
    bounds = {"first": first if is_timed and not files.description.left_out else steps[0].column}
    bounds |= {"last": steps[-1].column} if last < len(sample.columns) - 1 else {}
    columns: list[Column] = [*(column.column for column in others), "value"]
    has_target = flags.target not in (None, "value") or any(map(_could_be_target, others))
    files.remarks.append(f"Each row holds a series, from {steps[0]} to {steps[-1]}. It is read as 'value'.")
    if has_target and not flags.asks_for_steps:
        files.read_as(columns, {"wide": bounds})
        return flags
    named = (str(column.column) for column in others if len(column.values) == sample.rows)
    ids = flags.ids or (next(named, "row"),)
    columns += [*["time"] * is_timed, *["row"] * (ids == ("row",))]
    files.read_as(columns, {"wide": bounds, "group_by": list(ids)})
    return flags._replace(target=flags.target or "value", task=flags.task or "forecast", ids=ids)


def _steps(columns: Sequence[Profile], flags: Flags) -> list[Profile]:
    """The longest run of columns of numbers that are named alike, less a class or an id at its ends."""

    def stem(column: Profile) -> str | None:
        is_step = str(column.column) not in flags.columns and (
            column.numbers is not None or not column.values
        )
        name = str(column.column)
        return ("" if is_figure(name) else re.sub(r"\d+", "0", name)) if is_step else None

    runs = (list(run) for name, run in groupby(columns, stem) if name is not None)
    steps = max(runs, key=len, default=[])
    inner = steps[1:-1]
    if inner and not any(
        column.has_class_codes or column.kind is Kind.ID for column in inner[:1] + inner[-1:]
    ):
        ends = [end for end in (steps[0], steps[-1]) if end.has_class_codes or end.kind is Kind.ID]
        steps = [column for column in steps if column not in ends]
    return steps


def _run_in_time(steps: Sequence[Profile], flags: Flags) -> bool:
    """Whether their names are dates, or a number is nearer to the one beside it than to others."""
    names = Profile("time", [str(column.column) for column in steps])
    if names.kind is Kind.TIME and all(map(is_figure, names.values)) and names.numbers is None:
        return True
    empty = np.full(len(steps[0].cells), np.nan)
    table = np.stack([empty if column.numbers is None else column.numbers for column in steps], axis=1)
    shuffled = np.random.default_rng(0).permutation(table, axis=1)
    beside, apart, above = (
        np.ma.masked_invalid(np.abs(gaps)).mean()
        for gaps in (np.diff(table), np.diff(shuffled), table - np.roll(table, 1, axis=0))
    )
    is_asked = flags.horizon is not None or flags.task == "forecast"
    return bool(beside < above / 2 or (beside < 1.2 * above and (beside < 0.6 * apart or is_asked)))


def _could_be_target(column: Profile) -> bool:
    return column.is_named_target or column.kind is Kind.LABEL or column.has_class_codes
