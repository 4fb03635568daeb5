"""Connectionist temporal classification: the sum over all ways to align labels with frames."""

from __future__ import annotations

import numpy as np

from lodtrain.backends.reference.lattice import log_sum_and_shares
from lodtrain.backends.reference.roles import Out
from lodtrain.lod import Array, Level


class CtcKernels:
    @staticmethod
    def ctc_loss(
        logits: Array,
        log_sums: Array,
        frames: Level,
        labels: Array,
        label_level: Level,
        blank: int,
        d_logits: Out | None,
        out: Out,
    ) -> None:
        """out[n] = -log P(sequence n's labels), given each frame's log_sum_exp.

        `d_logits` receives the gradient of each sequence's own loss. Labels that need more frames than there
        are give infinity, and a gradient of 0.
        """
        if len(labels) and not 0 <= labels.min() <= labels.max() < logits.shape[1]:
            raise ValueError(f"ids must lie between 0 and {logits.shape[1] - 1}")
        for sequence, (span, own) in enumerate(zip(frames.spans(), label_level.spans(), strict=True)):
            logs = logits[span].astype(np.float64) - log_sums[span, None]
            states = np.full(2 * len(labels[own]) + 1, blank)
            states[1::2] = labels[own]
            # A state is entered from itself, the one before, or over a blank between unlike labels.
            may_jump = states != np.r_[blank, blank, states][:-2]
            alpha, sources = np.r_[0, np.full(len(states) - 1, -np.inf)], []
            for row in [*logs, np.zeros(logits.shape[1])]:  # one more step gathers both endings
                before = np.r_[-np.inf, -np.inf, alpha]
                entries = np.stack([alpha, before[1:-1], np.where(may_jump, before[:-2], -np.inf)])
                total, shares = log_sum_and_shares(entries)
                alpha = total + row[states]
                if d_logits is not None:
                    sources.append(shares)
            out[sequence] = 0 - alpha[-1]
            if d_logits is None:
                continue
            gradient, chances = np.exp(logs), np.r_[np.zeros(len(states) - 1), 1]
            for position in reversed(range(len(logs))):
                stay, step, jump = np.pad(sources[position + 1] * chances, ((0, 0), (0, 2)))
                chances = stay[:-2] + step[1:-1] + jump[2:]
                np.subtract.at(gradient[position], states, chances)
            d_logits[span] = 0 if np.isneginf(alpha[-1]) else gradient
