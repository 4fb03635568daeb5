"""Temperature scaling: one number, chosen on valid, that divides the scores and changes no ranking."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lodtrain.lod import Array

CALIBRATE_HELP = "Scale the probabilities on valid, so that 0.9 is right nine times in ten."

_LOGS = np.arange(-6, 13) / 4 * np.log(2)  # of the temperatures that are tried, 0.35 to 8
_BINS = 10


def losses_by_temperature(loss: Callable[[float], float]) -> Array:
    """`loss` is a batch's negative log-likelihood, with its scores divided by a temperature."""
    return np.array([loss(temperature) for temperature in np.exp(_LOGS).tolist()])


def best_temperature(losses: Array) -> float:
    """From their sum over valid. A penalty keeps it near 1 where valid is small or has no mistake."""
    penalised = losses + _LOGS**2
    if not np.isfinite(penalised).all():  # scoring will say that training has diverged
        return 1.0
    middle = int(np.clip(penalised.argmin(), 1, len(_LOGS) - 2))
    near = _LOGS[middle - 1 : middle + 2]
    parabola = np.polyfit(near, penalised[middle - 1 : middle + 2], 2)
    finer = np.linspace(near[0], near[-1], 33)
    return round(float(np.exp(finer[np.polyval(parabola, finer).argmin()])), 3)


def confidence_gaps(chances: Array, right: Array) -> Array:
    """For each tenth of the scale: the answers' probabilities added up, less the right answers."""
    bins = np.nan_to_num(chances * _BINS).astype(np.int64).clip(0, _BINS - 1)
    return np.bincount(bins, chances - right, _BINS)
