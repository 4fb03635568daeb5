"""sequence_error and token_error, for the heads that predict a sequence of any length."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from lodtrain.model.metrics.base import Metric, ratio

ERROR_METRICS = (
    Metric("sequence_error", lambda tally: ratio(tally["wrong"], tally["sequences"]), higher_is_better=False),
    # Insertions can take this above 1.
    Metric(
        "token_error", lambda tally: ratio(tally["edits"], max(tally["tokens"], 1)), higher_is_better=False
    ),
)


def edit_distance(first: Sequence[int], second: Sequence[int]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    if first == second:
        return 0
    columns, places = np.array(second), np.arange(len(second) + 1)
    row = places
    for token in first:
        reached = row + 1
        np.minimum(reached[1:], row[:-1] + (columns != token), out=reached[1:])
        row = np.minimum.accumulate(reached - places) + places  # runs of insertions
    return int(row[-1])


def error_counts(predicted: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> Counter[str]:
    """The tally of ERROR_METRICS."""
    edits = [edit_distance(guess, truth) for guess, truth in zip(predicted, true, strict=True)]
    wrong, tokens = sum(map(bool, edits)), sum(map(len, true))
    return Counter(wrong=wrong, sequences=len(edits), edits=sum(edits), tokens=tokens)
