"""A forecast's scored windows in long form: a row for each series, origin and time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lodtrain.model.forward import Run
from lodtrain.model.heads.forecaster import Forecaster

FIRST_COLUMNS = ["id", "origin", "time", "step", "column", "truth", "answer", "residual", "score", "naive"]


def _levels(heads: Sequence[Forecaster]) -> list[float]:
    return sorted({level for head in heads for level in head.columns.asked})


def header(heads: Sequence[Forecaster]) -> list[str]:
    return [*FIRST_COLUMNS, *(f"quantile {level}" for level in _levels(heads))]


def rows(heads: Sequence[Forecaster], run: Run) -> list[list[list[Any]]]:
    """Each window's rows. `score` is the residual in MASE's unit, so it compares across series."""
    backtest, horizon = run.batch.backtest, heads[0].horizon
    assert backtest
    times = backtest.times(np.arange(1, horizon + 1))
    channels = [channel for head in heads for channel in _channels(head, run, _levels(heads))]
    return [
        [
            [
                name,
                origin,
                times[window * horizon + step],
                step + 1,
                column,
                *numbers[window * horizon + step],
            ]
            for step in range(horizon)
            for column, numbers in channels
        ]
        for window, (name, origin) in enumerate(zip(backtest.ids(), backtest.times(), strict=True))
    ]


def _channels(head: Forecaster, run: Run, levels: Sequence[float]) -> Iterator[tuple[str, list[list[Any]]]]:
    assert run.batch.backtest
    field, columns = head.field, head.columns
    true, answers = head.truth(run.batch), head.answers(run.host(head.scores).rows, run.feed)
    units = run.batch.backtest.naive_error(field.name, head.season).repeat(head.horizon, axis=1)
    units = np.where(units > 0, units, np.nan).reshape(true.shape)
    point = answers[..., columns.point]
    bands = (
        answers[..., columns.levels.index(level)] if level in columns.asked else true * np.nan
        for level in levels
    )
    table = np.stack(
        [true, point, true - point, (true - point) / units, head.naive(run.batch, head.season), *bands]
    )
    table = np.where(np.isnan(table), np.array(None), table)
    for channel, name in enumerate(field.channel_names):
        yield name, table[..., channel].T.tolist()
