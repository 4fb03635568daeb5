"""What a head is: a layer with a target, which owns its projection, loss, metrics and decoding."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from lodtrain import layers
from lodtrain.backends import Backend
from lodtrain.data import BOUNDARY_ID, Batch, Dataset, Field, FieldOptions
from lodtrain.errors import log
from lodtrain.graph import Scope, Variable
from lodtrain.layers.parameters import BiasAttr, WeightAttr
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.model.forward import Run
from lodtrain.model.heads.calibration import best_temperature
from lodtrain.model.heads.custom import METRICS, check_declared
from lodtrain.model.layers.derived import ATTR_HELP
from lodtrain.model.metrics import Metric, Tally
from lodtrain.model.shortcut import Shortcut, ShortcutOptions
from lodtrain.options import NonNegative, TrainingOnly, option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

Record: TypeAlias = dict[str, Any]

Reduction: TypeAlias = TrainingOnly[Literal["token", "sequence"]]

REDUCTION_HELP = "The loss is the mean over target rows (token), or over sequences of the sum in each."


class MistakeView(NamedTuple):
    """How a report shows where a head errs."""

    key: str  # of the answer in a record
    layout: Literal["text", "tags", "curves"] = "text"
    title: str = "Most confident mistakes"
    has_confusions: bool = False
    most_examples: int = 5000  # to look through, so that a report takes little of a run's time


TAG_MISTAKES = MistakeView("tags", layout="tags", has_confusions=True)


class VocabularyAxis(NamedTuple):
    """An axis of a parameter, along which a field's vocabulary runs from the place `start` on."""

    parameter: Variable
    axis: int
    field: Field
    start: int = 0


class ExportedOutput(NamedTuple):
    """An ONNX output called `<head>.<name>`. It must equal `expected` of the engine's `scores` and feed."""

    name: str
    value: Padded
    expected: Callable[[Array, Feed], Array] = lambda scores, feed: scores
    row_shape: Sequence[int] = ()  # if it is not that of `scores`


class HeadOptions(LayerOptions):
    """A subclass names its type and implements `head`."""

    is_head = True
    is_exportable: ClassVar[bool] = True
    learns_from_stream: ClassVar[bool] = False

    target: str = option("The field to predict.")
    weight: TrainingOnly[NonNegative] = option("A factor on this head's loss.", default=1.0)
    reduction: Reduction = option(REDUCTION_HELP, default="token")
    metrics: TrainingOnly[list[str]] = option("Further metrics, which plug-ins declare.", default=[])
    param_attr: WeightAttr = option(ATTR_HELP["param_attr"], default=None)
    bias_attr: BiasAttr = option(ATTR_HELP["bias_attr"], default=None)

    def check(self) -> None:
        super().check()
        for name in self.metrics:
            check_declared(self, "metrics", name, METRICS)

    @property
    def tuned_option(self) -> str | None:
        """An option that has the head choose something on valid, if one is set."""
        return None

    def head(self, context: LayerContext) -> Head:
        raise NotImplementedError

    def build(self, context: LayerContext) -> Outputs:
        head = context.assembly.heads[context.name] = self.head(context)
        if self.metrics and not head.mistake_view:
            raise self.error(f"a {self.type_name} gives no answer to compare with a target", "metrics")
        return {"": head.scores}


class ShortcutHeadOptions(HeadOptions):
    """Of a head that builds its scores with `Head.score`."""

    shortcut: str | ShortcutOptions | None = option(
        "A field, whose fixed features feed a linear model beside the network.", default=None
    )

    def __post_init__(self) -> None:
        if isinstance(self.shortcut, str):
            written = ShortcutOptions(input=self.shortcut, places={"": self.where("shortcut")})
            object.__setattr__(self, "shortcut", written)


class Head(ABC):
    """A subclass builds its ops in `__init__`, and sets the attributes below. The rest runs on the host."""

    scores: Variable  # what `input: <head>` and `predict --layer <head>` give
    loss: Variable  # its entries add up to the batch's loss sum
    streams = False  # whether `records` is right on a part of a sequence
    fixed_shape = False  # whether the lists in a prediction have the same length in every example
    predicts_next = False  # whether it reads its target one step late, after a first </s>
    forecasts = False  # whether a record's `values` are the steps of a window's horizon
    quantile_levels: Sequence[float | None] = ()  # of a regressor's columns of scores; None for a mean
    no_top_k = ""  # why it has no likeliest answers to list, if so
    mistake_view: MistakeView | None = None
    shortcut: Shortcut | None = None

    def __init__(self, options: HeadOptions, context: LayerContext, *targets: type[FieldOptions]) -> None:
        """`targets` are the types of field that the head can predict."""
        self.options = options
        self.name = context.name
        self.assembly = context.assembly
        self.field = context.field(options.target, options.where("target"))
        if not isinstance(self.field.options, targets):
            wanted = " or ".join(target.type_name for target in targets)
            raise options.error(
                f"a {options.type_name} predicts a field of type {wanted}, "
                f"and {options.target!r} is of type {self.field.options.type_name}",
                "target",
            )
        self.input = context.input()
        self.lineage = self.assembly.lineages()[self.input]
        self.target = self.assembly.inputs[options.target]
        self.custom_metrics = [METRICS[name] for name in options.metrics]
        self.statistics: Any = None  # what `fit` found in train; a checkpoint may lack it

    def project(self, size: int) -> Variable:
        """The input through the head's own `<name>_w` and `<name>_b`."""
        return layers.fc(self.input, size, self.options.param_attr, self.options.bias_attr)

    def score(
        self, context: LayerContext, loss_of: Callable[..., Variable], *outputs: Variable
    ) -> Sequence[Variable]:
        """Set `scores` and `loss` from the network's outputs, mixed with any shortcut's, and return those.

        The first output is the scores. `loss_of` takes them all.
        """
        options, final = getattr(self.options, "shortcut", None), list(outputs)
        if options:
            self.shortcut = Shortcut(options, context, self.field, outputs, loss_of)
            final = self.shortcut.mixed
            self.lineage = self.assembly.lineages()[final[0]]
        self.scores, self.loss = final[0], loss_of(*final)
        return final

    @property
    def training_loss(self) -> Variable:
        """What the network learns from."""
        return self.shortcut.network_loss if self.shortcut else self.loss

    @property
    def sources(self) -> list[Variable]:
        """What the head reads."""
        return [self.input, *(self.shortcut.alone if self.shortcut else ())]

    def expect_level(self, level: int) -> None:
        """Refuse an input that does not have one row an example (0), or one a step (1)."""
        found, target = self.input.lod_level or 0, self.field.name
        if found > level:
            raise self.options.error(
                f"{target!r} needs one row {'a step' if level else 'an example'}, but the input has a "
                "sequence for each. Add a sequence_pool before this head, or use a recurrent layer's .last",
                "input",
            )
        if found < level:
            raise self.options.error(
                f"{target!r} needs one row a step, but the input has one an example. "
                "Take the input from before the pooling",
                "input",
            )

    def refuse_own_target(self) -> None:
        if self.field.name in self.lineage.fields:
            message = f"the input is computed from the target {self.field.name!r}. Remove it from the inputs"
            raise self.options.error(message, "input")

    @property
    @abstractmethod
    def metrics(self) -> Sequence[Metric]:
        """The main one first. Which they are may depend on the `statistics`."""

    def class_metrics(self) -> list[Metric]:
        """Those of single classes. One is scored only if it is the monitor."""
        return []

    @property
    def input_fields(self) -> list[Field]:
        read = self.lineage.fields - {self.field.name}
        return [field for name, field in self.assembly.fields.items() if name in read]

    @property
    def outputs(self) -> list[Variable]:
        """What `records` and `tally` read from a Run. Predicting computes only these."""
        return [self.scores]

    def check_inputs(self) -> None:
        for field in self.input_fields:
            if field.options.is_about_next_row:
                message = f"{field.name!r} tells of the step to come, so it can only be a target"
                raise self.options.error(f"{message}. Remove it from the inputs", "input")
            if field.options.has_gaps:
                raise field.options.error("only a target can skip a value. Fill an input's gaps", "missing")
            if column := self._shown_by(field):
                log.warning(
                    f"{field.options.where()}: this input holds {column}, which {self.name!r} is to "
                    "predict, so the scores mean nothing. Remove it, or give the target `next` or `future`"
                )
        if self.field.options.is_about_next_row and not self.streams:
            raise self.options.error(
                "this head decodes from later steps, which tell what is next. Use a classifier"
            )
        if self.field.options.is_about_next_row and (dependency := self.lineage.find("ahead", "summary")):
            raise dependency.error(f"so {self.name!r} would see the step that it must predict")

    def _shown_by(self, source: Field) -> str:
        """A column of the target that an input holds at the same steps."""
        own, other = self.field.options, source.options
        is_copyable = self.streams and own.has_steps and not (own.is_about_next_row or self.predicts_next)
        if not is_copyable or own.in_future != other.in_future:
            return ""
        return next(
            (repr(column) for column in own.columns(self.field.name) if column in other.columns(source.name)),
            "",
        )

    def check(self, heads: Iterable[Head]) -> None:  # noqa: B027
        """Raise a UserError if the finished model does not suit this head."""

    def unlearnable(self, train: Dataset, backend: Backend, scope: Scope) -> dict[int, str]:
        """The examples to leave out of training, each with the reason."""
        return {}

    def fit(self, train: Dataset) -> Any:
        """The `statistics`, as JSON data."""
        return None

    def tuning_tally(self, run: Run) -> Tally:
        """Count a batch of valid, for `tune`. Called only under a `tuned_option`."""
        return {}

    def tune(self, tally: Tally) -> Record:
        """What to add to the `statistics`, before each scoring. It does not depend on earlier calls."""
        return {"temperature": best_temperature(tally["losses"])} if "losses" in tally else {}

    def announce_tuning(self) -> None:
        if temperature := self.statistics.get("temperature"):
            log.info(
                f"{self.name}: probabilities are calibrated on valid, by a temperature of {temperature}."
            )

    @property
    def temperature(self) -> float:
        """What divides the scores before they become probabilities."""
        return self.statistics.get("temperature", 1.0) if self.statistics else 1.0

    def extend_feed(self, batch: Batch, feed: Feed) -> None:  # noqa: B027
        """Add what the head derives from its target (see `Assembly.fed`). Called if the batch has that."""

    def count(self, feed: Feed) -> int:
        """What the batch's loss sum is divided by."""
        target = feed[self.field.name]
        by_sequence = target.levels and self.options.reduction == "sequence"
        return target.levels[0].count if by_sequence else len(target.rows)

    @abstractmethod
    def tally(self, run: Run) -> Tally:
        """Count a batch, for `metrics`. The truth is in `run.batch.feed`, and `loss` is in the Run too."""

    def second_pass(self, tally: Tally) -> Callable[[Run], Tally] | None:
        """How to count each batch again, for a metric that needs the whole split's `tally` first."""
        return None

    def details(self, tally: Tally) -> Record:
        """Shown beside the metrics: `baselines` as {name: metrics}, `classes`, `confusions`."""
        return {}

    @abstractmethod
    def records(self, run: Run, top_k: int | None) -> list[Record]:
        """A prediction for each example, as JSON data. The batch has no target."""

    def predictions(self, run: Run, top_k: int | None) -> list[Record]:
        """`records`, for new examples. Of what follows each step, only the last one's is still unknown."""
        if self.field.options.is_about_next_row:
            scores = run.host(self.scores)
            if not scores.levels[0].lengths.all():
                raise self.options.error("a sequence is empty, so nothing tells what follows. Give it a step")
            last = run.backend.to_device(scores.rows[scores.levels[0].offsets[1:] - 1])
            run = run._replace(values=run.values | {self.scores: tensor(last)})
        return self.records(run, top_k)

    def span_records(self, run: Run) -> list[Record]:
        """A tagger's `records` as spans of tokens, each with its probability."""
        raise NotImplementedError

    def answer(self, record: Record) -> Any:
        """The part of a record to compare with the field's own `values`."""
        assert self.mistake_view
        return record[self.mistake_view.key]

    def vocabulary_axes(self) -> Iterator[VocabularyAxis]:
        """The axes of the head's parameters that run along its target's vocabulary."""
        if 0 < len(self.field.vocabulary) <= self.scores.width:
            scores = self.shortcut.network[0] if self.shortcut else self.scores
            (projection,) = (node for node in self.assembly.program.nodes if scores in node.outputs)
            for variable in (
                *projection.inputs,
                *(self.shortcut.features.parameters if self.shortcut else ()),
            ):
                if variable and variable.is_parameter and variable not in self.assembly.tables:
                    yield VocabularyAxis(variable, len(variable.shape) - 1, self.field)

    def export(self, graph: Graph, scores: Padded) -> list[ExportedOutput]:
        return [ExportedOutput("scores", scores)]

    def export_constants(self, parameters: Mapping[str, Array]) -> dict[str, Array]:
        """Further outputs, which are the same for every batch."""
        return {}

    def export_metadata(self) -> Record:
        """What a caller needs to read the outputs."""
        labels = self.field.vocabulary.entries or None
        return {"type": self.options.type_name, "target": self.field.name, "labels": labels}


def bounded(tokens: LoDTensor) -> tuple[LoDTensor, LoDTensor]:
    """Each sequence after a `</s>`, as a model reads it, and before one, as the model predicts it."""
    offsets = tokens.levels[0].offsets
    longer = (Level(offsets + np.arange(len(offsets))),)
    read, predicted = (
        np.insert(tokens.rows, places, BOUNDARY_ID, axis=0) for places in (offsets[:-1], offsets[1:])
    )
    return tensor(read, longer), tensor(predicted, longer)
