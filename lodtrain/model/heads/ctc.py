"""The ctc head: tokens from frames, with no alignment given."""

from __future__ import annotations

import math
from typing import final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Dataset, plan_batches
from lodtrain.graph import Scope
from lodtrain.layers.declare import apply
from lodtrain.lod import Array
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads.base import (
    REDUCTION_HELP,
    Head,
    HeadOptions,
    Record,
    Reduction,
)
from lodtrain.model.heads.transcriber import Transcriber, commonest, log_probabilities
from lodtrain.model.search.ctc import greedy, prefix_search
from lodtrain.ops.ctc import CtcLoss, frame_costs
from lodtrain.options import Size, option

_PROBE_ROWS = 2048  # in a batch that is run only to count its frames


@final
class CtcOptions(HeadOptions, type="ctc"):
    """Transcribes a `tokens` field from an input that has at least as many rows, in the same order."""

    reduction: Reduction = option(REDUCTION_HELP, default="sequence")
    beam_size: Size = option("The prefixes that the search keeps at each frame. 1 is greedy.", default=1)

    def head(self, context: LayerContext) -> Head:
        return Ctc(self, context)


@final
class Ctc(Transcriber):
    """The classes are the target's vocabulary, then the blank. `statistics` is train's commonest target."""

    options: CtcOptions

    def __init__(self, options: CtcOptions, context: LayerContext) -> None:
        super().__init__(options, context)
        self.expect_level(1)
        self.refuse_own_target()
        blank = len(self.field.vocabulary)
        self.scores = self.project(blank + 1)
        self.loss = apply(CtcLoss(blank, shorten=True), self.scores, self.target)

    def unlearnable(self, train: Dataset, backend: Backend, scope: Scope) -> dict[int, str]:
        """Strides, repeats and branches all change the number of frames, so the layers are run to find it."""
        forward, frames = Forward(self.assembly, backend, [self.input]), np.zeros(len(train), np.int64)
        for examples in plan_batches(train, batch_tokens=_PROBE_ROWS):
            frames[examples] = forward(train.take(examples), scope).values[self.input].levels[0].lengths
        targets = train[self.field.name]
        level = targets.levels[0]
        needed = np.bincount(level.owners, frame_costs(targets.rows[:, 0], level), level.count).astype(
            np.int64
        )
        return {
            example: f"it has {frames[example]} frame(s) and needs {needed[example]}, one for each token and "
            "one between equal neighbours. A sequence_repeat gives more"
            for example in np.flatnonzero(needed > frames).tolist()
        }

    def fit(self, train: Dataset) -> list[int]:
        return commonest(train[self.field.name])

    def baseline(self) -> list[int] | None:
        ids: list[int] | None = self.statistics
        return ids

    def _log_probabilities(self, run: Run) -> list[Array]:
        scores = run.host(self.scores)
        logs = log_probabilities(scores.rows)
        return [logs[span] for span in scores.levels[0].spans()]

    def _best(self, logs: Array) -> list[int]:
        width = self.options.beam_size
        return greedy(logs) if width == 1 else prefix_search(logs, width)[0][0]

    def best(self, run: Run) -> list[list[int]]:
        return list(map(self._best, self._log_probabilities(run)))

    def records(self, run: Run, top_k: int | None) -> list[Record]:
        records = []
        for logs in self._log_probabilities(run):
            records.append(self.written(self._best(logs)))
            if top_k:
                found = prefix_search(logs, max(self.options.beam_size, top_k))[:top_k]
                records[-1]["top_k"] = [
                    self.written(ids) | {"probability": math.exp(log)} for ids, log in found
                ]
        return records

    def export_metadata(self) -> Record:
        return super().export_metadata() | {"blank": len(self.field.vocabulary)}
