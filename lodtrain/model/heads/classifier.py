"""The classifier head: a class for each example or each token, or a set of classes."""

from __future__ import annotations

from abc import abstractmethod
from typing import Literal, final

import numpy as np

from lodtrain import layers
from lodtrain.backends import Activation
from lodtrain.data import Batch, Dataset
from lodtrain.errors import suggest
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import Head, HeadOptions, Record, Tally, by_example
from lodtrain.model.metrics.base import Matches, auc, ranked, ratio, softmax
from lodtrain.model.metrics.class_metrics import Choices
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.options import NonNegative, Probability, Share, option

_CHANCE = 0.5  # the AUC where only one kind of answer is true


@final
class ClassifierOptions(HeadOptions, type="classifier"):
    """Predicts a `label`, a tag for each token of `tags`, or a set of `labels`."""

    class_weights: Literal["balanced"] | dict[str, NonNegative] | None = option(
        "Factors on the loss by true class, as {spam: 5}, or balanced by the counts in train.", default=None
    )
    label_smoothing: Probability = option("The share of the target that is spread evenly.", default=0.0)
    threshold: Share = option("For `labels`: the probability above which one is predicted.", default=0.5)

    def head(self, context: LayerContext) -> Head:
        several = context.field(self.target, self.where("target")).kind == "labels"
        return (MultiLabel if several else SingleLabel)(self, context)


class _Classifier(Head):
    """`statistics` holds the number of rows in train, and how many of them have each class."""

    options: ClassifierOptions
    streams = True

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context, ("label", "tags", "labels"))
        self.expect_level(self.field.lod_level)
        self.refuse_own_target()
        self.classes = self.field.vocabulary.entries
        self.scores = self.project(len(self.classes))
        self._weights_name = f"{self.field.name}@weights/{self.name}"
        for name in options.class_weights if isinstance(options.class_weights, dict) else ():
            if name not in self.classes:
                message = f"train has no class {name!r}. {suggest(name, self.classes)}"
                raise options.error(message, "class_weights")

    def _weigh_loss(self, context: LayerContext) -> None:
        if self.options.class_weights:
            weights = context.assembly.fed(
                self._weights_name, self.loss.width, "float32", self.field.lod_level
            )
            self.loss = layers.elementwise_mul(self.loss, weights)

    def _class_weights(self) -> Array:
        if self.options.class_weights == "balanced" and self.statistics:
            return self._balanced(np.array(self.statistics["counts"]))
        given = self.options.class_weights if isinstance(self.options.class_weights, dict) else {}
        return np.array([given.get(name, 1.0) for name in self.classes])

    @abstractmethod
    def _balanced(self, counts: Array) -> Array:
        """Each class's weight, from how often it is true in train."""

    def _top(self, probabilities: Array, count: int, key: str) -> list[list[Record]]:
        best = ranked(probabilities, count)
        chances = np.take_along_axis(probabilities, best, axis=1).tolist()
        return [
            [{key: self.classes[it], "probability": chance} for it, chance in zip(*row, strict=True)]
            for row in zip(best.tolist(), chances, strict=True)
        ]


@final
class SingleLabel(_Classifier):
    """Softmax over the classes, for each example or each token."""

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        if options.threshold != 0.5:
            raise options.error(
                "only a target of type labels has a threshold. Try class_weights", "threshold"
            )
        self.loss = apply(SoftmaxCrossEntropy(options.label_smoothing), self.scores, self.target)
        self._weigh_loss(context)
        self.fixed_shape = not self.field.lod_level
        self._choices = Choices(self.field)
        self.metric_names = (*self._choices.metric_names, *["auc"] * (len(self.classes) == 2))

    def fit(self, train: Dataset) -> Record:
        return self._choices.fit(train)

    def _balanced(self, counts: Array) -> Array:
        return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        if self.options.class_weights:
            ids, weights = feed[self.field.name], self._class_weights().astype(np.float32)
            feed[self._weights_name] = tensor(weights.take(ids.rows, mode="clip"), ids.levels)

    def tally(self, run: Run) -> Tally:
        scores, true = run.host(self.scores).rows, run.batch.feed[self.field.name].rows[:, 0]
        tally = self._choices.tally(run, scores.argmax(axis=1), self.statistics)
        if "auc" in self.metric_names:
            known = true < 2
            tally |= {"margins": [(scores[:, 1] - scores[:, 0])[known]], "positive": [true[known] == 1]}
        return tally

    def metrics(self, tally: Tally) -> dict[str, float]:
        metrics = self._choices.metrics(tally)
        if "margins" in tally:
            area = auc(np.concatenate(tally["margins"]), np.concatenate(tally["positive"]))
            metrics["auc"] = _CHANCE if area is None else area
        return metrics

    def details(self, tally: Tally) -> Record:
        return self._choices.details(tally, self.statistics)

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        scores = run.host(self.scores)
        probabilities = softmax(scores.rows)
        names = self.field.names(scores.rows.argmax(axis=1))
        if scores.levels:
            records = [{"tags": tags} for tags in by_example(names, scores)]
        else:
            chances = probabilities.max(axis=1).tolist()
            records = [
                {"label": it, "probability": chance} for it, chance in zip(names, chances, strict=True)
            ]
        if top_k:
            tops = by_example(self._top(probabilities, top_k, "tag" if scores.levels else "label"), scores)
            records = [record | {"top_k": top} for record, top in zip(records, tops, strict=True)]
        return records


@final
class MultiLabel(_Classifier):
    """A sigmoid for each class. An example's loss is the sum over them."""

    metric_names = ("micro_f1", "macro_f1", "accuracy", "auc")

    def __init__(self, options: ClassifierOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        smoothing = options.label_smoothing
        target = layers.scale(self.target, 1 - smoothing, smoothing / 2) if smoothing else self.target
        self.loss = apply(PointwiseLoss("logistic"), self.scores, target)
        self._weigh_loss(context)

    def fit(self, train: Dataset) -> Record:
        sets = train[self.field.name].rows
        return {"rows": len(sets), "counts": np.count_nonzero(sets, axis=0).tolist()}

    def _balanced(self, counts: Array) -> Array:
        return np.asarray(np.maximum(self.statistics["rows"] - counts, 1) / np.maximum(counts, 1))

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        """A class's weight applies where it is true."""
        if self.options.class_weights:
            weights = np.where(feed[self.field.name].rows, self._class_weights(), 1)
            feed[self._weights_name] = tensor(weights.astype(np.float32))

    def _probabilities(self, run: Run) -> Array:
        return Activation.sigmoid.at(run.host(self.scores).rows.astype(np.float64))

    def tally(self, run: Run) -> Tally:
        name = self.field.name
        true = run.batch.feed[name].rows > 0
        return {"chances": [self._probabilities(run)], "true": [true], "missed": [run.batch.missed[name]]}

    def _judge(self, tally: Tally, chances: Array | None = None) -> tuple[Matches, dict[str, float]]:
        true, missed = np.concatenate(tally["true"]), np.concatenate(tally["missed"])
        chances = np.broadcast_to(
            np.concatenate(tally["chances"]) if chances is None else chances, true.shape
        )
        predicted = chances > self.options.threshold
        right, guesses, truths = (
            dict(zip(self.classes, it.sum(axis=0).tolist(), strict=True))
            for it in (true & predicted, predicted, true)
        )
        matches = Matches(right, guesses, truths | {"(not in train)": int(missed.sum())})
        areas = [area for area in map(auc, chances.T, true.T) if area is not None]
        return matches, {
            "micro_f1": matches.micro_f1(),
            "macro_f1": matches.macro_f1(),
            "accuracy": ratio(((true == predicted).all(axis=1) & (missed == 0)).sum(), len(true)),
            "auc": sum(areas) / len(areas) if areas else _CHANCE,
        }

    def metrics(self, tally: Tally) -> dict[str, float]:
        return self._judge(tally)[1]

    def details(self, tally: Tally) -> Record:
        baselines = {}
        if self.statistics:
            counts = np.array(self.statistics["counts"])
            common = (2 * counts > self.statistics["rows"]) | (np.arange(len(counts)) == counts.argmax())
            baselines["commonest labels"] = self._judge(tally, common.astype(np.float64))[1]
        return {"baselines": baselines, "classes": self._judge(tally)[0].classes()}

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        probabilities = self._probabilities(run)
        counts = (probabilities > self.options.threshold).sum(axis=1).tolist()
        tops = self._top(probabilities, max([*counts, top_k or 0]), "label")
        return [
            {
                "labels": [it["label"] for it in top[:count]],
                "probabilities": [it["probability"] for it in top[:count]],
                **({"top_k": top[:top_k]} if top_k else {}),
            }
            for top, count in zip(tops, counts, strict=True)
        ]
