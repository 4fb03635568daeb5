"""Beam search over a batch, in which no example's search depends on another's."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from lodtrain.data import BOUNDARY_ID
from lodtrain.lod import Array, Indices

# From each hypothesis's example, its parent's place in the call before (at first, its example) and its last
# token, to the log-probabilities of its next token.
Advance: TypeAlias = Callable[[Indices, Indices, Indices], Array]


class Hypothesis(NamedTuple):
    ids: list[int]
    log_probability: float  # of the ids and the closing </s>
    score: float


def beam_search(
    advance: Advance, limits: Indices, width: int, best: int = 1, length_penalty: float = 0.0
) -> list[list[Hypothesis]]:
    """For each example, up to `best` sequences of at most its limit, best first.

    A step keeps each example's `width` likeliest extensions, and those by </s> are finished.
    A score is log_probability / (length + 1) ** length_penalty.
    """
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    to_beat = np.full(len(limits), -np.inf)
    examples = parents = np.arange(len(limits))
    histories, totals = np.full((len(limits), 1), BOUNDARY_ID), np.zeros(len(limits))
    for length in count():
        if not len(examples):
            break
        extended = totals[:, None] + advance(examples, parents, histories[:, -1])
        extended[np.ix_(limits[examples] <= length, np.arange(extended.shape[1]) != BOUNDARY_ID)] = -np.inf
        parents, tokens = _likeliest(extended, examples, width)
        examples, totals = examples[parents], extended[parents, tokens]
        histories = np.column_stack([histories[parents], tokens])

        for place in np.flatnonzero(tokens == BOUNDARY_ID):
            found, total = finished[examples[place]], float(totals[place])
            score = total / (length + 1) ** length_penalty
            found.append(Hypothesis(histories[place, 1:-1].tolist(), total, score))
            found.sort(key=lambda hypothesis: -hypothesis.score)
            del found[best:]
            if len(found) == best:
                to_beat[examples[place]] = found[-1].score

        # A total only falls, so this is the most that a hypothesis can still score.
        ceilings = totals / (limits[examples] + 1.0) ** length_penalty
        alive = (tokens != BOUNDARY_ID) & (ceilings > to_beat[examples])
        examples, parents, histories, totals = (
            array[alive] for array in (examples, parents, histories, totals)
        )
    return finished


def _likeliest(totals: Array, examples: Indices, width: int) -> tuple[Indices, Indices]:
    """The rows and columns of each example's `width` largest finite totals, grouped by example."""
    each = min(width, totals.shape[1])
    columns = np.argpartition(-totals, each - 1, axis=1)[:, :each].ravel()
    rows = np.arange(len(totals)).repeat(each)
    order = np.lexsort((columns, -totals[rows, columns], examples[rows]))
    rows, columns = rows[order], columns[order]
    ranks = np.arange(len(rows)) - np.searchsorted(examples[rows], examples[rows])
    kept = (ranks < width) & np.isfinite(totals[rows, columns])
    return rows[kept], columns[kept]
