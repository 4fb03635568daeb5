"""The regressor head: numbers for each example, for each step, or over a window's horizon."""

from __future__ import annotations

import math
from typing import Any, Literal, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset, Field
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import Head, HeadOptions, Record, Tally, by_example
from lodtrain.model.metrics.base import ratio
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.options import option

_FLAT = "@flat"


@final
class RegressorOptions(HeadOptions, type="regressor"):
    """Predicts a `number`, each step of a `series`, or all of a `future` series at once."""

    loss: Literal["mse", "mae", "huber"] = option("Taken on the scaled target.", default="mse")

    def head(self, context: LayerContext) -> Head:
        return Regressor(self, context)


@final
class Regressor(Head):
    """Metrics and records are in the target's own units. `statistics` is the target's mean in train."""

    metric_names = ("rmse", "mae")
    streams = True

    def __init__(self, options: RegressorOptions, context: LayerContext) -> None:
        super().__init__(options, context, ("number", "series"))
        field, fields = self.field, context.assembly.fields
        field.unscale(np.zeros((0, field.width)))  # refuses a scaling that cannot be undone
        self.refuse_own_target()
        along_future = any(fields[name].options.in_future for name in self.lineage.along)
        # A horizon is projected from one row an example, unless the input runs along the horizon too.
        self._at_once = field.options.in_future and not along_future
        self.expect_level(0 if self._at_once else field.lod_level)
        self.fixed_shape = not field.lod_level or field.steps is not None
        self.scores = self.project(field.width * ((field.steps or 1) if self._at_once else 1))
        target = context.assembly.fed(field.name + _FLAT, self.scores.width) if self._at_once else self.target
        self.loss = layers.scale(apply(PointwiseLoss(options.loss), self.scores, target), 1 / field.width)
        pasts = (it for it in fields.values() if field.options.in_future and _channels(field, it))
        self._past = next(pasts, None)
        self._heads = context.assembly.heads

    def fit(self, train: Dataset) -> list[float]:
        total, count = np.zeros(self.field.width), 0
        for examples in np.array_split(np.arange(len(train)), len(train) // 1024 + 1):
            rows = self.field.unscale(train.take(examples).feed[self.field.name].rows)
            total, count = total + rows.sum(axis=0), count + len(rows)
        return [ratio(it, count) for it in total]

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        if self._at_once:
            feed[self.field.name + _FLAT] = tensor(feed[self.field.name].rows.reshape(-1, self.scores.width))

    def _predicted(self, run: Run) -> Array:
        return self.field.unscale(run.host(self.scores).rows.reshape(-1, self.field.width))

    def tally(self, run: Run) -> Tally:
        """For each way to guess: the count of entries, and the sums of the squared and absolute errors."""
        true = self.field.unscale(run.batch.feed[self.field.name].rows)
        guesses = {"model": self._predicted(run)}
        if self.statistics:
            guesses["mean"] = np.array(self.statistics)
        if self._past:
            past = run.batch.feed[self._past.name]
            last = self._past.unscale(past.rows[past.levels[0].offsets[1:] - 1])
            guesses["last value"] = last[:, _channels(self.field, self._past)].repeat(
                self.field.steps or 1, 0
            )
        errors = {name: np.abs(guess - true) for name, guess in guesses.items()}
        return {name: np.array([it.size, np.square(it).sum(), it.sum()]) for name, it in errors.items()}

    def metrics(self, tally: Tally) -> dict[str, float]:
        count, squared, absolute = tally["model"]
        return {"rmse": math.sqrt(ratio(squared, count)), "mae": ratio(absolute, count)}

    def details(self, tally: Tally) -> Record:
        return {
            "baselines": {name: self.metrics({"model": it}) for name, it in tally.items() if name != "model"}
        }

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        if top_k and len(self._heads) == 1:
            raise self.options.error("a regressor gives one answer, and so has no top-k")
        rows = self._predicted(run)
        values: list[Any] = (rows[:, 0] if self.field.width == 1 else rows).tolist()
        if not self.field.lod_level:
            return [{"value": value} for value in values]
        if self._at_once and (steps := self.field.steps):
            return [{"values": values[start : start + steps]} for start in range(0, len(values), steps)]
        return [{"values": series} for series in by_example(values, run.host(self.scores))]


def _channels(target: Field, past: Field) -> list[int]:
    """Where a field of the window's past holds each of the target's channels; nothing if it lacks one."""
    if past.kind != "series" or past.options.in_future or getattr(past.options, "scale", "") == "example":
        return []
    wanted, held = target.options.columns(target.name), past.options.columns(past.name)
    if wanted == held:
        return list(range(target.width))
    return [held.index(it) for it in wanted] if past.width == len(held) and {*wanted} <= {*held} else []
