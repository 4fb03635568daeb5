"""How likely a span is: the share of all sequences of tags that hold just that span, among others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lodtrain.lod import Array, Level
from lodtrain.model.metrics.schemes import Span, Tag
from lodtrain.model.metrics.spans import spans_in

_FAINTEST = -200.0  # a score further below the best could make the sum over all paths zero


def span_records(
    scores: Array, level: Level, transition: Array, tags: Sequence[Tag], path: Array
) -> list[dict[str, Any]]:
    """The spans that `path` marks in each sequence. Their `start` and `end` count its tokens."""
    chosen = [tags[tag] for tag in path.tolist()]
    found = [(rows.start, spans_in(chosen[rows])) for rows in level.spans()]
    every = [Span(kind, first + start, first + end) for first, spans in found for kind, start, end in spans]
    chances = iter(span_marginals(scores, level, transition, tags, every).tolist())
    return [
        {
            "spans": [
                {"start": start, "end": end, "label": kind or "span", "probability": next(chances)}
                for kind, start, end in spans
            ]
        }
        for _, spans in found
    ]


def span_marginals(
    scores: Array, level: Level, transition: Array, tags: Sequence[Tag], spans: Sequence[Span]
) -> Array:
    """`spans` count the rows of `scores`, and `transition` is a CRF's. With zeros, rows are independent."""
    if not spans:
        return np.zeros(0)
    factors = np.where(np.isneginf(transition), 0, _factors(transition, None))
    start, end, steps = factors[0], factors[1], factors[2:]
    emitted = _factors(scores, 1)
    forward, backward = _sum_paths(emitted, level, start, end, steps)

    continues = np.array([[tag.continues(before) for tag in tags] for before in tags])
    inside, across = steps * continues, steps * ~continues
    kinds, firsts, stops = map(np.array, zip(*spans, strict=True))
    of_kind = (kinds[:, None] == [tag.kind for tag in tags]) & [tag.letter != "O" for tag in tags]
    opening = np.where(level.positions[firsts, None] == 0, start, forward[firsts - 1] @ across)
    mass = opening * emitted[firsts] * of_kind
    for step in range(1, (stops - firsts).max()):
        longer = np.flatnonzero(firsts + step < stops)
        mass[longer] = (mass[longer] @ inside) * emitted[firsts[longer] + step]
    after = stops % len(scores)
    following = (emitted[after] * backward[after]) @ across.T
    closing = np.where(level.positions[after, None] == 0, backward[stops - 1], following)
    return np.asarray(np.minimum((mass * closing).sum(axis=1), 1))


def _factors(scores: Array, axis: int | None) -> Array:
    shifted = scores.astype(np.float64) - scores.max(axis=axis, keepdims=True)
    return np.asarray(np.exp(np.maximum(shifted, _FAINTEST)))


def _sum_paths(emitted: Array, level: Level, start: Array, end: Array, steps: Array) -> tuple[Array, Array]:
    """The sums over all paths up to each tag, and on from it. Scales `emitted` so that all paths sum to 1."""
    forward, backward = np.empty_like(emitted), np.empty_like(emitted)
    by_position = np.split(np.argsort(level.positions), np.bincount(level.positions).cumsum()[:-1])
    for position, rows in enumerate(by_position):
        arriving = (forward[rows - 1] @ steps if position else start) * emitted[rows]
        total = arriving.sum(axis=1, keepdims=True)
        emitted[rows] /= total
        forward[rows] = arriving / total
    lasts = level.offsets[1:][level.lengths > 0] - 1
    backward[lasts] = end / (forward[lasts] @ end)[:, None]
    for rows in by_position[:0:-1]:
        backward[rows - 1] = (emitted[rows] * backward[rows]) @ steps.T
    return forward, backward
