"""The regressor head: numbers for each example, for each step, or over a window's horizon."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Any, cast, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.data.batch import by_example
from lodtrain.data.fields import Number, Series
from lodtrain.data.fields.numeric import NumericField
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    ExportedOutput,
    Head,
    MistakeView,
    Record,
    ShortcutHeadOptions,
)
from lodtrain.model.heads.custom import LOSSES, check_declared, custom_loss
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.options import TrainingOnly, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

_FLAT = "@flat"
_LOSSES = ("mse", "mae", "huber")
_METRICS = (
    Metric("rmse", lambda tally: math.sqrt(ratio(tally["squared"], tally["count"])), higher_is_better=False),
    Metric("mae", lambda tally: ratio(tally["absolute"], tally["count"]), higher_is_better=False),
)
_BASELINES = ("mean", "last value")


@final
class RegressorOptions(ShortcutHeadOptions, type="regressor"):
    """Predicts a `number`, each step of a `series`, or all of a `future` series at once."""

    loss: TrainingOnly[str] = option(
        "mse, mae, huber, or one that a plug-in declares. Taken on the scaled target.", default="mse"
    )

    def check(self) -> None:
        super().check()
        check_declared(self, "loss", self.loss, [*_LOSSES, *LOSSES])

    def head(self, context: LayerContext) -> Head:
        return Regressor(self, context)


@final
class Regressor(Head):
    """Metrics and records are in the target's own units. `statistics` is the target's mean in train."""

    field: NumericField
    metrics = _METRICS
    streams = True
    no_top_k = "a regressor gives one answer, and so has no top-k"

    def __init__(self, options: RegressorOptions, context: LayerContext) -> None:
        super().__init__(options, context, Number, Series)
        field, fields = self.field, context.assembly.fields
        if not field.is_invertible:
            raise field.options.error("a target cannot be scaled by example. Use train or none", "scale")
        self.refuse_own_target()
        along_future = any(fields[name].options.in_future for name in self.lineage.along)
        # A horizon is projected from one row an example, unless the input runs along the horizon too.
        self._at_once = field.options.in_future and not along_future
        self.expect_level(0 if self._at_once else field.lod_level)
        self.fixed_shape = not field.lod_level or field.steps is not None
        scores = self.project(field.width * ((field.steps or 1) if self._at_once else 1))
        target = context.assembly.fed(field.name + _FLAT, scores.width) if self._at_once else self.target

        def loss_of(scores: Variable) -> Variable:
            if options.loss in LOSSES:
                loss = custom_loss(options.loss, scores, target)
            else:
                loss = apply(PointwiseLoss(cast(Any, options.loss)), scores, target)
            # The mean over a row's entries, for each of the target's rows that it holds.
            return layers.scale(loss, scores.width / loss.width / field.width)

        self.score(context, loss_of, scores)
        numeric = (other for other in fields.values() if isinstance(other, NumericField))
        self._past = next((past for past in numeric if _channels(field, past)), None)
        view = MistakeView("values", layout="curves") if field.lod_level else MistakeView("value")
        self.mistake_view = view._replace(title="Largest errors")

    def fit(self, train: Dataset) -> list[float]:
        total, count = np.zeros(self.field.width), 0
        for examples in np.array_split(np.arange(len(train)), len(train) // 1024 + 1):
            rows = self.field.unscale(train.take(examples).feed[self.field.name].rows)
            total, count = total + rows.sum(axis=0), count + len(rows)
        return [ratio(channel, count) for channel in total]

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        if self._at_once:
            feed[self.field.name + _FLAT] = tensor(feed[self.field.name].rows.reshape(-1, self.scores.width))

    def _predicted(self, run: Run) -> Array:
        """A row for each of the target's, on the model's scale."""
        return run.host(self.scores).rows.reshape(-1, self.field.width)

    def tally(self, run: Run) -> Tally:
        """The model's errors, and under each baseline's name, those of that."""
        true = self.field.unscale(run.batch.feed[self.field.name].rows)
        tally = _errors(self.field.unscale(self._predicted(run)), true)
        if self.statistics:
            tally["mean"] = Counter(_errors(np.array(self.statistics), true))
        if self._past:
            past = run.batch.feed[self._past.name]
            last = self._past.unscale(past.rows[past.levels[0].offsets[1:] - 1])
            repeated = last[:, _channels(self.field, self._past)].repeat(self.field.steps or 1, axis=0)
            tally["last value"] = Counter(_errors(repeated, true))
        return tally

    def details(self, tally: Tally) -> Record:
        return {"baselines": {name: score(self.metrics, tally[name]) for name in _BASELINES if name in tally}}

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        values = self.field.numbers(self._predicted(run))
        if not self.field.lod_level:
            return [{"value": value} for value in values]
        if self._at_once and (steps := self.field.steps):
            return [{"values": values[start : start + steps]} for start in range(0, len(values), steps)]
        return [{"values": series} for series in by_example(values, run.host(self.scores))]

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        field, rows, shape = self.field, scores.name, [self.field.width]
        if self._at_once:  # the horizon gets its time axis here
            shape = [field.steps or 1, field.width]
            rows = graph("Reshape", rows, [0, *shape])
        values = scores.holding(field.export_unscale(graph, rows))
        return [ExportedOutput("values", values, lambda rows: field.unscale(rows.reshape(-1, *shape)), shape)]


def _errors(guess: Array, true: Array) -> Tally:
    errors = np.abs(guess - true)
    return {"count": errors.size, "squared": float(np.square(errors).sum()), "absolute": float(errors.sum())}


def _channels(target: NumericField, past: NumericField) -> list[int]:
    """Where a field of the window's past holds each of a horizon's channels; nothing if it lacks one."""
    if not target.options.in_future or past.options.in_future or not (past.lod_level and past.is_invertible):
        return []
    wanted, held = target.options.columns(target.name), past.options.columns(past.name)
    if wanted == held:
        return list(range(target.width))
    return (
        [held.index(column) for column in wanted] if past.width == len(held) and {*wanted} <= {*held} else []
    )
