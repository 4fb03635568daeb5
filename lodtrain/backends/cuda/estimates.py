"""Rough times in microseconds, which choose between a loop's paths. They follow from data sheets."""

from __future__ import annotations

from lodtrain.backends.cuda.device import Device
from lodtrain.lod import Level

CALL = 8.0  # of a kernel or a product from Python: the host limits a loop of small ones
MEETING = 2.0  # of a team of blocks
STAGE = 0.1  # some work on a row in shared memory, and a barrier
SHARED_BYTES = 100e3  # that a block multiplies by in a microsecond, from shared memory
CACHED_BYTES = 40e3  # and from the L2 cache
_FLOPS = 100e3  # that cuBLAS gets from a processor


def stepwise(device: Device, level: Level, products: int, weights: int) -> float:
    """A loop that calls a kernel beside each product. A row meets so many `weights`."""
    calls = int(level.lengths.max()) * max(2 * products, 1)
    return calls * CALL + 2 * level.total * weights / (device.processors * _FLOPS)


def busiest(level: Level, at_once: int) -> int:
    """The steps that it takes, if so many sequences run at a time, longest first."""
    return sum(sorted(level.lengths.tolist(), reverse=True)[::at_once])
