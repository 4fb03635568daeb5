"""The decoder head: a sequence of any length, written a token at a time while attending to the input."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Batch, Dataset
from lodtrain.graph import Program, Variable, current_program, program_guard
from lodtrain.layers.declare import apply
from lodtrain.lod import Array, Indices
from lodtrain.model.build.assembly import Feed
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    Head,
    HeadOptions,
    Record,
    VocabularyAxis,
    bounded,
)
from lodtrain.model.heads.transcriber import Transcriber, commonest, log_probabilities
from lodtrain.model.search.beam import Hypothesis, beam_search
from lodtrain.model.search.single_step import SingleStep
from lodtrain.ops.elementwise import FullLike
from lodtrain.ops.loss import SoftmaxCrossEntropy
from lodtrain.options import Positive, Probability, Range, Size, TrainingOnly, option

_DEFAULT_LENGTH_RATIO = 2


@final
class DecoderOptions(HeadOptions, type="decoder"):
    """Writes a `tokens` field of any length, with an LSTM that attends to the input's rows."""

    is_exportable = False

    hidden_size: Size = option("The width of the LSTM and of the attention.", default=128)
    embedding_size: Size = option("The width of the previous token's embedding.", default=64)
    dropout_prob: TrainingOnly[Probability] = option(
        "Dropout on that embedding, and before the projection.", default=0.0
    )
    label_smoothing: TrainingOnly[Probability] = option(
        "The share of the target that is spread evenly.", default=0.0
    )
    beam_size: Size = option("The hypotheses that a step of the search keeps. 1 is greedy.", default=4)
    length_penalty: Annotated[float, Range(0, 50)] = option(  # a higher power can overflow
        "Rank by log-probability / (length + 1) to this power, to favour longer outputs.", default=0.0
    )
    length_ratio: Positive | None = option(
        "The most tokens for each row of the input. Default: 2, or train's longest target if that is more.",
        default=None,
    )

    def head(self, context: LayerContext) -> Head:
        return Decoder(self, context)


@final
class Decoder(Transcriber):
    """From hidden = tanh(fc(the source's mean row)), with `</s>` before the first token and after the last:

        hidden, cell = lstm_unit([embedding(previous token), context], hidden, cell)
        context = attention(source, query=hidden)
        scores = fc(tanh(fc([hidden, context])))

    `statistics` holds the length of train's longest target, and the ids of its commonest.
    """

    options: DecoderOptions

    def __init__(self, options: DecoderOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        name = self.field.name
        if self.input.dtype == "int64":
            raise options.error("this holds ids. Put an embedding and an encoder before the decoder", "input")
        self.expect_level(1)
        self.refuse_own_target()
        self._scope_name = current_program().scope_name
        self._previous, self._next = (
            context.assembly.fed(f"{name}@decoder/{part}", 1, "int64", 1) for part in ("previous", "next")
        )
        embedded, memories = self._embed(self._previous), self._start(self.input)
        states, _ = layers.recurrent(embedded, self._step, memories, [self.input])
        self.scores = self._score(states)
        self.loss = apply(SoftmaxCrossEntropy(options.label_smoothing), self.scores, self._next)

    def _embed(self, ids: Variable) -> Variable:
        shape = (len(self.field.vocabulary), self.options.embedding_size)
        with current_program().name_scope("embed"):
            return layers.embedding(ids, shape, dropout_prob=self.options.dropout_prob)

    def _start(self, source: Variable) -> list[Variable]:
        """The first hidden state, cell state and context."""
        mean = layers.sequence_pool(source, "average")
        with current_program().name_scope("start"):
            hidden = layers.fc(mean, self.options.hidden_size, act="tanh")
        return [hidden, apply(FullLike(0), hidden), mean]

    def _step(
        self, embedded: Variable, hidden: Variable, cell: Variable, attended: Variable, source: Variable
    ) -> tuple[Variable, Sequence[Variable]]:
        with current_program().name_scope("cell"):
            gates = layers.fc([embedded, attended, hidden], 4 * hidden.width)
        hidden, cell = layers.lstm_step(gates, cell, forget_bias=1.0)
        with current_program().name_scope("attention"):
            attended, _ = layers.attention(source, hidden.width, hidden)
        return layers.concat([hidden, attended], axis=1), [hidden, cell, attended]

    def _score(self, states: Variable) -> Variable:
        options = self.options
        with current_program().name_scope("mix"):
            mixed = layers.dropout(layers.fc(states, options.hidden_size, act="tanh"), options.dropout_prob)
        return layers.fc(mixed, len(self.field.vocabulary), options.param_attr, options.bias_attr)

    @cached_property
    def _single_step(self) -> SingleStep:
        def step(token: Variable, *given: Variable) -> tuple[Variable, Sequence[Variable]]:
            states, memories = self._step(self._embed(token), *given)
            return self._score(states), memories

        program = Program(self.input.program.seed)
        program.default_fill = self.input.program.default_fill
        with program_guard(program), program.name_scope(self._scope_name):
            source = layers.data("source", [-1, self.input.width], lod_level=1)
            return SingleStep(source, self._start(source), step)

    @property
    def outputs(self) -> list[Variable]:
        return [self.input]

    def fit(self, train: Dataset) -> Record:
        targets = train[self.field.name]
        return {"longest": int(targets.levels[0].lengths.max()), "commonest": commonest(targets)}

    def baseline(self) -> list[int] | None:
        return self.statistics["commonest"] if self.statistics else None

    def extend_feed(self, batch: Batch, feed: Feed) -> None:
        feed[self._previous.name], feed[self._next.name] = bounded(feed[self.field.name])

    def count(self, feed: Feed) -> int:
        level = feed[self._next.name].levels[0]
        return level.count if self.options.reduction == "sequence" else level.total

    def vocabulary_axes(self) -> Iterator[VocabularyAxis]:
        yield from super().vocabulary_axes()
        table = self.assembly.program.variables[f"{self._scope_name}_embed_w"]
        yield VocabularyAxis(table, 0, self.field)

    def _limits(self, source_lengths: Indices) -> Array:
        ratio = self.options.length_ratio
        least = self.statistics["longest"] if self.statistics and ratio is None else 0
        limits: Array = np.maximum(np.ceil((ratio or _DEFAULT_LENGTH_RATIO) * source_lengths), least)
        return limits

    def _search(self, run: Run, best: int) -> list[list[Hypothesis]]:
        source = run.host(self.input)
        scores_after = self._single_step.begin(source, run.backend, run.scope)

        def advance(examples: Indices, parents: Indices, tokens: Indices) -> Array:
            return log_probabilities(scores_after(examples, parents, tokens))

        limits, width = self._limits(source.levels[0].lengths), max(self.options.beam_size, best)
        found = beam_search(advance, limits, width, best, self.options.length_penalty)
        # Only scores that are not finite leave an example without an answer.
        return [hypotheses or [Hypothesis([], math.nan, math.nan)] for hypotheses in found]

    def best(self, run: Run) -> list[list[int]]:
        return [found[0].ids for found in self._search(run, 1)]

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        def record(found: Hypothesis) -> Record:
            return self.written(found.ids) | {"probability": math.exp(found.log_probability)}

        return [
            record(found[0]) | ({"top_k": list(map(record, found))} if top_k else {})
            for found in self._search(run, top_k or 1)
        ]
