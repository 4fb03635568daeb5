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
from lodtrain.model.examples import example_texts
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import (
    Head,
    HeadOptions,
    MistakeView,
    Record,
)
from lodtrain.model.metrics import Tally, score
from lodtrain.model.metrics.edit_distance import ERROR_METRICS, edit_distance, error_counts

_MOST_LISTED = 10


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
        best = self.best(run)
        tally: Tally = dict(error_counts(best, true))
        tally["mistakes"] = self._worst(run, best, true)
        if (guess := self.baseline()) is not None:
            tally["baseline"] = error_counts([guess] * len(true), true)
        return tally

    def _worst(
        self, run: Run, best: list[list[int]], true: list[list[int]]
    ) -> list[tuple[int, str, str, str]]:
        """The batch's few with the most edits, which they hold negated, so that sorting puts them first."""
        texts = example_texts(self.input_fields, run.batch)
        wrong = (
            (-edit_distance(guess, truth), text, self.field.text(truth), self.field.text(guess))
            for text, guess, truth in zip(texts, best, true, strict=True)
            if guess != truth
        )
        return sorted(wrong)[:_MOST_LISTED]

    def details(self, tally: Tally) -> Record:
        guessed = {"commonest target": score(self.metrics, tally["baseline"])} if "baseline" in tally else {}
        mistakes = [
            {"input": text, "true": truth, "predicted": guess, "edits": -edits}
            for edits, text, truth, guess in sorted(tally["mistakes"])[:_MOST_LISTED]
        ]
        return {"baselines": guessed, "mistakes": mistakes}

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
