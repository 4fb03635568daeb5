"""A forecast's features: the past values of its own column, less the last."""

from __future__ import annotations

from typing import final

import numpy as np

from lodtrain import layers
from lodtrain.data import Field, plan_batches
from lodtrain.data.fields.series import SeriesField, past_channels
from lodtrain.graph import Variable
from lodtrain.layers.basic import joined
from lodtrain.layers.declare import apply
from lodtrain.lod import Array
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.shortcut.base import Features, Fit, ShortcutOptions
from lodtrain.ops.lags import Lags, Unfold, lag_rows
from lodtrain.ops.linear import Linear

_MOST_ENTRIES = 2**23  # of the lags to fit on
_PENALTIES = 10.0 ** np.arange(-6, 1.1, 0.5)  # in shares of a lag's mean square
_HELD_OUT = 0.25
_ROUNDS = 3  # of reweighting, which leads least squares towards the least absolute error


@final
class LagFeatures(Features):
    """Each step ahead is a weighted sum of the lags. All of the target's channels share the weights."""

    reads = "the series that holds a forecast's past"
    memorises = False

    field: SeriesField

    @staticmethod
    def suits(source: Field, target: Field) -> bool:
        return bool(past_channels(target, source))

    def __init__(
        self, options: ShortcutOptions, assembly: Assembly, name: str, target: Field, width: int
    ) -> None:
        super().__init__(options, assembly, name, target, width)
        window, past = assembly.window, self.field.options
        assert window and isinstance(target, SeriesField)
        if (past.scale, past.transform) != (target.options.scale, target.options.transform):
            message = f"give {self.field.name!r} and {target.name!r} the same scale and transform"
            raise options.error(f"a shortcut continues the past, so {message}")
        if (options.size or 0) > window.length:
            raise options.error(f"a window has only {window.length} lags. Lower this", "size")
        self._target, self._channels = target, past_channels(target, self.field)
        self._op = Lags(tuple(range(options.size or window.length, 0, -1)), window.season or 1)
        outputs = window.horizon * width // target.width
        self._weight, self._bias = (
            self.parameter("w", len(self._op.lags), outputs),
            self.parameter("b", outputs),
        )
        x = assembly.inputs[self.field.name]
        columns = layers.split(x, x.width) if x.width > 1 else [x]
        self.scores = joined([self._forecast(columns[channel], window.horizon) for channel in self._channels])

    def _forecast(self, past: Variable, horizon: int) -> Variable:
        return apply(Unfold(horizon), apply(Linear(), self._weight, self._bias, None, apply(self._op, past)))

    def fit(self, fit: Fit) -> None:
        from threadpoolctl import threadpool_limits  # slow to import, and predicting does not need it

        lags, truth, spreads = self._sample(fit)
        last = lags[:, -1:].copy()
        lags -= last
        lags[:, -1] = 1  # the last lag is now always 0, so its place can hold the intercept
        with threadpool_limits(1):  # or the sums would depend on the thread count
            weights = _regress(lags, truth - last, spreads, is_absolute=0.5 in fit.quantiles)
            errors = truth - last - lags @ weights
        bias = weights[-1].copy()
        weights[-1] = 1 - weights[:-1].sum(axis=0)
        offsets = [
            np.zeros_like(bias) if level is None else np.quantile(np.nan_to_num(errors), level, axis=0)
            for level in fit.quantiles
        ]
        found = {
            self._weight: weights.repeat(len(offsets), axis=1),
            self._bias: (bias + offsets).T.reshape(-1),
        }
        for parameter, values in fit.parameters.items():
            values[...] = found[parameter]

    def _sample(self, fit: Fit) -> tuple[Array, Array, Array]:
        """A row for each channel of evenly spaced windows, with those late in their series last."""
        train, lags, target = fit.train, np.array(self._op.lags), self._target
        assert train.backtest and target.steps
        windows = train.backtest.windows
        most = max(_MOST_ENTRIES // (len(lags) * target.width), 1)
        chosen = np.linspace(0, len(train) - 1, min(len(train), most)).round().astype(np.int64)
        chosen = chosen[
            np.argsort(
                (windows.pasts / windows.series.lengths[windows.owners].clip(1))[chosen], kind="stable"
            )
        ]
        parts = []
        for examples in plan_batches(train.select(chosen), batch_size=256):
            feed = train.take(chosen[examples]).feed
            past, spreads = feed[self.field.name], target.spreads(feed)
            rows = past.rows[:, self._channels][lag_rows(past.levels[0], lags, self._op.season)]
            ahead = feed[target.name].rows.reshape(len(examples), target.steps, -1)
            units = np.ones(ahead[:, :1].shape) if spreads is None else spreads[:: target.steps, None]
            parts.append(np.concatenate([rows, ahead, units], axis=1).transpose(0, 2, 1))
        table = np.concatenate(parts).reshape(-1, len(lags) + target.steps + 1)
        table = table[~np.isnan(table[:, len(lags) : -1]).all(axis=1)]
        if not len(table):
            raise target.options.error("no horizon of train has a value. Is the column the right one?")
        return table[:, : len(lags)], table[:, len(lags) : -1], table[:, -1]


def _regress(x: Array, y: Array, units: Array, is_absolute: bool) -> Array:
    """Ridge weights for rows whose errors count in these `units`. The last rows choose the penalty.

    A gap in y takes its row's mean, and then what the last round predicted for it.
    """
    gaps = np.isnan(y)
    y = np.where(gaps, np.nanmean(y, axis=1, keepdims=True), y)
    cut = len(x) - int(_HELD_OUT * len(x))

    def errors(weights: Array, rows: slice) -> Array:
        return np.asarray(np.abs(x[rows] @ weights - y[rows]).mean(axis=1, where=~gaps[rows]) * units[rows])

    def paths(rows: slice, penalties: Array) -> list[Array]:
        weighted = x[rows] * importance[rows, None]
        values, vectors = np.linalg.eigh(weighted.T @ x[rows])
        projected = vectors.T @ (weighted.T @ y[rows])
        scale = max(values.mean(), 1e-30)
        return [vectors @ (projected / (values.clip(0) + scale * penalty)[:, None]) for penalty in penalties]

    importance, every = units**2, slice(None)
    for _ in range(_ROUNDS * (is_absolute or gaps.any())):
        (weights,) = paths(every, _PENALTIES[len(_PENALTIES) // 2, None])
        y = np.where(gaps, x @ weights, y)
        if is_absolute:
            sizes = errors(weights, every)
            importance = units**2 / np.maximum(sizes, 0.1 * sizes.mean() + 1e-30)
    held_out = (errors(weights, slice(cut, None)) for weights in paths(slice(cut), _PENALTIES))
    best = np.argmin([np.sum(sizes ** (1 if is_absolute else 2)) for sizes in held_out])
    return paths(every, _PENALTIES[best, None])[0]
