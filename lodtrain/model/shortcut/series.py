"""A series' features: how fixed, dilated kernels respond to it and to its changes, pooled over time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import final

import numpy as np

from lodtrain import layers
from lodtrain.backends.reference.dilated import MIX, POOLINGS, TAPS
from lodtrain.data import Field
from lodtrain.data.fields.numeric import NumericField
from lodtrain.data.fields.series import SeriesField
from lodtrain.errors import log
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, Indices, LoDTensor, tensor
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.shortcut import bank, leave_one_out
from lodtrain.model.shortcut.base import Features, Fit, ShortcutOptions
from lodtrain.ops.linear import Linear

_KERNELS = 16  # in a group
_GROUP = _KERNELS * POOLINGS  # features
_GROUPS, _FEWEST_GROUPS, _MOST_WEIGHTS = 320, 48, 2**22
_SIDE = _FEWEST_GROUPS * _GROUP  # of the largest matrix that is decomposed, which takes seconds
_MOST_WORK = 2**33  # steps times groups: about half a minute
_BATCH_STEPS, _BATCH_SIZE = 2**20, 512
# Each pooling's spread before the tanh, without which an odd series could get any answer at all.
# Where a kernel responds is more often noise than the others are.
_SPREADS = np.repeat([0.5, 0.5, 0.25, 0.5], _KERNELS)
_LEAST_SPREAD = 1e-4  # below it, a feature's spread may be rounding


class DilatedFeatures(Op):
    """The kernel `dilated_features`. It reads only fields and fixed parameters, so it has no gradient."""

    lowers = True

    @property
    def reach_note(self) -> str:
        return "reads whole sequences for its shortcut"

    def infer(self, x: Variable, groups: Variable, kernels: Variable) -> list[Spec]:
        return [Spec((-1, _width(kernels.shape)), x.dtype, 0)]

    def forward(self, context: Context, x: LoDTensor, groups: LoDTensor, kernels: LoDTensor) -> Result:
        backend, (level,) = context.backend, x.levels
        shape, inputs = (level.count, _width(kernels.shape)), (x.rows, level, groups.rows, kernels.rows)
        return [tensor(backend.compute(backend.dilated_features, shape, x.rows, *inputs))], None


def _width(kernels: tuple[int, ...]) -> int:
    return math.prod(kernels) // (TAPS + 1) * POOLINGS


@final
class SeriesFeatures(Features):
    """scores = tanh((features - mean) * scale) @ w + b, by ridge regression on the target."""

    reads = "a series (for a target with one value an example)"
    memorises = leads = is_costly = True

    @staticmethod
    def suits(source: Field, target: Field) -> bool:
        return isinstance(source, SeriesField) and not target.lod_level and not target.options.in_future

    def __init__(
        self, options: ShortcutOptions, assembly: Assembly, name: str, target: Field, width: int
    ) -> None:
        super().__init__(options, assembly, name, target, width)
        self._target = target
        affordable = min(max(_MOST_WEIGHTS // width // _GROUP, _FEWEST_GROUPS), _GROUPS)
        count = math.ceil(options.size / _GROUP) if options.size else affordable
        self._groups = self.setting("groups", count, MIX + self.field.width)
        self._kernels = self.setting("kernels", count, (TAPS + 1) * _KERNELS)
        self._mean, self._scale = (self.setting(suffix, count * _GROUP) for suffix in ("mean", "scale"))
        self._weights, self._bias = self.parameter("w", count * _GROUP, width), self.parameter("b", width)
        features = apply(DilatedFeatures(), assembly.inputs[self.field.name], self._groups, self._kernels)
        scaled = layers.elementwise_mul(layers.elementwise_sub(features, self._mean), self._scale)
        self.scores = apply(Linear(), self._weights, self._bias, None, layers.tanh(scaled))

    def fit(self, fit: Fit) -> None:
        from threadpoolctl import threadpool_limits  # slow to import

        # Frozen weights mean nothing under other features, so then those stay as well.
        if self._weights in fit.parameters:
            with threadpool_limits(1, user_api="blas"):  # its sums depend on the number of threads
                self._fit(fit)

    def _fit(self, fit: Fit) -> None:
        generator = np.random.default_rng(fit.seed)
        backtest = fit.train.backtest
        # A window that is left out must not live on in those that overlap it.
        examples = generator.permutation(
            backtest.windows.disjoint() if backtest else np.arange(len(fit.train))
        )
        if self._target.options.has_gaps:
            examples = examples[~np.isnan(fit.train[self._target.name].rows[examples]).all(axis=1)]
        examples, groups = self._affordable(fit, examples)
        first, further = np.split(examples, [_SIDE])
        # Kernels that `init_from` loaded stay, so that models with one start can be averaged.
        own = self._groups, self._kernels
        if all(part in fit.parameters for part in own) and not all(fit.values[part].any() for part in own):
            series = fit.train.take(next(self._batches(fit, examples))).feed[self.field.name]
            fit.parameters[self._groups][:] = 0
            bank.draw(series, generator, *self._bank(fit, groups))

        features, given, done = np.empty((len(first), groups * _GROUP), np.float32), [], 0
        for rows, targets in self._features(fit, first, groups):
            features[done : done + len(rows)] = rows
            done += len(rows)
            given.append(targets)
        self._standardise(fit, features)
        truth = np.concatenate(given)
        known = self._bounded(fit, features), self._numbers(truth)
        if len(further):
            batches = self._features(fit, further, groups)
            ridge = leave_one_out.by_features(
                *known, ((self._bounded(fit, rows), self._numbers(targets)) for rows, targets in batches)
            )
        else:
            ridge = leave_one_out.by_examples(*known)
        self._store(fit, ridge, truth)

    def _affordable(self, fit: Fit, examples: Indices) -> tuple[Indices, int]:
        """The examples and the number of groups to use. A large train gets fewer groups, then a sample."""
        steps, count = fit.train.lengths(self.field.name)[examples].cumsum(), self._groups.shape[0]
        most = _MOST_WORK // max(int(steps[-1]), 1) if len(examples) <= _SIDE else 0
        groups = min(count, max(most, _FEWEST_GROUPS))
        kept = max(int(np.searchsorted(steps, _MOST_WORK // groups, side="right")), 1)
        if groups < count or kept < len(examples):
            log.info(
                f"To bound its time, it uses {groups * _GROUP:,} of {count * _GROUP:,} features, "
                f"and {kept:,} of {len(examples):,} examples."
            )
        return examples[:kept], groups

    def _bank(self, fit: Fit, groups: int) -> tuple[Array, Array]:
        return fit.values[self._groups][:groups], fit.values[self._kernels][:groups]

    def _batches(self, fit: Fit, examples: Indices) -> Iterator[Indices]:
        sizes = np.maximum(fit.train.lengths(self.field.name)[examples], _BATCH_STEPS // _BATCH_SIZE)
        numbers = (sizes.cumsum() - sizes) // _BATCH_STEPS
        return filter(len, np.split(examples, np.flatnonzero(np.diff(numbers)) + 1))

    def _features(self, fit: Fit, examples: Indices, groups: int) -> Iterator[tuple[Array, Array]]:
        """A batch at a time, with its targets."""
        for part in self._batches(fit, examples):
            feed = fit.train.take(part).feed
            series, out = feed[self.field.name], np.empty((len(part), groups * _GROUP), np.float32)
            fit.backend.dilated_features(series.rows, series.levels[0], *self._bank(fit, groups), out)
            yield out, feed[self._target.name].rows

    def _standardise(self, fit: Fit, features: Array) -> None:
        means, scales = np.zeros((2, *self._mean.shape))
        for start in range(0, features.shape[1], _GROUP):  # in blocks, which spares a copy of them all
            columns = slice(start, start + _GROUP)
            block = features[:, columns].astype(np.float64)
            means[columns], spread = block.mean(axis=0), block.std(axis=0)
            varies = spread > _LEAST_SPREAD * np.maximum(means[columns], 1)
            np.divide(_SPREADS, spread, out=scales[columns], where=varies)
        for parameter, values in (self._mean, means), (self._scale, scales):
            if parameter in fit.parameters:
                fit.parameters[parameter][:] = values

    def _bounded(self, fit: Fit, features: Array) -> Array:
        """In place."""
        features -= fit.values[self._mean][: features.shape[1]]
        features *= fit.values[self._scale][: features.shape[1]]
        return np.tanh(features, out=features)

    def _numbers(self, targets: Array) -> Array:
        """What the ridge aims at. For a class that is 1/2 where it is true, and else -1/2."""
        if isinstance(self._target, NumericField):
            typical = 0.0 if self._target.is_standardised else self._target.fitted.mean
            return np.where(np.isnan(targets), typical, targets).astype(np.float64)
        return (targets if self._target.is_multi_hot else targets == np.arange(self.scores.width)) - 0.5

    def _store(self, fit: Fit, ridge: leave_one_out.Ridge, truth: Array) -> None:
        """Scale and shift the ridge's answers, so that those it held out have the head's least loss."""
        origin, unit = np.zeros(self.scores.width), 1.0
        if isinstance(self._target, NumericField):
            # A number's quantiles differ only in their offsets.
            columns, numbers = self.scores.width // self._target.width, self._numbers(truth)
            ridge = leave_one_out.Ridge(*(part.repeat(columns, axis=-1) for part in ridge))
            origin, unit = numbers.mean(axis=0).repeat(columns), float(numbers.std(axis=0).mean())
        held_out = ridge.held_out - origin
        factor, offsets = leave_one_out.calibrated(
            held_out, lambda scores: fit.score_gradient(truth, scores + origin), unit
        )
        if len(truth) > 1:
            verdict = self._verdict(factor * held_out + origin, offsets, truth)
            log.info(f"Leaving out each of {len(truth):,} examples in turn: {verdict}.")
        weights = fit.parameters[self._weights]
        weights[:] = 0
        weights[: len(ridge.weights)] = factor * ridge.weights
        if self._bias in fit.parameters:
            fit.parameters[self._bias][:] = factor * (ridge.intercept - origin) + origin + offsets

    def _verdict(self, scores: Array, offsets: Array, truth: Array) -> str:
        """A run without valid has no other estimate of its quality."""
        target = self._target
        if isinstance(target, NumericField):
            errors = target.unscale(scores[:, :: self.scores.width // target.width]) - target.unscale(truth)
            return f"rmse {np.sqrt(np.nanmean(np.square(errors))):.4g}"
        scores = scores + offsets
        if target.is_multi_hot:
            return f"{((scores > 0) == truth).mean():.1%} of the labels are right"
        return f"accuracy {(scores.argmax(axis=1) == truth[:, 0]).mean():.4g}"
