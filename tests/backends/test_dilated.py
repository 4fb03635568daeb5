"""The dilated kernels' features, against a step at a time in plain Python."""

import numpy as np
import pytest

from lodtrain.backends.cpu import Cpu
from lodtrain.lod import Level

REFERENCE = Cpu("numpy", 1)
WIDTH = 19  # no multiple of any vector's
# A dilation, whether differenced, whether trimmed, and two channels' weights. The last two are off.
GROUPS = np.float32(
    [
        [1, 0, 0, 1, 0],
        [1.6, 1, 0, 1, -1],
        [2, 0, 1, 0, 1],
        [1e30, 1, 1, 1, 1],
        [0, 0, 0, 1, 1],
        [-3, 0, 0, 1, 1],
    ]
)
KERNELS = np.random.default_rng(0).normal(size=(len(GROUPS), 10 * WIDTH)).astype(np.float32)


def series(*lengths):
    return [np.random.default_rng(length).normal(size=(length, 2)).astype(np.float32) for length in lengths]


def features(backend, batch):
    out = np.full((len(batch), len(GROUPS) * 4 * WIDTH), np.nan, np.float32)
    level = Level.from_lengths([len(rows) for rows in batch])
    backend.dilated_features(np.concatenate(batch), level, GROUPS, KERNELS, out)
    return out


def by_hand(rows, group, kernels):
    dilation, length = round(float(group[0])), len(rows)
    if dilation < 1 or not length:
        return np.zeros(4 * WIDTH)
    signal = (rows @ group[3:]).tolist()
    if group[1]:
        signal = [now - before for now, before in zip(signal, [signal[0], *signal], strict=False)]
    trim = min(4 * dilation, (length - 1) // 2) if group[2] else 0
    steps = length - 2 * trim
    count, excess, places, run, longest = np.zeros((5, WIDTH))
    for step in range(steps):
        at = [trim + step + (tap - 4) * dilation for tap in range(9)]
        response = [*(signal[it] if 0 <= it < length else 0 for it in at), 1] @ kernels.reshape(10, WIDTH)
        above = response.clip(0, 1)
        count, excess, places = (
            count + above,
            excess + response.clip(0),
            places + above * (step + 0.5 - steps / 2),
        )
        run = (run + 1) * above
        longest = np.maximum(longest, run)
    return np.r_[count / steps, excess / (count + 1), places / steps / (count + 1), longest / steps]


def test_the_twin_equals_its_definition():
    batch = series(5, 0, 37, 1, 2, 20)
    expected = [
        np.hstack([by_hand(rows, *own) for own in zip(GROUPS, KERNELS, strict=True)]) for rows in batch
    ]
    np.testing.assert_allclose(features(REFERENCE, batch), expected, atol=1e-5)


@pytest.mark.parametrize("lengths", [(5, 0, 37, 1, 2, 20), (0, 0), (3000,)])
def test_every_build_equals_the_twin(backend, lengths):
    batch = series(*lengths)
    np.testing.assert_allclose(features(backend, batch), features(REFERENCE, batch), 1e-4, 1e-5, False)


def test_a_series_has_the_same_bits_in_any_batch(backend):
    batch = series(900, 0, 1, 40)
    alone = np.concatenate([features(backend, [rows]) for rows in batch])
    assert np.array_equal(features(backend, batch), alone)
