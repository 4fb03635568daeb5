"""The language_model head: each token from those before it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import final

import numpy as np

from lodtrain.data import BOUNDARY_ID, NEXT, UNKNOWN_ID, Batch, Dataset
from lodtrain.data.blocks import count_ids
from lodtrain.data.fields.tokens import Tokens, TokensField
from lodtrain.graph import Context, Variable
from lodtrain.layers.declare import apply
from lodtrain.layers.parameters import Parameters
from lodtrain.lod import Array, Indices, tensor
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    Head,
    HeadOptions,
    Record,
    bounded,
)
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.model.metrics.ranking import ranked, softmax
from lodtrain.ops.linear import TiedLinear
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.options import option


@final
class LanguageModelOptions(HeadOptions, type="language_model"):
    """Predicts each token of its target from the tokens before it."""

    learns_from_stream = True

    tie_weights: bool = option(
        "Score with the target's embedding table, in place of a weight.", default=False
    )

    def check(self) -> None:
        super().check()
        if self.tie_weights and self.param_attr is not None:
            raise self.error("with tie_weights the weight is the embedding's. Set this there", "param_attr")

    def head(self, context: LayerContext) -> Head:
        return LanguageModel(self, context)


def _perplexity(loss: float, tokens: int) -> float:
    return math.exp(min(ratio(loss, tokens), 700))  # more would overflow


_PERPLEXITY = Metric(
    "perplexity", lambda tally: _perplexity(tally["loss"], tally["counts"].sum()), higher_is_better=False
)


@final
class LanguageModel(Head):
    """A sequence is fed as `</s>` and its tokens, to predict its tokens and `</s>`.

    A batch that has `<field>@next`, as a stream's has, is taken as it is. `statistics` counts each token.
    """

    options: LanguageModelOptions
    field: TokensField
    metrics = (_PERPLEXITY,)
    streams = fixed_shape = predicts_next = True

    def __init__(self, options: LanguageModelOptions, context: LayerContext) -> None:
        super().__init__(options, context, Tokens)
        name = self.field.name
        if self.field.lod_level > 1:
            raise options.error(f"a language model needs one level of `split` in {name!r}", "target")
        if dependency := self.lineage.find("ahead", "summary", field=name):
            raise dependency.error(
                f"so the language model {self.name!r} would see the tokens that it must predict"
            )
        if context.assembly.stream and (dependency := self.lineage.find("uncarried")):
            raise dependency.error(
                "so it cannot follow a stream from batch to batch. Set data.stream to false"
            )
        self.expect_level(1)
        if name not in self.lineage.along:
            raise options.error(f"the input must be computed from {name!r}, token by token", "input")
        for other in sorted(self.lineage.fields - {name}):
            if context.assembly.fields[other].options.columns(other) == self.field.options.columns(name):
                message = f"{other!r} reads the column of {name!r}, and so shows the tokens to predict"
                raise options.error(f"{message}. Remove it from the inputs", "input")
        self.scores = self._tied(context) if options.tie_weights else self.project(len(self.field.vocabulary))
        self._projection = context.assembly.program.nodes[-1]
        self.loss = apply(
            SoftmaxCrossEntropy(), self.scores, context.assembly.fed(name + NEXT, 1, "int64", 1)
        )

    def _tied(self, context: LayerContext) -> Variable:
        tables = [
            table
            for table, field in context.assembly.tables.items()
            if field.vocabulary is self.field.vocabulary
        ]
        fitting = [table for table in tables if table.width == self.input.width]
        if not fitting:
            widths = " or ".join(str(table.width) for table in tables)
            raise self.options.error(
                f"the input is {self.input.width} wide and the embedding {widths}. "
                "Make them equal, or put an fc before this head",
                "tie_weights",
            )
        bias = Parameters("fc", "float32").bias(self.options.bias_attr, len(self.field.vocabulary))
        return apply(TiedLinear(), fitting[0], bias, self.input)

    def check(self, heads: Iterable[Head]) -> None:
        name = self.field.name
        lineages = self.assembly.lineages().values()
        beside = {other for lineage in lineages if name in lineage.along for other in lineage.along}
        for head in heads:
            if head.field.options.tags_steps and name in head.lineage.along:
                beside.add(head.field.name)
            elif head.field is self.field and not head.predicts_next:
                raise head.options.error(f"the language model shifts {name!r}. Use a second field", "target")
        if others := sorted(beside - {name}):
            raise self.options.error(
                f"a language model reads {name!r} one step late, after a first </s>, so {others[0]!r} would "
                f"no longer line up with it. Remove {others[0]!r}, or give this head a field and layers of "
                "its own"
            )

    @property
    def outputs(self) -> list[Variable]:
        """Not the scores: unless they are fetched, a long sequence's are computed a block at a time."""
        return [self.loss, *self.projected]

    @property
    def projected(self) -> list[Variable]:
        """What `scores_at` reads from a Run."""
        return [variable for variable in self._projection.inputs if variable]

    def scores_at(self, run: Run, rows: Indices) -> Array:
        """The scores of only some rows, on the host."""
        backend = run.backend
        chosen = tensor(run.values[self.input].rows[backend.to_device(rows)])
        values = run.values | {self.input: chosen}
        inputs = [variable and values[variable] for variable in self._projection.inputs]
        (scores,), _ = self._projection.op.forward(Context(backend), *inputs)
        return backend.to_host(scores.rows)

    def fit(self, train: Dataset) -> list[int]:
        counts = count_ids(train[self.field.name].rows, len(self.field.vocabulary))
        counts[BOUNDARY_ID] += 0 if train.stream else len(train)
        return list(map(int, counts))

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        name = self.field.name
        if name + NEXT not in feed:
            feed[name], feed[name + NEXT] = bounded(feed[name])

    def tally(self, run: Run) -> Tally:
        ids = run.feed[self.field.name + NEXT].rows[:, 0]
        return {
            "loss": float(run.host(self.loss).rows.sum(dtype=np.float64)),
            "counts": np.bincount(ids, minlength=len(self.field.vocabulary)),
        }

    def details(self, tally: Tally) -> Record:
        if not self.statistics:
            return {}
        counts = np.array(self.statistics) + 1  # so that a token which train lacks is not impossible
        loss = -tally["counts"] @ np.log(counts / counts.sum())
        return {"baselines": {"token frequencies": score(self.metrics, tally | {"loss": loss})}}

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        losses = run.host(self.loss)
        records: list[Record] = []
        for span in losses.levels[0].spans():
            loss, count = float(losses.rows[span].sum(dtype=np.float64)), span.stop - span.start
            records.append(
                {"log_probability": -loss, "tokens": count, "perplexity": _perplexity(loss, count)}
            )
        if top_k:
            chances = softmax(self.scores_at(run, losses.levels[0].offsets[1:] - 1))
            for record, row, best in zip(records, chances, ranked(chances, top_k), strict=True):
                record["top_k"] = [
                    {"token": self.field.vocabulary[id_], "probability": float(row[id_])} for id_ in best
                ]
        return records

    def drawable(self, scores: Array) -> Array:
        """One row of scores to sample from. `<unk>` is left out, unless train has it."""
        scores = scores.copy()
        if self.statistics and not self.statistics[UNKNOWN_ID]:
            scores[UNKNOWN_ID] = -np.inf
        return scores
