"""What the heads share that choose one class for each row: their statistics, metrics and baseline."""

from __future__ import annotations

from collections import Counter
from typing import final

import numpy as np

from lodtrain.data import Dataset, Field
from lodtrain.data.blocks import count_ids
from lodtrain.lod import Array
from lodtrain.model.forward import Run
from lodtrain.model.heads.base import Record, Tally
from lodtrain.model.metrics.base import Matches, confusions
from lodtrain.model.metrics.spans import announce_scheme, mark_spans, span_matches, tally_spans


@final
class Choices:
    """Scores the classes chosen for a `label` or `tags` field. Tags that mark spans get span F1 too."""

    def __init__(self, field: Field) -> None:
        self._field = field
        self._spans = field.kind == "tags" and mark_spans(field.vocabulary)
        self.metric_names = (*["span_f1"] * self._spans, "accuracy", "macro_f1")

    def fit(self, train: Dataset) -> Record:
        """The rows in train, how many have each class, and the `scheme` of tags that mark spans."""
        ids = train[self._field.name]
        counts = count_ids(ids.rows, len(self._field.vocabulary)).tolist()
        scheme = {"scheme": announce_scheme(self._field, ids)} if self._spans else {}
        return {"rows": len(ids.rows), "counts": counts, **scheme}

    def tally(self, run: Run, chosen: Array, statistics: Record | None) -> Tally:
        """A class that train lacks keeps its name, and so is never matched."""
        field, true = self._field, run.batch.feed[self._field.name]
        truths, guesses = field.names(true.rows, run.batch.unseen.get(field.name, ())), field.names(chosen)
        tally: Tally = {"pairs": Counter(zip(truths, guesses, strict=True))}
        if self._spans:
            majority = [self._majority(statistics)] if statistics else []
            tally["spans"] = tally_spans(truths, guesses, true.levels[0])
            tally["majority spans"] = tally_spans(truths, majority * len(truths), true.levels[0])
        return tally

    def metrics(self, tally: Tally) -> dict[str, float]:
        matches = Matches.of_pairs(tally["pairs"])
        spans = {"span_f1": span_matches(tally["spans"]).micro_f1()} if self._spans else {}
        return spans | {"accuracy": matches.micro_f1(), "macro_f1": matches.macro_f1()}

    def details(self, tally: Tally, statistics: Record | None) -> Record:
        """For spans, `classes` are their kinds."""
        matches, baselines = Matches.of_pairs(tally["pairs"]), {}
        if statistics:
            pairs = {(name, self._majority(statistics)): count for name, count in matches.true.items()}
            baselines["majority class"] = self.metrics({"pairs": pairs, "spans": tally.get("majority spans")})
        return {
            "baselines": baselines,
            "classes": (span_matches(tally["spans"]) if self._spans else matches).classes(),
            "confusions": confusions(tally["pairs"]),
        }

    def _majority(self, statistics: Record) -> str:
        return self._field.vocabulary[int(np.argmax(statistics["counts"]))]
