"""The crf head: the best whole sequence of tags."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.data.batch import by_example
from lodtrain.data.fields import Spans, Tags
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.layers.initializers import Constant
from lodtrain.layers.parameters import WeightAttr, given_name, named_parameter
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    REDUCTION_HELP,
    TAG_MISTAKES,
    ExportedOutput,
    Head,
    Record,
    Reduction,
    ShortcutHeadOptions,
    VocabularyAxis,
)
from lodtrain.model.heads.calibration import CALIBRATE_HELP, losses_by_temperature
from lodtrain.model.metrics import Metric, Tally
from lodtrain.model.metrics.class_metrics import ClassScorer, class_statistics
from lodtrain.model.search.marginals import span_records
from lodtrain.ops.crf import CrfLoss, best_path
from lodtrain.options import TrainingOnly, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded


@final
class CrfOptions(ShortcutHeadOptions, type="crf"):
    """Predicts `tags` or `spans` as a whole sequence, with a learned score for each step from tag to tag."""

    reduction: Reduction = option(REDUCTION_HELP, default="sequence")
    transition_attr: WeightAttr = option("As param_attr, for the scores of the steps.", default=None)
    calibrate: TrainingOnly[bool] = option(CALIBRATE_HELP + " Only spans have any.", default=False)

    @property
    def tuned_option(self) -> str | None:
        return "calibrate" if self.calibrate else None

    def head(self, context: LayerContext) -> Head:
        return Crf(self, context)


@final
class Crf(Head):
    """The loss is over all paths. Decoding takes only those that train's scheme allows."""

    mistake_view = TAG_MISTAKES
    no_top_k = "a crf gives only its best sequence of tags, and so has no top-k"

    def __init__(self, options: CrfOptions, context: LayerContext) -> None:
        super().__init__(options, context, Tags, Spans)
        self.expect_level(1)
        self.refuse_own_target()
        count, attr = len(self.field.vocabulary), options.transition_attr
        scores = self.project(count)
        name = given_name(attr) or f"{self.name}_transition"
        transition = named_parameter(name, attr, (count + 2, count), "float32", Constant())
        self._tags = context.assembly.fed(f"{self.field.name}@known", 1, "int64", 1)
        self._possible = context.assembly.fed(f"{self.field.name}@possible", 1)
        _, self._transition = self.score(context, self._loss, scores, transition)

    def _loss(self, scores: Variable, transition: Variable) -> Variable:
        return layers.elementwise_mul(apply(CrfLoss(), scores, transition, self._tags), self._possible)

    @property
    def _scorer(self) -> ClassScorer:
        return ClassScorer(self.field, self.statistics)

    @property
    def metrics(self) -> list[Metric]:
        return self._scorer.metrics

    def class_metrics(self) -> list[Metric]:
        return self._scorer.class_metrics()

    @property
    def outputs(self) -> list[Variable]:
        return [self.scores, self._transition]

    def fit(self, train: Dataset) -> Record:
        return class_statistics(self.field, train)

    def tuning_tally(self, run: Run) -> Tally:
        backend, scores, transition = run.backend, run.values[self.scores], run.values[self._transition].rows
        level, tags = scores.levels[0], backend.to_device(run.feed[self._tags.name].rows[:, 0])

        def loss(temperature: float) -> float:
            losses = backend.empty((level.count,), scores.rows.dtype)
            backend.crf_loss(
                scores.rows / temperature, level, transition / temperature, tags, None, None, losses
            )
            return float(backend.to_host(losses) @ run.feed[self._possible.name].rows[:, 0])

        return {"losses": losses_by_temperature(loss)}

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        """No path has a tag that train lacks, so a sequence with one adds nothing to the loss."""
        tags = feed[self.field.name]
        known, level = tags.rows < len(self.field.vocabulary), tags.levels[0]
        possible = np.ones((level.count, 1), np.float32)
        possible[level.owners[~known[:, 0]]] = 0
        feed[self._tags.name] = tensor(tags.rows * known, tags.levels)
        feed[self._possible.name] = tensor(possible)

    @cached_property
    def _bars(self) -> Array:
        """To add to the transitions: minus infinity for a step that the scheme forbids, and else zero."""
        bars = np.zeros(self._transition.shape, np.float32)
        if (allowed := self._scorer.allowed_steps()) is not None:
            bars[~allowed] = -np.inf
        return bars

    def _decode(self, run: Run) -> Array:
        backend, scores = run.backend, run.values[self.scores]
        transition = run.values[self._transition].rows + backend.to_device(self._bars)
        return backend.to_host(best_path(backend, scores.rows, scores.levels[0], transition))

    def tally(self, run: Run) -> Tally:
        return self._scorer.tally(run.batch, self._decode(run))

    def details(self, tally: Tally) -> Record:
        return self._scorer.details(tally)

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        sequences = by_example(self.field.names(self._decode(run)), run.values[self.scores])
        return [{"tags": tags} for tags in sequences]

    def span_records(self, run: Run) -> list[Record]:
        scores, transition = run.host(self.scores), run.host(self._transition).rows + self._bars
        emissions, transition = scores.rows / self.temperature, transition / self.temperature
        return span_records(emissions, scores.levels[0], transition, self._scorer.tags, self._decode(run))

    def vocabulary_axes(self) -> Iterator[VocabularyAxis]:
        yield from super().vocabulary_axes()
        shortcut = self.shortcut
        for transition in (shortcut.network[1], shortcut.alone[1]) if shortcut else (self._transition,):
            yield VocabularyAxis(transition, 0, self.field, start=2)  # after the scores to start and to end
            yield VocabularyAxis(transition, 1, self.field)

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        return [ExportedOutput("emissions", scores)]

    def export_constants(self, parameters: Mapping[str, Array]) -> dict[str, Array]:
        shortcut, name = self.shortcut, self._transition.name
        steps = shortcut.constant(self._transition, parameters) if shortcut else parameters[name]
        return {"transitions": steps + self._bars}
