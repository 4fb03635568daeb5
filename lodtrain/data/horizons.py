"""Where a series' past ends, and the rows after it: those that a file holds, or generated ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, final

import numpy as np

from lodtrain.data.example import Column, Example, Steps
from lodtrain.data.fields import FieldOptions
from lodtrain.data.numbers import is_missing
from lodtrain.data.options import DataOptions
from lodtrain.data.times import written
from lodtrain.errors import UserError, log
from lodtrain.lod import Array


def forecast_columns(options: DataOptions) -> list[Column]:
    """Those that a window holds on both sides of its origin, and whose empty end is no gap to fill."""
    fields, grid = options.fields, options.window and options.window.grid
    series = [
        (field, column) for name, field in fields.items() if field.has_steps for column in field.columns(name)
    ]
    pasts = [(field, column) for field, column in series if not (field.in_future or field.is_timed)]
    return [
        column
        for field, column in series
        for past, own in pasts
        if field.in_future
        and own == column
        and (grid or field.has_gaps or not (field.fills_gaps or past.fills_gaps))
    ]


def _steps(cell: Any) -> Any:
    return cell if isinstance(cell, list | tuple | np.ndarray) else [cell]


def _empty_tail(example: Example, column: Column) -> int:
    steps = _steps(example[column])
    return next((count for count, cell in enumerate(reversed(steps)) if not is_missing(cell)), len(steps))


def without_future_rows(example: Example, columns: list[Column]) -> Example:
    """The file that is forecast from can also be trained on."""
    if not (tail := max(_empty_tail(example, column) for column in columns)):
        return example
    if example.reading.is_news("", "future rows"):
        where = example.rows[-tail] if example.rows else example.where
        log.info(
            f"{where}: from here a series has no value to forecast, so its last {tail} row(s) are left out"
        )
    return example.sliced(slice(-tail))


@final
class Horizons:
    """For prediction, which reads only some `fields`. The model's other fields are its targets."""

    def __init__(self, options: DataOptions, fields: Mapping[str, FieldOptions]) -> None:
        assert options.window
        self._window = options.window
        read = [
            (field, column)
            for name, field in fields.items()
            if field.has_steps and not field.is_timed
            for column in field.columns(name)
        ]
        self._columns = [column for _, column in read]
        self._known = [column for field, column in read if field.in_future]
        unread = [(name, field) for name, field in options.fields.items() if name not in fields]
        ahead = [column for name, field in unread if field.in_future for column in field.columns(name)]
        self._targets = [column for column in ahead if column in self._columns and column not in self._known]
        self._awaits_rows = {*self._targets} <= {*forecast_columns(options)}
        self._needs_times = any(field.is_timed and field.in_future for field in fields.values())
        self._time_columns = options.time_columns

    def length(self, example: Example) -> int:
        columns = self._columns or self._time_columns
        return min(len(_steps(example[column])) for column in columns)

    def rows_ahead(self, example: Example) -> int:
        """The rows after the origin. Fewer empty targets than a horizon are gaps, to be filled."""
        horizon, empty = self._window.horizon, self._empty_rows(example)
        return empty if empty >= horizon and self._awaits_rows else horizon * bool(self._known)

    def _empty_rows(self, example: Example) -> int:
        return min((_empty_tail(example, column) for column in self._targets), default=0)

    def check(self, example: Example) -> None:
        window, ahead = self._window, self.rows_ahead(example)
        series = f"the series of {dict(example.key)}" if example.key else "this series"
        steps = self.length(example)
        if steps <= ahead:
            known = (
                f", and {self._known[0]!r} is needed for the {window.horizon} ahead" if self._known else ""
            )
            raise UserError(f"{series} has {steps} step(s){known}, so it has no past to read", example.where)
        empty = self._empty_rows(example)
        if 0 < empty < ahead:
            message = f"{series} ends in {empty} row(s) without a target, and the horizon takes {ahead}"
            self._warn(example, "few", f"{message}. So the forecast starts {ahead - empty} row(s) earlier")
        elif empty < ahead and self._targets:
            self._warn(
                example,
                "filled",
                f"{self._targets[0]!r} is already filled in on the last {ahead} row(s), which are the "
                "horizon, so the forecast is of those. For later steps, add rows with "
                f"{self._known[0]!r} and no {self._targets[0]!r}",
            )
        elif empty > ahead:
            message = f"{series} ends in {empty} empty row(s) that are filled in. The forecast follows them"
            self._warn(example, "gap", message)
        elif ahead > window.horizon:
            message = (
                f"{series} ends in {ahead} empty rows, and the horizon covers the first {window.horizon}"
            )
            self._warn(example, "beyond", message)
        if steps - ahead < window.shortest:
            message = f"{series} has {steps - ahead} step(s), and the model was trained on {window.shortest}"
            self._warn(example, "short", f"{message} or more. Its answer may be poorer")

    def _warn(self, example: Example, subject: str, message: str) -> None:
        if example.reading.is_news("", subject):
            log.warning(f"{example.where}: {message}")

    def last_window(self, example: Example) -> Example:
        """The past, and then exactly the horizon's rows."""
        window, ahead = self._window, self.rows_ahead(example)
        kept = example.sliced(slice(-window.length - ahead, min(window.horizon - ahead, 0) or None))
        if ahead or not window.horizon:
            return kept
        if kept.times is not None and example.reading.step is None and self._needs_times:
            raise UserError("train's times have no step, so none can follow these", example.where)
        empty = [None] * window.horizon
        cells = [Steps([*cell, *empty]) if _steps(cell) is cell else cell for cell in kept.cells]
        ahead_times = self.times_ahead(example)
        times = None if kept.times is None or ahead_times is None else np.vstack([kept.times, ahead_times])
        return kept.holding(cells, [*kept.rows, *list(kept.rows[-1:]) * window.horizon], times)

    def times_ahead(self, example: Example) -> Array | None:
        """Those of the horizon, if the series has times."""
        times, step, horizon = example.times, example.reading.step, self._window.horizon
        if times is not None and (ahead := self.rows_ahead(example)):
            return times[-ahead:][:horizon]
        if times is None or step is None:
            return None
        return step.extended(times, np.full(horizon + 1, -1), np.arange(horizon + 1))[1:]

    def every_window(self, example: Example) -> Iterator[Example]:
        """As training cuts them, each with its last time or row in its key. A short series is one."""
        window, steps = self._window, self.length(example)
        for end in range(min(window.shortest, steps), steps + 1, window.stride):
            part = example.sliced(slice(max(end - window.length, 0), end))
            part.key = {
                **(example.key or {}),
                "until": end if part.times is None else written(part.times[-1:])[0],
            }
            yield part
