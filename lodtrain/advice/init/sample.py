"""The profile of a file that tasks are judged by: its first rows, column by column."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice, pairwise, product
from typing import Any, final

import numpy as np

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.flags import Flags
from lodtrain.advice.init.layout import Layout, find_layout, is_written_once
from lodtrain.advice.init.source import DataFiles
from lodtrain.advice.init.time_parts import joined
from lodtrain.data.example import Header
from lodtrain.data.numbers import Mark
from lodtrain.errors import UserError, Where, suggest

_SAMPLE_ROWS = 200_000
_CELLS_OF_SERIES = 3_000_000  # a forecast is sized by its series' lengths and ends, so more is read
_MOST_LISTED = 12
_TOTAL = re.compile(r"(\S+ )?(sub-?)?totals?:?( \S+)?", re.I)
_GROUPED = r"-?([1-9]\d{0,2}(\.\d{3})+|\d+)"
_WHOLE, _WITH_COMMA = re.compile(f"{_GROUPED}|"), re.compile(rf"{_GROUPED}(,\d+)?|")
_STATED = {"label": Kind.LABEL, "number": Kind.NUMBER, "spans": Kind.SPANS, "text": Kind.TEXT}


@final
class Sample:
    """`target` is the column that --target names, if any. `most` limits the rows."""

    def __init__(self, files: DataFiles, flags: Flags, most: int = 0) -> None:
        self.files = files
        self.flags = flags
        description = files.description
        is_forecast = bool(flags.horizon) or flags.task == "forecast"
        most = most or max(_SAMPLE_ROWS, is_forecast * _CELLS_OF_SERIES // len(description.columns))
        rows = list(islice(files.read(files.train, description.columns), most))
        self.rows = len(rows)
        self.is_partial = len(rows) == most
        cells = {column: [row[column] for row in rows] for column in description.columns}
        self.decimal: Mark | None = "," if _has_thousands_points(cells.values()) else None
        self.columns = [
            Profile(column, own, _STATED.get(description.types.get(column, "")), self.decimal)
            for column, own in cells.items()
        ]
        if "group_by" not in description.options:  # else a row is one step of a wide table's
            _refuse_totals(self.columns, [row.where for row in rows])
        self.target = None if flags.target is None else self._named(flags.target, "--target")
        self.layout = self._layout()

    @cached_property
    def free_columns(self) -> list[Profile]:
        """Those that neither group nor order the rows."""
        return [column for column in self.columns if column not in self.layout.columns]

    def sequences(self, target: Profile) -> list[Profile]:
        """The other columns that hold a whole sequence in each cell."""
        others = [column for column in self._sequences if column is not target]
        # Beside a text, a column of single words is more likely a name than an input.
        return [column for column in others if column.kind is not Kind.WORD] or others

    def scalars(self, target: Profile) -> list[Profile]:
        """The other columns that hold a class or a number, or a word if rows are steps."""
        return [column for column in self._scalars if column is not target]

    def steps(self, target: Profile) -> list[Profile]:
        """The scalars that change along a sequence."""
        return [column for column in self.scalars(target) if column not in self.constants]

    @cached_property
    def constants(self) -> set[Profile]:
        """The columns that describe a whole sequence of rows."""
        return set(filter(self.layout.is_constant, self.free_columns)) if self.layout.ids else set()

    def summary(self) -> str:
        held = listing([f"{column} holds {column.kind}" for column in self.columns])
        unread = [f" {name} is left out: {why}." for name, why in self.files.description.left_out.items()]
        return f"In {self.rows:,} row(s) of format {self.files.reader.name}, {held}.{''.join(unread[:3])}"

    @cached_property
    def _sequences(self) -> list[Profile]:
        kinds = () if self.layout.ids else (Kind.TEXT, Kind.SERIES, Kind.WORD)
        return [column for column in self.columns if column.kind in kinds and not column.is_mostly_empty]

    @cached_property
    def _scalars(self) -> list[Profile]:
        kinds = (Kind.LABEL, Kind.NUMBER, Kind.WORD) if self.layout.ids else (Kind.LABEL, Kind.NUMBER)
        return [column for column in self.free_columns if column.kind in kinds]

    def _named(self, name: str, flag: str) -> Profile:
        names = [str(column.column) for column in self.columns]
        # A format that names its columns may still be asked for the first.
        found = Header(names, len(names) if self.files.description.types else 0).matches(name)
        if not found:
            raise UserError(
                f"there is no column {name!r} for {flag}. {suggest(name, names)}", self.files.train
            )
        return self.columns[found[0]]

    def _layout(self) -> Layout:
        flags = self.flags
        ids = [self._named(name, "--id") for name in flags.ids]
        parts = [self._named(name, "--time") for name in flags.times]
        time = joined(parts) if parts else None
        taken = [column for column in (self.target, *ids, *parts) if column]
        if problem := self._flag_problem(taken, ids, time):
            raise UserError(problem, self.files.train)
        free = [column for column in self.columns if column not in taken]
        has_spans = not flags.asks_for_steps and any(column.kind is Kind.SPANS for column in self.columns)
        if has_spans or "group_by" not in self.files.reader.options:
            return Layout(self.rows)
        layout = find_layout(self.rows, free, ids, time)
        # A row that holds a text or a series is an example by itself, whoever wrote it.
        others = [
            column for column in self.columns if column not in layout.ids and not column.is_mostly_empty
        ]
        if not flags.asks_for_steps and any(column.kind in (Kind.TEXT, Kind.SERIES) for column in others):
            return Layout(self.rows, (), layout.time)
        return layout

    def _flag_problem(self, taken: Sequence[Profile], ids: Sequence[Profile], time: Profile | None) -> str:
        if len(set(taken)) < len(taken):
            return "--target, --id and --time must name different columns"
        if (ids or time) and "group_by" not in self.files.reader.options:
            return f"format {self.files.reader.name} has whole sequences, so --id and --time have no use"
        if time and time.kind is not Kind.TIME and time.numbers is None:
            return (
                f"--time needs dates or numbers, but {time} holds {time.kind}, such as {time.texts[0][:40]!r}"
            )
        for column in ids:
            if column.codes.min() < 0 and not is_written_once(column):
                return (
                    f"--id needs a value on each row, or on the first of each sequence, but {column} has gaps"
                )
        if ids and Layout(self.rows, ids).sizes.max() == 1:
            return f"--id names the column whose rows form a sequence, but no two rows agree in {ids[0]}"
        return ""


def listing(entries: Sequence[str]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(entries[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _has_thousands_points(columns: Iterable[list[Any]]) -> bool:
    """Whether a column has only numbers such as 2.500 and 750, where others have a decimal comma."""
    has_comma = has_points = False
    for cells in columns:
        if all(isinstance(cell, str) and _WITH_COMMA.fullmatch(cell) for cell in cells):
            has_comma |= any("," in cell and cell[-4:-3] != "," for cell in cells)
            has_points |= all(map(_WHOLE.fullmatch, cells)) and any("." in cell for cell in cells)
        elif all(isinstance(cell, str) and re.fullmatch(r"-?\d*\.?\d*", cell) for cell in cells):
            return False
    return has_comma and has_points


def _refuse_totals(columns: Sequence[Profile], places: Sequence[Where]) -> None:
    """A spreadsheet's first or last row may add up the others, and one that says total, a block of them."""
    words = {
        value
        for column in columns
        if column.numbers is None
        for value in column.values
        if _TOTAL.fullmatch(value)
    }
    named = {row for column in columns if words for row, text in enumerate(column.texts) if text in words}
    ends = [-1, *sorted(named | {len(places) - 1})]
    blocks = [(0, slice(1, None))] + [(row, slice(above + 1, row)) for above, row in pairwise(ends)]
    for column, (row, block) in product(columns, blocks):
        if column.numbers is not None and np.count_nonzero(terms := np.nan_to_num(column.numbers[block])) > 5:
            value = column.numbers[row]
            if abs(value) > 2 * np.abs(terms).max() and np.isclose(value, terms.sum(), rtol=1e-3):
                problem = f"this row's {column} is the sum of {len(terms):,} others, so it is a total"
                raise UserError(f"{problem}. Remove it", places[row])
