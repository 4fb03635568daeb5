"""How many cores this process may really use, and how many threads it is asked to."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence, Set
from functools import cache

from lodtrain.backends import cgroups
from lodtrain.errors import log

_THREAD_COUNT = re.compile(r"\s*\+?0*([1-9][0-9]{0,8})\s*")


def affinity() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def quota() -> float:
    """The cores' worth of time that the control groups grant, or infinity."""
    grants = cgroups.limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((time / period for time, period in grants), default=math.inf)


def usable_cores() -> int:
    """The lesser of the CPU affinity and the quota."""
    return shared_cores(affinity(), [affinity()])


def shared_cores(own: Set[int], everyone: Sequence[Set[int]]) -> int:
    """One rank's part of a machine, given its CPU affinity and those of all the machine's ranks."""
    neighbours = sum(not own.isdisjoint(cores) for cores in everyone)
    return max(1, math.floor(min(len(own) / neighbours, quota() / len(everyone))))


def requested_threads() -> int | None:
    """What OMP_NUM_THREADS asks of each process."""
    return _outermost_count(os.environ.get("OMP_NUM_THREADS", ""))


@cache  # A wrong value gets one warning, however many backends are selected.
def _outermost_count(counts: str) -> int | None:
    """OpenMP takes a count for each level of nesting, as in 4,2. The kernels have one level."""
    if match := _THREAD_COUNT.fullmatch(counts.partition(",")[0]):
        return int(match[1])
    if counts.strip():
        log.warning(f"OMP_NUM_THREADS: ignored, since {counts!r} is no count of threads. Try one such as 4.")
    return None
