"""After how many steps a series repeats itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from lodtrain.lod import Array

_LONGEST, _MOST_STEPS = 1500, 500_000
_CYCLES = 3  # that a series must go through
_DIP = 0.15  # how much nearer values must be a season apart, than at some shorter distance
_FURTHER_DIP = 0.08  # and a longer season apart, than one season more or less


def find_seasons(series: Iterable[Array], likely: Sequence[int] = ()) -> list[int]:
    """The shortest season, and any longer one that adds to it. `likely` ones, a calendar's, go first."""
    distances = _distances(series)
    with np.errstate(all="ignore"):
        dips = np.nan_to_num(1 - distances / np.maximum.accumulate(distances))
    likely = [season for season in likely if 1 < season < len(dips) - 1]
    first = next((season for season in likely if dips[season] > _DIP / 2), 0) or _deepest(distances, dips)
    if not first:
        return []
    longer = (
        [season for season in likely if season > first]
        if first in likely
        else range(2 * first, len(dips), first)
    )
    gains = {
        season: 1 - distances[season] / max(distances[[season - first, season + first]].mean(), 1e-6)
        for season in longer
        if season + first < len(dips) and distances[first] > 1e-3
    }
    return [first, *[season for season, gain in gains.items() if gain > _FURTHER_DIP][:1]]


def _deepest(distances: Array, dips: Array) -> int:
    """The first deep valley. A random walk has valleys too, but they do not come again at twice the lag."""
    lags = np.arange(2, (len(dips) + 1) // 2)
    depths = np.minimum(dips[lags], dips[2 * lags])
    if depths.max(initial=0) < _DIP:
        return 0
    start = int(lags[(depths >= 0.7 * depths.max()).argmax()])
    valley = range(start, min(start + start // 4 + 1, len(dips) // 2) + 1)
    repeats = np.arange(1, min((len(dips) - 1) // valley[-1], 4) + 1)  # multiples tell neighbours apart
    return min(valley, key=lambda lag: distances[lag * repeats].mean())


def _distances(series: Iterable[Array]) -> Array:
    """The mean squared change over each lag, with each series less its trend and on its own scale."""
    sums, counts, lengths = np.zeros(_LONGEST + 1), np.zeros(_LONGEST + 1), []
    for values in series:
        values = values[~np.isnan(values)][-_MOST_STEPS:]
        if len(values) < 2 * _CYCLES or not np.ptp(values):
            continue
        steps = np.linspace(-1, 1, len(values))
        values = values - values.mean() - steps * (steps @ values) / (steps @ steps)
        values = values.clip(*np.quantile(values, [0.005, 0.995])) / max(values.std(), 1e-300)
        lags = np.arange(min(len(values) - 1, _LONGEST) + 1)
        products = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * len(values))) ** 2)[lags]
        squares = np.append(0, np.cumsum(values**2))
        sums[lags] += squares[-1] - squares[lags] + squares[len(values) - lags] - 2 * products
        counts[lags] += len(values) - lags
        lengths.append(len(values))
        if sum(lengths) > _MOST_STEPS:
            break
    reach = int(np.median(lengths or [0])) * 2 // _CYCLES + 1
    return (sums / np.maximum(counts, 1))[:reach].clip(0)
