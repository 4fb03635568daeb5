"""Scoring one class chosen for each row: train's statistics, the metrics and the baseline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, final

import numpy as np

from lodtrain.data import Batch, Dataset, Field
from lodtrain.data.blocks import count_ids
from lodtrain.lod import Array
from lodtrain.model.metrics.base import Metric, Tally, score
from lodtrain.model.metrics.matches import Matches, confusions
from lodtrain.model.metrics.spans import announce_scheme, mark_spans, span_matches, tally_spans

ACCURACY = Metric(
    "accuracy", lambda tally: Matches.of_pairs(tally["pairs"]).micro_f1(), higher_is_better=True
)
MACRO_F1 = Metric(
    "macro_f1", lambda tally: Matches.of_pairs(tally["pairs"]).macro_f1(), higher_is_better=True
)
SPAN_F1 = Metric("span_f1", lambda tally: span_matches(tally["spans"]).micro_f1(), higher_is_better=True)


@final
class ClassScorer:
    """For a `label` or `tags` field. Tags that mark spans get span F1 too."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._spans = bool(field.lod_level) and mark_spans(field.vocabulary)
        self.metrics = [SPAN_F1, ACCURACY, MACRO_F1] if self._spans else [ACCURACY, MACRO_F1]

    def fit(self, train: Dataset) -> dict[str, Any]:
        """The rows in train, how many have each class, and the `scheme` of tags that mark spans."""
        ids = train[self._field.name]
        counts = count_ids(ids.rows, len(self._field.vocabulary)).tolist()
        scheme = {"scheme": announce_scheme(self._field, ids)} if self._spans else {}
        return {"rows": len(ids.rows), "counts": counts, **scheme}

    def tally(self, batch: Batch, chosen: Array, statistics: Mapping[str, Any] | None) -> Tally:
        """A class that train lacks keeps its name, and so is never matched."""
        field, true = self._field, batch.feed[self._field.name]
        truths, guesses = field.names(true.rows, batch.unseen.get(field.name, ())), field.names(chosen)
        tally: Tally = {"pairs": Counter(zip(truths, guesses, strict=True))}
        if self._spans:
            majority = [self._majority(statistics)] if statistics else []
            tally["spans"] = tally_spans(truths, guesses, true.levels[0])
            tally["majority spans"] = tally_spans(truths, majority * len(truths), true.levels[0])
        return tally

    def details(self, tally: Tally, statistics: Mapping[str, Any] | None) -> dict[str, Any]:
        """For spans, `classes` are their kinds."""
        matches, baselines = Matches.of_pairs(tally["pairs"]), {}
        if statistics:
            pairs = {(name, self._majority(statistics)): count for name, count in matches.true.items()}
            guessed = {"pairs": pairs, "spans": tally.get("majority spans")}
            baselines["majority class"] = score(self.metrics, guessed)
        return {
            "baselines": baselines,
            "classes": (span_matches(tally["spans"]) if self._spans else matches).classes(),
            "confusions": confusions(tally["pairs"]),
        }

    def _majority(self, statistics: Mapping[str, Any]) -> str:
        return self._field.vocabulary[int(np.argmax(statistics["counts"]))]
