"""From one sequence's log-probabilities, a row a frame with the blank last, to its labels."""

from __future__ import annotations

import numpy as np

from lodtrain.lod import Array


def greedy(logs: Array) -> list[int]:
    """The likeliest class of each frame, with repeats merged and blanks dropped."""
    path = logs.argmax(axis=1)
    labels: list[int] = path[(np.diff(path, prepend=-1) != 0) & (path != logs.shape[1] - 1)].tolist()
    return labels


def prefix_search(logs: Array, width: int) -> list[tuple[list[int], float]]:
    """Up to `width` label sequences, best first, each with the log-probability of its kept alignments.

    A prefix's probability is held in two parts, as its alignments end in a blank or in its last label:
    only after a blank does that label come anew.
    """
    blank = logs.shape[1] - 1
    prefixes: list[tuple[int, ...]] = [()]
    in_blank, in_label = np.zeros(1), np.full(1, -np.inf)
    for frame in logs:
        lasts = np.array([prefix[-1] if prefix else blank for prefix in prefixes])
        totals = np.logaddexp(in_blank, in_label)
        # A row for each prefix and a column for each label to add. The blank's column adds nothing.
        labelled = totals[:, None] + frame
        labelled[np.arange(len(lasts)), lasts] = in_blank + frame[lasts]
        labelled[:, blank] = in_label + frame[lasts]
        blanked = np.full_like(labelled, -np.inf)
        blanked[:, blank] = totals + frame[blank]
        places = {prefix: place for place, prefix in enumerate(prefixes)}
        for place, prefix in enumerate(prefixes):
            if prefix and (parent := places.get(prefix[:-1])) is not None:
                labelled[place, blank] = np.logaddexp(labelled[place, blank], labelled[parent, prefix[-1]])
                labelled[parent, prefix[-1]] = -np.inf
        scores = labelled.copy()
        scores[:, blank] = np.logaddexp(labelled[:, blank], blanked[:, blank])
        best = np.argsort(-scores, axis=None, kind="stable")[:width]
        kept = np.divmod(best[scores.flat[best] != -np.inf], blank + 1)
        in_blank, in_label = blanked[kept], labelled[kept]
        pairs = zip(*(places.tolist() for places in kept), strict=True)
        prefixes = [prefixes[row] if label == blank else (*prefixes[row], label) for row, label in pairs]
    return list(zip(map(list, prefixes), np.logaddexp(in_blank, in_label).tolist(), strict=True))
