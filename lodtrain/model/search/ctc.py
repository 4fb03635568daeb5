"""From one sequence's log-probabilities, a row a frame with the blank last, to its labels."""

from __future__ import annotations

from typing import final

import numpy as np

from lodtrain.lod import Array
from lodtrain.model.metrics.ranking import ranked


def greedy(logs: Array) -> list[int]:
    """The likeliest class of each frame, with repeats merged and blanks dropped."""
    path = logs.argmax(axis=1)
    labels: list[int] = path[(np.diff(path, prepend=-1) != 0) & (path != logs.shape[1] - 1)].tolist()
    return labels


@final
class _Prefixes:
    """A tree of label sequences, each known by a number, so that extending one copies nothing. 0 is empty."""

    def __init__(self, blank: int) -> None:
        self.links = [(-1, blank)]  # each prefix's parent and last label
        self._numbers: dict[tuple[int, int], int] = {}

    def extended(self, prefix: int, label: int) -> int:
        number = self._numbers.setdefault((prefix, label), len(self.links))
        if number == len(self.links):
            self.links.append((prefix, label))
        return number

    def labels(self, prefix: int) -> list[int]:
        labels = []
        while prefix:
            prefix, label = self.links[prefix]
            labels.append(label)
        return labels[::-1]


def prefix_search(logs: Array, width: int) -> list[tuple[list[int], float]]:
    """Up to `width` label sequences, best first, each with the log-probability of its kept alignments.

    A prefix's probability is held in two parts, as its alignments end in a blank or in its last label:
    only after a blank does that label come anew.
    """
    blank = logs.shape[1] - 1
    tree, prefixes = _Prefixes(blank), [0]
    in_blank, in_label = np.zeros(1), np.full(1, -np.inf)
    for frame in logs:
        links = [tree.links[prefix] for prefix in prefixes]
        lasts = np.array([last for _, last in links])
        totals = np.logaddexp(in_blank, in_label)
        # A row for each prefix and a column for each label to add. The blank's column adds nothing.
        labelled = totals[:, None] + frame
        labelled[np.arange(len(lasts)), lasts] = in_blank + frame[lasts]
        labelled[:, blank] = in_label + frame[lasts]
        blanked = np.full_like(labelled, -np.inf)
        blanked[:, blank] = totals + frame[blank]
        places = {prefix: place for place, prefix in enumerate(prefixes)}
        for place, (shorter, last) in enumerate(links):
            if (parent := places.get(shorter)) is not None:
                labelled[place, blank] = np.logaddexp(labelled[place, blank], labelled[parent, last])
                labelled[parent, last] = -np.inf
        scores = labelled.copy()
        scores[:, blank] = np.logaddexp(labelled[:, blank], blanked[:, blank])
        best = ranked(scores.ravel(), width)
        kept = np.divmod(best[scores.flat[best] != -np.inf], blank + 1)
        in_blank, in_label = blanked[kept], labelled[kept]
        pairs = zip(*(places.tolist() for places in kept), strict=True)
        prefixes = [
            prefixes[row] if label == blank else tree.extended(prefixes[row], label) for row, label in pairs
        ]
    return list(zip(map(tree.labels, prefixes), np.logaddexp(in_blank, in_label).tolist(), strict=True))
