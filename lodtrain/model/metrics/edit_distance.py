"""sequence_error and token_error, for the heads that predict a sequence of any length."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from lodtrain.model.metrics.base import Metric, ratio

ERROR_METRICS = (
    Metric("sequence_error", lambda tally: ratio(tally["wrong"], tally["sequences"]), higher_is_better=False),
    # Insertions can take this above 1.
    Metric(
        "token_error", lambda tally: ratio(tally["edits"], max(tally["tokens"], 1)), higher_is_better=False
    ),
)


def edit_distance(first: Sequence[int], second: Sequence[int]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other.

    As in Myers (1999), a column of the usual table is two integers: bit n says whether it rises or falls by
    one at row n. So a token costs a few operations, however long `second` is.
    """
    places: dict[int, int] = defaultdict(int)
    for place, token in enumerate(second):
        places[token] |= 1 << place
    rises = every = (1 << len(second)) - 1
    falls = 0
    for token in first:
        matches = places[token] | falls
        keeps_diagonal = ((matches & rises) + rises) ^ rises | matches
        grows = (falls | ~(keeps_diagonal | rises)) << 1 | 1  # from the column before, a row further down
        shrinks = (keeps_diagonal & rises) << 1
        rises, falls = (shrinks | ~(keeps_diagonal | grows)) & every, keeps_diagonal & grows & every
    return len(first) + rises.bit_count() - falls.bit_count()


def error_counts(predicted: Sequence[Sequence[int]], true: Sequence[Sequence[int]]) -> Counter[str]:
    """The tally of ERROR_METRICS."""
    edits = [edit_distance(guess, truth) for guess, truth in zip(predicted, true, strict=True)]
    wrong, tokens = sum(map(bool, edits)), sum(map(len, true))
    return Counter(wrong=wrong, sequences=len(edits), edits=sum(edits), tokens=tokens)
