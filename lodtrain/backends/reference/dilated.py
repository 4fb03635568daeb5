"""Fixed dilated convolutions of ragged series, pooled over time.

The ideas are those of MiniRocket (Dempster et al., 2021) and MultiRocket (Tan et al., 2022). Their step at
a threshold is a steep ramp here, so that rounding cannot flip a count.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lodtrain.backends.reference.roles import Out
from lodtrain.lod import Array, Indices, Level

TAPS, POOLINGS = 9, 4
MIX = 3  # the column at which a group's weights for the channels begin


class Group(NamedTuple):
    """What some kernels share. A row of `groups` holds these in order."""

    dilation: int  # under 1, the group is off and gives zeros
    is_differenced: bool  # whether it reads the change since the step before, which is 0 at the first
    is_trimmed: bool  # whether it skips the steps that see past an end. The middle ones always stay
    mix: Array

    @classmethod
    def of(cls, row: Array) -> Group:
        """The mean of two checkpoints may hold fractions."""
        return cls(
            int(min(row[0] + 0.5, 2**40)) if row[0] >= 0.5 else 0, row[1] > 0.5, row[2] > 0.5, row[MIX:]
        )

    def steps(self, length: int) -> Indices:
        """Those that count."""
        trim = min(TAPS // 2 * self.dilation, (length - 1) // 2) if self.is_trimmed else 0
        return np.arange(trim, length - trim)

    def taps(self, series: Array, steps: Indices) -> Array:
        """A row for each of the steps, with zeros past the ends."""
        places = steps[:, None] + (np.arange(TAPS) - TAPS // 2) * self.dilation
        signal = series.take(places, axis=0, mode="clip") @ self.mix
        if self.is_differenced:
            signal -= series.take(places - 1, axis=0, mode="clip") @ self.mix
        return np.where((places >= 0) & (places < len(series)), signal, 0)


class DilatedKernels:
    @staticmethod
    def dilated_features(x: Array, level: Level, groups: Array, kernels: Array, out: Out) -> None:
        """A row of `out` is (groups, POOLINGS, a group's kernels). An empty sequence gives zeros.

        `kernels` has a row for each group, which is (TAPS + 1, its kernels): the weights, then the biases.
        """
        out[...] = 0
        size = out.shape[1] // len(groups)
        for place, group in enumerate(map(Group.of, groups)):
            weights = kernels[place].reshape(TAPS + 1, -1)
            for sequence, series in enumerate(x[span] for span in level.spans()):
                if group.dilation and len(series):
                    responses = group.taps(series, group.steps(len(series))) @ weights[:TAPS] + weights[TAPS]
                    out[sequence, place * size : (place + 1) * size] = _pooled(responses).ravel()


def _pooled(responses: Array) -> Array:
    """The share of steps that are above 0, by how much, where on average, and their longest run."""
    steps = len(responses)
    excess = np.maximum(responses, 0)
    above = np.minimum(excess, 1)
    count = above.sum(axis=0)
    places = (np.arange(steps) + 0.5) / steps - 0.5
    # runs[t] = (runs[t - 1] + 1) * above[t], for all steps at once by doubling.
    runs, kept, shift = above.copy(), above.copy(), 1
    while shift < steps:
        runs[shift:] += kept[shift:] * runs[:-shift]
        kept[shift:] *= kept[:-shift]
        shift *= 2
    return np.stack(
        [
            count / steps,
            excess.sum(axis=0) / (count + 1),
            places @ above / (count + 1),
            runs.max(axis=0) / steps,
        ]
    )
