"""How many cores this process may really use."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence, Set
from pathlib import Path

# Where cgroups v2 and v1 keep a container's CPU time and the period that it is granted for.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The lesser of the CPU affinity and the container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):  # no such cgroup, or a quota of "max"
            continue
        if quota > 0:
            return max(1, min(cores, math.floor(quota / period)))
    return cores


def shared_cores(own: Set[int], everyone: Sequence[Set[int]]) -> int:
    """One rank's part of a machine, given its CPU affinity and those of all the machine's ranks."""
    usable = usable_cores()
    if usable < len(own):  # a quota, which covers them all
        return max(1, usable // len(everyone))
    return max(1, len(own) // sum(not own.isdisjoint(affinity) for affinity in everyone))
