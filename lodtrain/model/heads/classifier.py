"""The classifier head: a class for each example or each token, or a set of classes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset, plan_batches
from lodtrain.data.batch import by_example
from lodtrain.data.blocks import BLOCK
from lodtrain.data.fields import Label, Labels, Spans, Tags
from lodtrain.errors import suggest
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    TAG_MISTAKES,
    ExportedOutput,
    Head,
    MistakeView,
    Record,
    ShortcutHeadOptions,
)
from lodtrain.model.heads.calibration import CALIBRATE_HELP, confidence_gaps, losses_by_temperature
from lodtrain.model.heads.custom import LOSSES, check_declared, custom_loss
from lodtrain.model.heads.threshold import Threshold, TwoClasses
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.model.metrics.class_metrics import ClassScorer, class_statistics
from lodtrain.model.metrics.label_sets import (
    LABEL_SET_METRICS,
    TrueScores,
    label_matches,
    tally_positives,
    tally_sets,
)
from lodtrain.model.metrics.matches import each_class
from lodtrain.model.metrics.ranking import auc, mean_auc, ranked, sigmoid, softmax
from lodtrain.model.search.marginals import span_records
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.options import NonNegative, Probability, Share, TrainingOnly, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded


def _binary_auc(tally: Tally) -> float:
    return mean_auc([auc(np.concatenate(tally["margins"]), np.concatenate(tally["positive"]))])


_ONE_HOT = "@one_hot"
_AUC = Metric("auc", _binary_auc, higher_is_better=True)


@final
class ClassifierOptions(ShortcutHeadOptions, type="classifier"):
    """Predicts a `label`, a tag for each token of `tags` or `spans`, or a set of `labels`."""

    class_weights: TrainingOnly[Literal["balanced"] | dict[str, NonNegative] | None] = option(
        "Factors on the loss by true class, as {spam: 5}, or balanced by the counts in train.", default=None
    )
    label_smoothing: TrainingOnly[Probability] = option(
        "The share of the target that is spread evenly.", default=0.0
    )
    calibrate: TrainingOnly[bool] = option(CALIBRATE_HELP, default=False)
    threshold: Share | Threshold = option(
        "The probability above which one of `labels` is predicted, or the second of two classes.", default=0.5
    )

    @property
    def tuned_option(self) -> str | None:
        if isinstance(self.threshold, Threshold) and self.threshold.probability is None:
            return "threshold"
        return "calibrate" if self.calibrate else None

    loss: TrainingOnly[str | None] = option(
        "One that a plug-in declares. Default: cross-entropy.", default=None
    )

    def check(self) -> None:
        super().check()
        if self.loss is not None:
            check_declared(self, "loss", self.loss, LOSSES)

    def head(self, context: LayerContext) -> Head:
        several = context.field(self.target, self.where("target")).is_multi_hot
        return (MultiLabel if several else SingleLabel)(self, context)


class _Classifier(Head):
    """`statistics` holds the number of rows in train, and how many of them have each class."""

    options: ClassifierOptions
    streams = True

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context, Label, Tags, Labels, Spans)
        self.expect_level(self.field.lod_level)
        self.refuse_own_target()
        self.classes = self.field.vocabulary.entries
        self._weights_name = f"{self.field.name}@weights/{self.name}"
        self.score(context, self._weighted_loss, self.project(len(self.classes)))
        for name in options.class_weights if isinstance(options.class_weights, dict) else ():
            if name not in self.classes:
                message = f"train has no class {name!r}. {suggest(name, self.classes)}"
                raise options.error(message, "class_weights")

    def _weighted_loss(self, scores: Variable) -> Variable:
        loss = self._loss(scores)
        if not self.options.class_weights:
            return loss
        weights = self.assembly.fed(self._weights_name, loss.width, "float32", self.field.lod_level)
        return layers.elementwise_mul(loss, weights)

    @abstractmethod
    def _loss(self, scores: Variable) -> Variable: ...

    def _class_weights(self) -> Array:
        if self.options.class_weights == "balanced" and self.statistics:
            return self._balanced(np.array(self.statistics["counts"]))
        given = self.options.class_weights if isinstance(self.options.class_weights, dict) else {}
        return np.array([given.get(name, 1.0) for name in self.classes])

    @abstractmethod
    def _balanced(self, counts: Array) -> Array:
        """Each class's weight, from how often it is true in train."""

    def tuning_tally(self, run: Run) -> Tally:
        if not self.options.calibrate:
            return {}
        scores, true = run.host(self.scores).rows, run.batch.feed[self.field.name].rows
        return {
            "losses": losses_by_temperature(lambda temperature: self._surprise(scores / temperature, true))
        }

    @abstractmethod
    def _surprise(self, scores: Array, true: Array) -> float:
        """The negative log-likelihood: the loss, without class weights or smoothing."""

    @abstractmethod
    def _probabilities(self, scores: Array) -> Array: ...

    def _exported_probabilities(self, graph: Graph, scores: Padded, op: str) -> ExportedOutput:
        name = scores.name if self.temperature == 1 else graph("Div", scores.name, self.temperature)
        chances = scores.holding(graph(op, name))
        return ExportedOutput("probabilities", chances, lambda rows, _: self._probabilities(rows))

    def _top(self, probabilities: Array, count: int, key: str) -> list[list[Record]]:
        best = ranked(probabilities, count)
        chances = np.take_along_axis(probabilities, best, axis=1).tolist()
        return [
            [{key: self.classes[place], "probability": chance} for place, chance in zip(*row, strict=True)]
            for row in zip(best.tolist(), chances, strict=True)
        ]


@final
class SingleLabel(_Classifier):
    """Softmax over the classes, for each example or each token."""

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        self._rule = (
            None
            if options.threshold == 0.5
            else TwoClasses(options.threshold, self.classes, options.where("threshold"))
        )
        self.fixed_shape = not self.field.lod_level or self.field.options.is_about_next_row
        self.mistake_view = (
            TAG_MISTAKES if self.field.lod_level else MistakeView("label", has_confusions=True)
        )

    def _loss(self, scores: Variable) -> Variable:
        smoothing, count = self.options.label_smoothing, len(self.classes)
        if not self.options.loss:
            return apply(SoftmaxCrossEntropy(smoothing), scores, self.target)
        target = self.assembly.fed(self.field.name + _ONE_HOT, count, "float32", self.field.lod_level)
        target = layers.scale(target, 1 - smoothing, smoothing / count)
        return layers.reduce_sum(custom_loss(self.options.loss, scores, target), 1, keep_dim=True)

    @property
    def _scorer(self) -> ClassScorer:
        return ClassScorer(self.field, self.statistics)

    @property
    def metrics(self) -> list[Metric]:
        return [*self._scorer.metrics, _AUC] if len(self.classes) == 2 else self._scorer.metrics

    def class_metrics(self) -> list[Metric]:
        return self._scorer.class_metrics()

    def fit(self, train: Dataset) -> Record:
        return class_statistics(self.field, train)

    def _surprise(self, scores: Array, true: Array) -> float:
        known = true[:, 0] < len(self.classes)
        shifted = scores[known] - scores[known].max(axis=1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(axis=1)) - np.take_along_axis(shifted, true[known], 1)[:, 0]
        return float(losses.sum(dtype=np.float64))

    def _probabilities(self, scores: Array) -> Array:
        return softmax(scores if self.temperature == 1 else scores / self.temperature)

    def _chosen(self, scores: Array) -> Array:
        return (
            self._rule.choose(scores, self.statistics, self.temperature)
            if self._rule
            else scores.argmax(axis=1)
        )

    def tuning_tally(self, run: Run) -> Tally:
        scores, true = run.host(self.scores).rows, run.batch.feed[self.field.name].rows[:, 0]
        return super().tuning_tally(run) | (self._rule.tally(scores, true) if self._rule else {})

    def tune(self, tally: Tally) -> Record:
        return super().tune(tally) | (self._rule.tune(tally) if self._rule else {})

    def announce_tuning(self) -> None:
        super().announce_tuning()
        if self._rule:
            self._rule.announce(self.name, self.statistics, self.temperature)

    def _balanced(self, counts: Array) -> Array:
        return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        ids = feed[self.field.name]
        if self.options.loss:
            one_hot = ids.rows == np.arange(len(self.classes))
            feed[self.field.name + _ONE_HOT] = tensor(one_hot.astype(np.float32), ids.levels)
        if self.options.class_weights:
            weights = self._class_weights().astype(np.float32)
            feed[self._weights_name] = tensor(weights.take(ids.rows, mode="clip"), ids.levels)

    def tally(self, run: Run) -> Tally:
        scores, true = run.host(self.scores).rows, run.batch.feed[self.field.name].rows[:, 0]
        chosen = self._chosen(scores)
        tally = self._scorer.tally(run.batch, chosen)
        if not self.field.lod_level:
            tally["gaps"] = confidence_gaps(self._chances(scores, chosen), chosen == true)
        if len(self.classes) == 2:
            known = true < 2
            tally |= {"margins": [(scores[:, 1] - scores[:, 0])[known]], "positive": [true[known] == 1]}
        return tally

    def _chances(self, scores: Array, chosen: Array) -> Array:
        return np.asarray(self._probabilities(scores)[np.arange(len(chosen)), chosen])

    def details(self, tally: Tally) -> Record:
        details = self._scorer.details(tally)
        if "gaps" in tally:
            details["calibration_error"] = ratio(np.abs(tally["gaps"]).sum(), tally["pairs"].total())
        return details

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        scores = run.host(self.scores)
        chosen = self._chosen(scores.rows)
        names = self.field.names(chosen)
        if scores.levels:
            records = [{"tags": tags} for tags in by_example(names, scores)]
        else:
            chances = self._chances(scores.rows, chosen).tolist()
            records = [
                {"label": name, "probability": chance} for name, chance in zip(names, chances, strict=True)
            ]
        if top_k:
            key = "tag" if scores.levels else "label"
            tops = by_example(self._top(self._probabilities(scores.rows), top_k, key), scores)
            records = [record | {"top_k": top} for record, top in zip(records, tops, strict=True)]
        return records

    def span_records(self, run: Run) -> list[Record]:
        scores, count = run.host(self.scores), len(self.classes)
        free, path = np.zeros((count + 2, count)), self._chosen(scores.rows)
        return span_records(scores.rows / self.temperature, scores.levels[0], free, self._scorer.tags, path)

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        return [*super().export(graph, scores), self._exported_probabilities(graph, scores, "Softmax")]

    def export_metadata(self) -> Record:
        rule = {"threshold": self._rule.stated(self.statistics, self.temperature)} if self._rule else {}
        return super().export_metadata() | rule


@final
class MultiLabel(_Classifier):
    """A sigmoid for each class. An example's loss is the sum over them."""

    metrics = LABEL_SET_METRICS
    mistake_view = MistakeView("labels")

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        if isinstance(options.threshold, Threshold):
            raise options.error("all of `labels` share one probability. Give just that", "threshold")
        self._threshold = options.threshold

    def _loss(self, scores: Variable) -> Variable:
        smoothing = self.options.label_smoothing
        target = layers.scale(self.target, 1 - smoothing, smoothing / 2) if smoothing else self.target
        if not self.options.loss:
            return apply(PointwiseLoss("logistic"), scores, target)
        loss = custom_loss(self.options.loss, scores, target)
        if self.options.class_weights and loss.width != len(self.classes):
            raise self.options.error("this needs a loss that gives an entry for each label", "class_weights")
        return loss

    def fit(self, train: Dataset) -> Record:
        plan = plan_batches(train, batch_size=min(BLOCK // len(self.classes) + 1, 1024))
        counts = sum(np.count_nonzero(train.take(part).feed[self.field.name].rows, axis=0) for part in plan)
        return {"rows": len(train), "counts": np.asarray(counts).tolist()}

    def _balanced(self, counts: Array) -> Array:
        return np.asarray(np.maximum(self.statistics["rows"] - counts, 1) / np.maximum(counts, 1))

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        """A class's weight applies where it is true."""
        if self.options.class_weights:
            weights = np.where(feed[self.field.name].rows, self._class_weights(), 1)
            feed[self._weights_name] = tensor(weights.astype(np.float32))

    def class_metrics(self) -> list[Metric]:
        return each_class(self.classes, lambda tally: label_matches(tally, self.classes))

    def _surprise(self, scores: Array, true: Array) -> float:
        return float(np.logaddexp(0, np.where(true > 0, -scores, scores)).sum(dtype=np.float64))

    def _probabilities(self, scores: Array) -> Array:
        return sigmoid(scores / self.temperature)

    def _scores_and_truth(self, run: Run) -> tuple[Array, Array]:
        return run.host(self.scores).rows, run.batch.feed[self.field.name].rows > 0

    def tally(self, run: Run) -> Tally:
        scores, true = self._scores_and_truth(run)
        missed = run.batch.missed[self.field.name]
        tally = tally_sets(self._probabilities(scores) > self._threshold, true, missed)
        if self.statistics:
            counts = np.array(self.statistics["counts"])
            common = (2 * counts > self.statistics["rows"]) | (np.arange(len(counts)) == counts.argmax())
            tally["baseline"] = tally_sets(np.broadcast_to(common, true.shape), true, missed)
        return tally | tally_positives(scores, true)

    def second_pass(self, tally: Tally) -> Callable[[Run], Tally] | None:
        if "held" in tally:
            return None
        positives = TrueScores(tally)
        return lambda run: {"lost": positives.lost(*self._scores_and_truth(run))}

    def details(self, tally: Tally) -> Record:
        baselines = {"commonest labels": score(self.metrics, tally["baseline"])} if self.statistics else {}
        return {"baselines": baselines, "classes": label_matches(tally, self.classes).classes()}

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        probabilities = self._probabilities(run.host(self.scores).rows)
        counts = (probabilities > self._threshold).sum(axis=1).tolist()
        tops = self._top(probabilities, max([*counts, top_k or 0]), "label")
        return [
            {
                "labels": [entry["label"] for entry in top[:count]],
                "probabilities": [entry["probability"] for entry in top[:count]],
                **({"top_k": top[:top_k]} if top_k else {}),
            }
            for top, count in zip(tops, counts, strict=True)
        ]

    def answer(self, record: Record) -> list[str]:
        return sorted(record["labels"])

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        return [*super().export(graph, scores), self._exported_probabilities(graph, scores, "Sigmoid")]

    def export_metadata(self) -> Record:
        return super().export_metadata() | {"threshold": self._threshold}
