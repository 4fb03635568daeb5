"""Drawing dilated kernels whose thresholds lie where some series respond to them."""

from __future__ import annotations

import math

import numpy as np

from lodtrain.backends.reference.dilated import MIX, TAPS, Group
from lodtrain.lod import Array, LoDTensor

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_CHANNELS = 9  # that a group adds up
_DIFFERENCED, _TRIMMED = 1 / 3, 1 / 4  # shares of the groups
_WITH_LEVEL = 0.2  # the share of kernels that see a series' level, and not only its shape
_SERIES, _STEPS = 16, 64  # that a group's thresholds are drawn from
_RAMP = 0.02  # the share of responses that lie on a threshold's ramp
_NARROWEST = 1e-4  # a ramp's width as a share of a response's terms, so that it is far above their rounding


def draw(series: LoDTensor, generator: np.random.Generator, groups: Array, kernels: Array) -> None:
    """Fill the arguments of `dilated_features`. Any first few groups cover all the dilations."""
    level, channels = series.levels[0], series.shape[1]
    filled = [series.rows[span] for span in level.spans() if span.stop > span.start]
    if not filled:
        return
    widest = max((np.median([len(rows) for rows in filled]) - 1) / (TAPS - 1), 1)
    for place, row in enumerate(groups):
        row[:] = 0
        row[0] = int((widest + 1) ** (place * _GOLDEN % 1))
        row[1:MIX] = generator.random(2) < (_DIFFERENCED, _TRIMMED)
        count = int((min(channels, _MOST_CHANNELS) + 1) ** generator.random())
        row[MIX + generator.choice(channels, count, replace=False)] = generator.choice([-1, 1], count)
        group, seen = Group.of(row), []
        for example in generator.integers(len(filled), size=_SERIES):
            rows = filled[example]
            seen.append(group.taps(rows, generator.choice(group.steps(len(rows)), _STEPS)))
        kernels[place] = _kernels(np.concatenate(seen), kernels.shape[1] // (TAPS + 1), generator).ravel()


def _kernels(taps: Array, count: int, generator: np.random.Generator) -> Array:
    """Kernels of 3 to 9 taps, scaled so that a response goes from 0 to 1 across a random quantile."""
    is_used = np.abs(np.arange(TAPS) - TAPS // 2)[:, None] <= generator.integers(1, TAPS // 2 + 1, count)
    weights = generator.normal(size=(TAPS, count)) * is_used
    weights -= is_used * weights.sum(axis=0) / is_used.sum(axis=0)
    weights += (generator.random(count) < _WITH_LEVEL) * generator.choice([-1, 1], count)
    responses, ramp = np.sort(taps @ weights, axis=0), round(_RAMP * len(taps))
    ranks, columns = generator.integers(len(taps) - ramp, size=count), np.arange(count)
    low, high = responses[ranks, columns], responses[ranks + ramp, columns]
    terms = np.abs(taps) @ np.abs(weights)
    # The median, since one spike would blur every ramp. A flat stretch lies clear below its threshold.
    clearance = _NARROWEST * (np.abs(low) + np.median(terms, axis=0) + _NARROWEST * terms.mean(axis=0))
    width = high - low + clearance
    gains = np.divide(1, width, out=np.zeros(count), where=width > 1e-20)
    return np.asarray(np.vstack([weights, -low - clearance]) * gains)
