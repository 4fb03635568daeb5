"""A linear-chain CRF over K tags.

`transition` is (K + 2, K): the start scores, the end scores, then at [2 + a, b] the step from tag a to b.
"""

from __future__ import annotations

import numpy as np

from lodtrain.backends.reference.lattice import log_sum_and_shares
from lodtrain.backends.reference.roles import Out
from lodtrain.lod import Array, Level


class CrfKernels:
    @staticmethod
    def crf_loss(
        scores: Array,
        level: Level,
        transition: Array,
        tags: Array,
        d_scores: Out | None,
        d_transitions: Out | None,
        out: Out,
    ) -> None:
        """out[n] = -log P(sequence n's tags).

        Both or neither of `d_scores` and `d_transitions` are given. They receive the gradient of each
        sequence's own loss, the latter as one flat row a sequence.
        """
        if len(tags) and not 0 <= tags.min() <= tags.max() < scores.shape[1]:
            raise ValueError(f"ids must lie between 0 and {scores.shape[1] - 1}")
        start, end, steps = transition[0], transition[1], transition[2:]
        for sequence, span in enumerate(level.spans()):
            rows, path = scores[span].astype(np.float64), tags[span]
            d_transition = np.zeros(transition.shape)
            out[sequence] = 0
            if len(rows):
                alpha, sources = start + rows[0], []
                for row in rows[1:]:
                    total, shares = log_sum_and_shares(alpha[:, None] + steps)
                    alpha = total + row
                    sources.append(shares)
                log_z, chances = log_sum_and_shares(alpha + end)
                chosen = np.arange(len(rows)), path
                moves = np.r_[0, 1, 2 + path[:-1]], np.r_[path[0], path[-1], path[1:]]
                out[sequence] = log_z - rows[chosen].sum() - transition[moves].sum(dtype=np.float64)
            if len(rows) and d_scores is not None:
                # Each tag's probability flows back to the tags that led to it.
                d_transition[1] = rows[-1] = chances
                for position in reversed(range(len(sources))):
                    pairs = sources[position] * rows[position + 1]
                    d_transition[2:] += pairs
                    rows[position] = pairs.sum(axis=1)
                d_transition[0] = rows[0]
                rows[chosen] -= 1
                np.subtract.at(d_transition, moves, 1)
                d_scores[span] = rows
            if d_transitions is not None:
                d_transitions[sequence] = d_transition.reshape(-1)

    @staticmethod
    def crf_decode(scores: Array, level: Level, transition: Array, out: Out) -> None:
        """`out` (int64) receives the best path's tags. -inf forbids a step; ties go to the first."""
        for span in level.spans():
            if span.start == span.stop:
                continue
            best, sources = transition[0] + scores[span.start], []
            for row in scores[span][1:]:
                # Keeping the best at 0 spares a long sequence the rounding of large sums.
                arrivals = (best - best.max(initial=np.finfo(best.dtype).min))[:, None] + transition[2:]
                sources.append(arrivals.argmax(axis=0))
                best = arrivals.max(axis=0) + row
            path = [(best + transition[1]).argmax()]
            for source in reversed(sources):
                path.append(source[path[-1]])
            out[span] = path[::-1]
