"""What the heads share that write a sequence of any length: their metrics and their baseline."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter

import numpy as np

from lodtrain.data import UNKNOWN_ID
from lodtrain.data.batch import by_example
from lodtrain.data.fields.tokens import Tokens, TokensField
from lodtrain.lod import Array, LoDTensor
from lodtrain.model.build.block import LayerContext
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    Head,
    HeadOptions,
    MistakeView,
    Record,
)
from lodtrain.model.metrics import Tally, score
from lodtrain.model.metrics.edit_distance import ERROR_METRICS, error_counts


class Transcriber(Head):
    """Predicts a `tokens` field from a sequence, and is scored by edit distance."""

    field: TokensField
    metrics = ERROR_METRICS
    mistake_view = MistakeView("tokens", most_examples=500)  # each takes a search

    def __init__(self, options: HeadOptions, context: LayerContext) -> None:
        super().__init__(options, context, Tokens)
        if self.field.lod_level > 1:
            message = f"a {options.type_name} head needs one level of `split` in {self.field.name!r}"
            raise options.error(message, "target")

    @abstractmethod
    def best(self, run: Run) -> list[list[int]]:
        """The predicted ids of each example."""

    @abstractmethod
    def baseline(self) -> list[int] | None:
        """Train's commonest target, if the statistics are known."""

    def tally(self, run: Run) -> Tally:
        true = _sequences(run.batch.feed[self.field.name])
        tally: Tally = dict(error_counts(self.best(run), true))
        if (guess := self.baseline()) is not None:
            tally["baseline"] = error_counts([guess] * len(true), true)
        return tally

    def details(self, tally: Tally) -> Record:
        guessed = {"commonest target": score(self.metrics, tally["baseline"])} if "baseline" in tally else {}
        return {"baselines": guessed}

    def written(self, ids: list[int]) -> Record:
        return {"text": self.field.text(ids), "tokens": self.field.names(ids)}


def commonest(targets: LoDTensor) -> list[int]:
    """The commonest sequence that holds no unknown token."""
    counts = Counter(map(tuple, _sequences(targets)))
    return list(next((target for target, _ in counts.most_common() if UNKNOWN_ID not in target), ()))


def log_probabilities(scores: Array) -> Array:
    """In float64. <unk> is impossible, so a target with a token that train lacks never matches."""
    logs: Array = scores.astype(np.float64) - scores.max(axis=1, keepdims=True)
    logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
    logs[:, UNKNOWN_ID] = -np.inf
    return logs


def _sequences(ids: LoDTensor) -> list[list[int]]:
    return by_example(ids.rows[:, 0].tolist(), ids)
