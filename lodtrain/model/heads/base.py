"""What a head is: a layer with a target, which owns its projection, loss, metrics and decoding."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from lodtrain import layers
from lodtrain.backends import Backend
from lodtrain.data import BOUNDARY_ID, Batch, Dataset
from lodtrain.graph import Scope, Variable
from lodtrain.layers.parameters import BiasAttr, WeightAttr
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.model.build.assembly import Assembly, Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.build.layer import LayerOptions, Outputs
from lodtrain.model.forward import Run
from lodtrain.model.layers.derived import ATTR_HELP
from lodtrain.options import NonNegative, option

Record: TypeAlias = dict[str, Any]
# What a head counts in a batch. Batches are added up with +=, key by key: numbers, arrays, Counters, lists.
Tally: TypeAlias = dict[str, Any]

REDUCTION_HELP = "The loss is the mean over target rows (token), or over sequences of the sum in each."


class HeadOptions(LayerOptions):
    """A subclass names its type and implements `head`."""

    is_head = True

    target: str = option("The field to predict.")
    weight: NonNegative = option("A factor on this head's loss.", default=1.0)
    reduction: Literal["token", "sequence"] = option(REDUCTION_HELP, default="token")
    param_attr: WeightAttr = option(ATTR_HELP["param_attr"], default=None)
    bias_attr: BiasAttr = option(ATTR_HELP["bias_attr"], default=None)

    def head(self, context: LayerContext) -> Head:
        raise NotImplementedError

    def build(self, context: LayerContext) -> Outputs:
        head = context.assembly.heads[context.name] = self.head(context)
        return {"": head.scores}


class Head(ABC):
    """A subclass builds its ops in `__init__`, and sets the attributes below. The rest runs on the host."""

    scores: Variable  # what `input: <head>` and `predict --layer <head>` give
    loss: Variable  # its entries add up to the batch's loss sum
    metric_names: tuple[str, ...]  # the main one first
    streams = False  # whether `records` is right on a part of a sequence
    fixed_shape = False  # whether the lists in a record have the same length in every example

    def __init__(self, options: HeadOptions, context: LayerContext, kinds: Sequence[str]) -> None:
        """`kinds` are the types of field that the head can predict."""
        self.options = options
        self.name = context.name
        self.field = context.field(options.target, options.where("target"))
        if self.field.kind not in kinds:
            raise options.error(
                f"a {options.type_name} predicts a field of type {' or '.join(kinds)}, "
                f"and {options.target!r} is of type {self.field.kind}",
                "target",
            )
        self.input = context.input()
        self.lineage = context.lineage.at_level(self.input.lod_level or 0)
        self.target = context.assembly.inputs[options.target]
        self.statistics: Any = None  # what `fit` found in train; a checkpoint may lack it

    def project(self, size: int) -> Variable:
        """The input through the head's own `<name>_w` and `<name>_b`."""
        return layers.fc(self.input, size, self.options.param_attr, self.options.bias_attr)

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
    def outputs(self) -> list[Variable]:
        """What `records` and `tally` read from a Run. Predicting computes only these."""
        return [self.scores]

    def check(self, assembly: Assembly) -> None:  # noqa: B027
        """Raise a UserError if the finished model does not suit this head."""

    def learnable(self, train: Dataset, backend: Backend, scope: Scope) -> Array | None:
        """A mask of the examples to train on, or None for all."""
        return None

    def fit(self, train: Dataset) -> Any:
        """The `statistics`, as JSON data."""
        return None

    def extend_feed(self, batch: Batch, feed: Feed) -> None:  # noqa: B027
        """Add what the head derives from its target (see `Assembly.fed`). Called if the batch has that."""

    def count(self, feed: Feed) -> int:
        """What the batch's loss sum is divided by."""
        target = feed[self.field.name]
        by_sequence = target.levels and self.options.reduction == "sequence"
        return target.levels[0].count if by_sequence else len(target.rows)

    @abstractmethod
    def tally(self, run: Run) -> Tally:
        """Count a batch. The true ids are in `run.batch.feed`, and `loss` is in the Run too."""

    @abstractmethod
    def metrics(self, tally: Tally) -> dict[str, float]:
        """A value for each of `metric_names`."""

    def details(self, tally: Tally) -> Record:
        """Shown beside the metrics: `baselines` as {name: metrics}, `classes`, `confusions`."""
        return {}

    @abstractmethod
    def records(self, run: Run, top_k: int | None) -> list[Record]:
        """A prediction for each example, as JSON data. The batch has no target."""


def bounded(tokens: LoDTensor) -> tuple[LoDTensor, LoDTensor]:
    """Each sequence after a `</s>`, as a model reads it, and before one, as the model predicts it."""
    offsets = tokens.levels[0].offsets
    longer = (Level(offsets + np.arange(len(offsets))),)
    read, predicted = (np.insert(tokens.rows, it, BOUNDARY_ID, axis=0) for it in (offsets[:-1], offsets[1:]))
    return tensor(read, longer), tensor(predicted, longer)


def by_example(values: list[Any], like: LoDTensor) -> list[Any]:
    """A value for each row, nested as the rows are: one entry an example."""
    for level in reversed(like.levels):
        values = [values[span] for span in level.spans()]
    return values
