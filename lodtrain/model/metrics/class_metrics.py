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
from lodtrain.model.metrics.matches import Matches, confusions, each_class
from lodtrain.model.metrics.schemes import (
    FORMS,
    OUTSIDE,
    SCHEMES,
    Scheme,
    Tag,
    detect,
    nearest_form,
    plainly_spans,
    read_tags,
)
from lodtrain.model.metrics.spans import span_matches, tally_spans

ACCURACY = Metric(
    "accuracy", lambda tally: Matches.of_pairs(tally["pairs"]).micro_f1(), higher_is_better=True
)
MACRO_F1 = Metric(
    "macro_f1", lambda tally: Matches.of_pairs(tally["pairs"]).macro_f1(), higher_is_better=True
)
SPAN_F1 = Metric("span_f1", lambda tally: span_matches(tally["spans"]).micro_f1(), higher_is_better=True)
STRICT_SPAN_F1 = Metric(
    "strict_span_f1", lambda tally: span_matches(tally["strict spans"]).micro_f1(), higher_is_better=True
)


def class_statistics(field: Field, train: Dataset) -> dict[str, Any]:
    """The rows in train, how many have each class, and the `form` and `scheme` of tags that mark spans."""
    ids = train[field.name]
    counts = count_ids(ids.rows, len(field.vocabulary))
    spans: Mapping[str, str | None] = {}
    if field.options.holds_spans:
        spans = {"form": FORMS[0], "scheme": "BIO"}
    elif field.lod_level and not field.options.is_about_next_row:
        spans = detect(field.name, field.vocabulary.entries, ids, counts)
    return {"rows": len(ids.rows), "counts": counts.tolist(), **spans}


@final
class ClassScorer:
    """For a `label` or `tags` field. Whether and how tags mark spans is for train's statistics to say."""

    def __init__(self, field: Field, statistics: Mapping[str, Any] | None) -> None:
        self._field, names = field, field.vocabulary.entries
        if not statistics:  # as with imported weights
            plain = field.lod_level and plainly_spans(names)
            statistics = {"form": nearest_form(names)[0], "scheme": None} if plain else {}
        self._majority = names[int(np.argmax(statistics["counts"]))] if "counts" in statistics else None
        self._form = statistics.get("form", FORMS[0])
        self._scheme_name = statistics.get("scheme", "")
        self._scheme = SCHEMES.get(self._scheme_name)
        self._readings: dict[str, Scheme | None] = {}  # by tally key: the scheme to be strict in, if any
        self.metrics = [ACCURACY, MACRO_F1]
        if self._scheme:
            self._readings = {"spans": None, "strict spans": self._scheme}
            self.metrics[:0] = SPAN_F1, STRICT_SPAN_F1
        elif "scheme" in statistics:
            self._readings = {"spans": None}
            self.metrics.insert(0, SPAN_F1)

    @property
    def tags(self) -> list[Tag]:
        """What each class says of spans. Where tags mark none, each token but an O is a span of its own."""
        names = self._field.vocabulary.entries
        if self._readings:
            return read_tags(names, self._form)
        return [OUTSIDE if name == "O" else Tag("S", name) for name in names]

    def _matches(self, tally: Tally) -> Matches:
        return span_matches(tally["spans"]) if self._readings else Matches.of_pairs(tally["pairs"])

    def class_metrics(self) -> list[Metric]:
        kinds = dict.fromkeys(tag.kind or "span" for tag in self.tags if tag.letter != "O")
        return each_class(kinds if self._readings else self._field.vocabulary, self._matches)

    def allowed_steps(self) -> Array | None:
        """Those of the scheme, if there is one."""
        return self._scheme.allowed_steps(self.tags) if self._scheme else None

    def tally(self, batch: Batch, chosen: Array) -> Tally:
        """A class that train lacks keeps its name, and so is never matched."""
        field, true = self._field, batch.feed[self._field.name]
        truths, guesses = field.names(true.rows, batch.unseen.get(field.name, ())), field.names(chosen)
        tally: Tally = {"pairs": Counter(zip(truths, guesses, strict=True))}
        if self._readings:
            true_tags, tags = read_tags(truths, self._form), read_tags(guesses, self._form)
            majority = read_tags([self._majority or "O"], self._form) * len(truths)
            untagged = field.untagged_spans(batch)
            for key, strict in self._readings.items():
                tally[key] = tally_spans(true_tags, tags, true.levels[0], strict, untagged)
                tally[f"majority {key}"] = tally_spans(true_tags, majority, true.levels[0], strict, untagged)
        return tally

    def details(self, tally: Tally) -> dict[str, Any]:
        """For spans, `classes` are their kinds, and `spans` says how they and span_f1 were read."""
        matches, baselines = Matches.of_pairs(tally["pairs"]), {}
        if self._majority is not None:
            pairs = {(name, self._majority): count for name, count in matches.true.items()}
            guessed = {"pairs": pairs} | {key: tally[f"majority {key}"] for key in self._readings}
            baselines["majority class"] = score(self.metrics, guessed)
        spans = {"spans": {"scheme": self._scheme_name, "mode": "lenient"}} if self._readings else {}
        return {
            "baselines": baselines,
            "classes": self._matches(tally).classes(),
            "confusions": confusions(tally["pairs"]),
            **spans,
        }
