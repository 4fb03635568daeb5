"""The crf head: the best whole sequence of tags."""

from __future__ import annotations

from typing import Literal, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.layers.initializers import Constant
from lodtrain.layers.parameters import WeightAttr, given_name, named_parameter
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import REDUCTION_HELP, Head, HeadOptions, Record, Tally, by_example
from lodtrain.model.metrics.class_metrics import Choices
from lodtrain.model.metrics.spans import SCHEMES, allowed_steps
from lodtrain.ops.crf import CrfLoss, best_path
from lodtrain.options import option


@final
class CrfOptions(HeadOptions, type="crf"):
    """Predicts `tags` as a whole sequence, with a learned score for each step from tag to tag."""

    reduction: Literal["token", "sequence"] = option(REDUCTION_HELP, default="sequence")
    transition_attr: WeightAttr = option("As param_attr, for the scores of the steps.", default=None)

    def head(self, context: LayerContext) -> Head:
        return Crf(self, context)


@final
class Crf(Head):
    """The loss is over all paths. Decoding takes only those that train's scheme allows."""

    def __init__(self, options: CrfOptions, context: LayerContext) -> None:
        super().__init__(options, context, ("tags",))
        self.expect_level(1)
        self.refuse_own_target()
        count, attr = len(self.field.vocabulary), options.transition_attr
        self._choices = Choices(self.field)
        self.metric_names = self._choices.metric_names
        self.scores = self.project(count)
        name = given_name(attr) or f"{self.name}_transition"
        self._transition = named_parameter(name, attr, (count + 2, count), "float32", Constant())
        self._tags = context.assembly.fed(f"{self.field.name}@known", 1, "int64", 1)
        self._possible = context.assembly.fed(f"{self.field.name}@possible", 1)
        loss = apply(CrfLoss(), self.scores, self._transition, self._tags)
        self.loss = layers.elementwise_mul(loss, self._possible)
        self._heads = context.assembly.heads
        self._bars: dict[str, Array] = {}

    @property
    def outputs(self) -> list[Variable]:
        return [self.scores, self._transition]

    def fit(self, train: Dataset) -> Record:
        return self._choices.fit(train)

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        """No path has a tag that train lacks, so a sequence with one adds nothing to the loss."""
        tags = feed[self.field.name]
        known, level = tags.rows < len(self.field.vocabulary), tags.levels[0]
        possible = np.ones((level.count, 1), np.float32)
        possible[level.owners[~known[:, 0]]] = 0
        feed[self._tags.name] = tensor(tags.rows * known, tags.levels)
        feed[self._possible.name] = tensor(possible)

    def _decode(self, run: Run) -> Array:
        backend, scores, transition = run.backend, run.values[self.scores], run.values[self._transition].rows
        if (scheme := (self.statistics or {}).get("scheme")) in SCHEMES:
            if scheme not in self._bars:
                allowed = allowed_steps(scheme, self.field.vocabulary.entries)
                self._bars[scheme] = np.where(allowed, 0, -np.inf).astype(np.float32)
            transition = transition + backend.to_device(self._bars[scheme])
        return backend.to_host(best_path(backend, scores.rows, scores.levels[0], transition))

    def tally(self, run: Run) -> Tally:
        return self._choices.tally(run, self._decode(run), self.statistics)

    def metrics(self, tally: Tally) -> dict[str, float]:
        return self._choices.metrics(tally)

    def details(self, tally: Tally) -> Record:
        return self._choices.details(tally, self.statistics)

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        if top_k and len(self._heads) == 1:
            raise self.options.error("a crf gives only its best sequence of tags, and so has no top-k")
        tags = by_example(self.field.names(self._decode(run)), run.values[self.scores])
        return [{"tags": it} for it in tags]
