"""A regressor over a window's horizon, scored as forecasters do: beside the season before."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.data.backtest import TIMES, Backtest
from lodtrain.data.fields.series import SeriesField, past_channels
from lodtrain.data.seasons import find_seasons
from lodtrain.data.times import MOMENT, are_dated
from lodtrain.errors import log
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.layers.initializers import Constant
from lodtrain.layers.parameters import ParamAttr
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import Head, Record
from lodtrain.model.heads.numeric import ERRORS, NumericHead
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.ops.lags import Unfold

_NAIVE = "seasonal naive"
_SUMS = ("count", "squared", "absolute", "relative", "scaled", "scalable")


@final
class Forecaster(NumericHead):
    """`statistics` also holds the season, and the last moment of train if the times are dates."""

    forecasts = True
    point_metrics = (
        *ERRORS,
        Metric("mase", lambda tally: ratio(tally["scaled"], tally["scalable"]), higher_is_better=False),
        Metric("smape", lambda tally: 200 * ratio(tally["relative"], tally["count"]), higher_is_better=False),
    )

    @property
    def horizon(self) -> int:
        return self.field.steps or 1

    def network_scores(self) -> Variable:
        """All steps at once from one row an example, unless the input runs along the horizon too."""
        options, fields = self.options, self.assembly.fields
        along = [fields[name].options.in_future for name in self.lineage.along]
        by_step = bool(self.input.lod_level) and (any(along) or not along)
        if self.input.lod_level and not by_step:
            raise options.error(
                f"the input runs along the past in {min(self.lineage.along)!r}. Add a sequence_pool "
                "before this head, use a recurrent layer's .last, or give that field future: true",
                "input",
            )
        # Beside a shortcut the network is a correction, which starts at none.
        attr = options.param_attr or (ParamAttr(initializer=Constant()) if options.shortcut else None)
        size = self.row_width * (1 if by_step else self.horizon)
        scores = layers.fc(self.input, size, attr, options.bias_attr)
        return apply(Unfold(self.horizon), scores) if options.shortcut and not by_step else scores

    def check(self, heads: Iterable[Head]) -> None:
        field = self.field
        if (leader := field.options.leader) and leader not in self.lineage.fields:
            raise self.options.error(
                f"{field.name!r} takes its scale from {leader!r}, so read that too", "input"
            )

    def predictions(self, run: Run, top_k: int | None) -> list[Record]:
        if self.options.minimum is not None:
            self._check_pasts(run.feed, self.options.minimum)
        return super().predictions(run, top_k)

    def _check_pasts(self, feed: Feed, least: float) -> None:
        for past in self.input_fields:
            if (
                isinstance(past, SeriesField)
                and past.is_invertible
                and (channels := past_channels(self.field, past))
            ):
                values = past.in_own_units(feed[past.name].rows, feed)[:, channels]
                if values.min() < least - 1e-4 * max(np.abs(values).max(), past.fitted.std.max()):
                    problem = f"A series goes down to {values.min():.4g}"
                    log.warning(f"{problem}, but {self.name!r} answers no less than its minimum, {least:g}")

    def layout(self, scores: LoDTensor) -> LoDTensor:
        steps = Level(np.arange(len(scores.rows) + 1) * self.horizon)
        return scores if scores.levels else tensor(scores.rows, (steps,))

    @property
    def season(self) -> int:
        assert self.assembly.window
        return int(self.assembly.window.season or self.fitted.get("season", 1))

    def fit(self, train: Dataset) -> Record:
        assert train.backtest
        values, times = train.backtest.series(self.field.name), train.backtest.notes[TIMES].values.rows
        spans = train.backtest.windows.series.spans()
        seasons = find_seasons(channel for span in spans for channel in values[span].T)
        until = float(times[:, MOMENT].max()) if are_dated(times) else None
        return super().fit(train) | {"season": seasons[0] if seasons else 1, "until": until}

    def vet(self, dataset: Dataset, source: object) -> None:
        """Warn if the scores of a file that the user names may mislead."""
        moments = dataset.backtest.first_moments() if dataset.backtest else None
        if moments is not None and (until := self.fitted.get("until")) and (seen := np.sum(moments <= until)):
            log.warning(
                f"{source}: {seen:,} of {len(dataset):,} forecasts are of times that train covers, and may "
                "look better than they are. Without --data, evaluate scores only what was held out"
            )

    def truth(self, batch: Batch) -> Array:
        return _backtest(batch).truth(self.field.name).reshape(-1, self.field.width)

    def baselines(self, batch: Batch) -> dict[str, Array]:
        seasons = {"last value": 1} | ({_NAIVE: self.season} if self.season > 1 else {})
        return super().baselines(batch) | {name: self.naive(batch, own) for name, own in seasons.items()}

    def naive(self, batch: Batch, season: int) -> Array:
        rows = _backtest(batch).naive(self.field.name, season).reshape(-1, self.field.width)
        return np.where(np.isnan(rows), self.field.options.untransformed(self.field.fitted.mean), rows)

    def errors(self, guess: Array, true: Array, batch: Batch) -> Tally:
        """Also by step and by window. A series that never changed has no unit for MASE, and is left out."""
        backtest = _backtest(batch)
        units = backtest.naive_error(self.field.name, self.season)
        shape = (len(units), self.horizon, self.field.width)
        is_known = ~np.isnan(true).reshape(shape)
        errors = np.where(is_known, np.abs(guess - true).reshape(shape), 0)
        sizes = (np.abs(guess) + np.abs(true)).reshape(shape)
        relative, scaled = (errors / np.where(unit > 0, unit, np.inf) for unit in (sizes, units))
        sums = np.stack([is_known, errors**2, errors, relative, scaled, is_known & (units > 0)], -1).sum(
            axis=2
        )
        return _named(sums.sum(axis=(0, 1))) | {
            "steps": sums.sum(axis=0),
            "windows": [(backtest.ids(), backtest.windows.owners, sums.sum(axis=1))],
        }

    def details(self, tally: Tally) -> Record:
        """`series` and `steps` hold the model's metrics, and under `naive` those of the last season."""
        both = tally, tally["baselines"][_NAIVE if self.season > 1 else "last value"]

        def scores(own: Array, naive: Array) -> Record:
            return score(self.point_metrics, _named(own)) | {
                "naive": score(self.point_metrics, _named(naive))
            }

        steps = map(scores, *(own["steps"] for own in both))
        (ids, counts, sums), (_, _, naive) = (_by_series(own["windows"]) for own in both)
        series = zip(ids, counts, map(scores, sums, naive), strict=True)
        return super().details(tally) | {
            "season": self.season,
            "series": [{"id": name, "forecasts": count} | own for name, count, own in series],
            "steps": [{"step": step} | own for step, own in enumerate(steps, 1)],
        }


def _backtest(batch: Batch) -> Backtest:
    assert batch.backtest
    return batch.backtest


def _named(sums: Array) -> Tally:
    return dict(zip(_SUMS, sums.tolist(), strict=True))


def _by_series(batches: list[Any]) -> tuple[list[str], list[int], Array]:
    """Each series' id, its number of windows, and their sums."""
    ids = [name for names, _, _ in batches for name in names]
    owners, sums = (np.concatenate([batch[part] for batch in batches]) for part in (1, 2))
    _, firsts, places, counts = np.unique(owners, return_index=True, return_inverse=True, return_counts=True)
    totals = np.zeros((len(counts), len(_SUMS)))
    np.add.at(totals, places, sums)
    return [ids[first] for first in firsts], counts.tolist(), totals
