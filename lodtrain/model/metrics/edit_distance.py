"""sequence_error and token_error, for the heads that predict a sequence of any length."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lodtrain.lod import Array
from lodtrain.model.metrics.base import ratio

ERROR_METRICS = ("sequence_error", "token_error")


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


def error_counts(predicted: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> Array:
    """Wrong sequences, sequences, edits and true tokens. These add up over batches."""
    edits = [edit_distance(guess, truth) for guess, truth in zip(predicted, true, strict=True)]
    return np.array([np.count_nonzero(edits), len(edits), sum(edits), sum(map(len, true))], np.int64)


def error_rates(counts: Array) -> dict[str, float]:
    """Insertions can take token_error above 1."""
    wrong, sequences, edits, tokens = counts.tolist()
    return {"sequence_error": ratio(wrong, sequences), "token_error": ratio(edits, max(tokens, 1))}
