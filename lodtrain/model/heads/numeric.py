"""What the heads that predict numbers share: the loss, quantiles, and answers in the target's own units."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.data.batch import by_example
from lodtrain.data.fields import Number, Series, Wait
from lodtrain.data.fields.numeric import NumericField
from lodtrain.errors import log
from lodtrain.graph import Variable
from lodtrain.layers.arithmetic import activated
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads import quantiles
from lodtrain.model.heads.base import ExportedOutput, Head, MistakeView, Record, ShortcutHeadOptions
from lodtrain.model.heads.custom import LOSSES, check_declared, custom_loss
from lodtrain.model.heads.quantiles import Quantiles
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.options import Share, TrainingOnly, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

_LOSSES = ("mse", "mae", "huber")
ERRORS = (
    Metric("rmse", lambda tally: math.sqrt(ratio(tally["squared"], tally["count"])), higher_is_better=False),
    Metric("mae", lambda tally: ratio(tally["absolute"], tally["count"]), higher_is_better=False),
)


class NumericHeadOptions(ShortcutHeadOptions):
    loss: TrainingOnly[str | None] = option(
        "mse, mae, huber, or a plug-in's, on the scaled target. Default: mse, but mae beside quantiles.",
        default=None,
    )
    quantiles: list[Share] = option("Also predict these, as [0.1, 0.5, 0.9] for an 80% interval.", default=[])
    calibrate: TrainingOnly[bool] = option(
        "Widen or narrow the quantiles, until they cover as much of valid as they say.", default=False
    )
    minimum: float | None = option("Answers below this are raised to it, as 0 for a count.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss is None:
            object.__setattr__(self, "loss", "mae" if self.quantiles else "mse")

    @property
    def tuned_option(self) -> str | None:
        return "calibrate" if self.calibrate else None

    @property
    def columns(self) -> Quantiles:
        return Quantiles(self.quantiles, point_is_median=self.loss == "mae")

    def check(self) -> None:
        super().check()
        check_declared(self, "loss", str(self.loss), [*_LOSSES, *LOSSES])
        if len(set(self.quantiles)) < len(self.quantiles):
            raise self.error("list each once", "quantiles")
        if self.quantiles and self.loss not in _LOSSES:
            raise self.error(f"beside quantiles, the loss is one of {', '.join(_LOSSES)}", "loss")
        if self.calibrate and not {*self.quantiles} - {0.5}:
            raise self.error("this moves quantiles apart. Add some, as in quantiles: [0.1, 0.9]", "calibrate")


class NumericHead(Head):
    """For each row of the target and each of its channels, the scores hold the `columns`.

    `statistics` holds the target's mean in train. Version 0.1 stored only that list.
    """

    options: NumericHeadOptions
    field: NumericField
    streams = True
    no_top_k = "a regressor gives one answer, and so has no top-k"
    point_metrics: Sequence[Metric] = ERRORS

    def __init__(self, options: NumericHeadOptions, context: LayerContext) -> None:
        super().__init__(options, context, Number, Series, Wait)
        field, self.columns = self.field, options.columns
        self.quantile_levels = self.columns.levels
        if not field.is_invertible:
            raise field.options.error("a target cannot be scaled by example. Use train or none", "scale")
        self.refuse_own_target()
        self._is_weighted = field.options.has_gaps or field.options.scale == "window"
        self.score(context, self._loss, self.network_scores())
        self.fixed_shape = not field.lod_level or field.steps is not None
        view = MistakeView("values", layout="curves") if field.lod_level else MistakeView("value")
        self.mistake_view = view._replace(title="Largest errors")

    @property
    def row_width(self) -> int:
        return self.field.width * len(self.columns.levels)

    def network_scores(self) -> Variable:
        self.expect_level(self.field.lod_level)
        return self.project(self.row_width)

    def _fed(self, part: str, like: Variable) -> Variable:
        name = f"{self.field.name}@{part}/{self.name}"
        return self.assembly.fed(name, like.width, "float32", like.lod_level or 0)

    def _loss(self, scores: Variable) -> Variable:
        kind, target = str(self.options.loss), self._fed("target", scores)
        if kind in LOSSES:
            loss = custom_loss(kind, scores, target)
        else:
            loss = apply(PointwiseLoss(cast(Any, kind)), scores, target)
        if self._is_weighted or self.columns.asked:
            if loss.width != scores.width:
                raise self.options.error(
                    "this target needs a loss that gives an entry for each score", "loss"
                )
            loss = layers.elementwise_mul(loss, self._fed("weight", scores))
        for side, pair in (
            (("above", (scores, target)), ("below", (target, scores))) if self.columns.asked else ()
        ):
            excess = activated(layers.elementwise_sub(*pair), "relu")
            loss = layers.elementwise_add(loss, layers.elementwise_mul(excess, self._fed(side, scores)))
        # The mean over a row's entries, for each of the target's rows that it holds.
        return layers.scale(loss, scores.width / loss.width / self.row_width)

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        """An error counts in train's standard deviations, whatever its window's scale. A gap adds none."""
        true, columns = feed[self.field.name], self.columns
        rows, count = true.rows[..., None], len(columns.levels)
        parts = {"target": np.nan_to_num(rows) if self.field.options.has_gaps else rows}
        if self._is_weighted or columns.asked:
            spreads = self.field.spreads(feed)
            weights = ~np.isnan(rows) * (1.0 if spreads is None else spreads[..., None])
            is_apart = np.array([level is None or not columns.asked for level in columns.levels])
            parts["weight"] = weights ** (2 if self.options.loss == "mse" else 1) * is_apart
            parts["above"], parts["below"] = (weights * slopes for slopes in columns.slopes)
        levels = true.levels if self.scores.lod_level else ()
        for part, values in parts.items():
            values = np.broadcast_to(values, (*true.rows.shape, count)).astype(np.float32, order="C")
            feed[f"{self.field.name}@{part}/{self.name}"] = tensor(
                values.reshape(-1, self.scores.width), levels
            )

    def count(self, feed: Feed) -> int:
        if self.field.options.has_gaps and self.options.reduction == "token":
            return int(np.count_nonzero(~np.isnan(feed[self.field.name].rows).all(axis=1)))
        return super().count(feed)

    @property
    def metrics(self) -> list[Metric]:
        return [*self.point_metrics, *(quantiles.METRICS if self.columns.asked else ())]

    @property
    def fitted(self) -> Record:
        return {"mean": self.statistics} if isinstance(self.statistics, list) else self.statistics or {}

    def fit(self, train: Dataset) -> Record:
        total, count = np.zeros((2, self.field.width))
        for examples in np.array_split(np.arange(len(train)), len(train) // 1024 + 1):
            rows = self.truth(train.take(examples))
            total, count = total + np.nansum(rows, axis=0), count + (~np.isnan(rows)).sum(axis=0)
        return {"mean": list(map(ratio, total, count))}

    def truth(self, batch: Batch) -> Array:
        return self.field.in_own_units(batch.feed[self.field.name].rows, batch.feed)

    def _scaled(self, scores: Array) -> Array:
        return scores.reshape(-1, self.field.width, len(self.columns.levels))

    def answers(self, scores: Array, feed: Feed) -> Array:
        """(the target's rows, channels, columns), in the target's own units."""
        arranged = self.columns.arranged(self._scaled(scores), self.fitted.get("widening", 1.0))
        own = self.field.in_own_units(arranged.swapaxes(1, 2), feed).swapaxes(1, 2)
        return own if self.options.minimum is None else np.maximum(own, self.options.minimum)

    def tuning_tally(self, run: Run) -> Tally:
        scores, true = self._scaled(run.host(self.scores).rows), run.batch.feed[self.field.name].rows
        # A truth at the minimum is covered by any quantile that is raised to it.
        is_least = self.truth(run.batch) <= (
            -np.inf if self.options.minimum is None else self.options.minimum
        )
        return self.columns.tuning_tally(scores, true, np.where(is_least, true, -np.inf)[..., None])

    def tune(self, tally: Tally) -> Record:
        return {"widening": self.columns.best_widening(tally)}

    def announce_tuning(self) -> None:
        log.info(
            f"{self.name}: quantiles are calibrated on valid, to {self.fitted['widening']} times their width."
        )

    def tally(self, run: Run) -> Tally:
        """The model's errors, and under "baselines" those of each."""
        true, answers = self.truth(run.batch), self.answers(run.host(self.scores).rows, run.feed)
        tally = self.errors(answers[..., self.columns.point], true, run.batch)
        tally["baselines"] = {
            name: self.errors(guess, true, run.batch) for name, guess in self.baselines(run.batch).items()
        }
        return tally | (self.columns.tally(answers, true) if self.columns.asked else {})

    def errors(self, guess: Array, true: Array, batch: Batch) -> Tally:
        errors = np.abs(guess - true)[~np.isnan(true)]
        return {
            "count": errors.size,
            "squared": float(np.square(errors).sum()),
            "absolute": float(errors.sum()),
        }

    def baselines(self, batch: Batch) -> dict[str, Array]:
        return {"mean": np.array(self.fitted["mean"])} if self.fitted else {}

    def details(self, tally: Tally) -> Record:
        return {
            "baselines": {name: score(self.point_metrics, own) for name, own in tally["baselines"].items()}
        }

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        scores = run.host(self.scores)
        answers, like = self.answers(scores.rows, run.feed), self.layout(scores)

        def column(place: int) -> list[Any]:
            return by_example(self.field.numbers(answers[..., place]), like)

        records = [{"values" if like.levels else "value": value} for value in column(self.columns.point)]
        for level, place in zip(self.columns.asked, self.columns.places, strict=True):
            for record, value in zip(records, column(place), strict=True):
                record.setdefault("quantiles", {})[str(level)] = value
        return records

    def layout(self, scores: LoDTensor) -> LoDTensor:
        """A tensor with the levels of the target's rows."""
        return scores

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        field, columns = self.field, self.columns
        # A horizon that is projected at once gets its time axis here.
        steps = [field.steps] if field.steps and not scores.depth else []
        shape = [*steps, field.width]
        arranged = graph("Reshape", scores.name, [*[0] * (scores.depth + 1), *shape, len(columns.levels)])
        if columns.asked:
            arranged = columns.export(graph, arranged, self.fitted.get("widening", 1.0))

        def output(name: str, place: int) -> ExportedOutput:
            values = field.export_unscale(graph, graph("Gather", arranged, place, axis=-1))
            if self.options.minimum is not None:
                values = graph("Max", values, float(self.options.minimum))

            def expected(rows: Array, feed: Feed) -> Array:
                return self.answers(rows, feed)[..., place].reshape(-1, *shape)

            return ExportedOutput(name, scores.holding(values), expected, shape)

        names = (f"quantile_{level}" for level in columns.asked)
        return [output("values", columns.point), *map(output, names, columns.places)]
