"""Refusing a model that cannot fit, before anything is allocated."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from functools import cache

from lodtrain.backends import cgroups


@cache
def usable_bytes() -> float:
    """The machine's memory, or the limit of its control groups or of this process."""
    limits = [math.inf]
    with suppress(ImportError):  # Windows has none
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(cap)
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    limits += [size for (size,) in cgroups.limits("memory", "memory.max", "memory.limit_in_bytes")]
    return min(limits)


class TooLarge(ValueError):
    """A model's parameters do not fit in memory."""


def check_fits(parameters: int, copies: int = 1) -> None:
    """Raise TooLarge unless memory holds so many copies of the parameters, in float32."""
    needed = 4 * copies * parameters
    if needed > usable_bytes():
        raise TooLarge(
            f"the model's {parameters:,} parameters need {needed // 10**8 / 10:,} GB of memory, "
            f"and there are {usable_bytes() / 1e9:.1f} GB. Make the layer smaller"
        )
