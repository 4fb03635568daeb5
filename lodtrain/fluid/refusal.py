"""What Fluid has and lodtrain.fluid lacks is refused by name."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn


def refuse_others(module: str, names: Sequence[str]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(f"{module} has no {name!r}. It has: {', '.join(sorted(names))}")

    return refuse


def refuse_arguments(function: str, **arguments: object) -> None:
    """For arguments that are supported only when they are None, False or empty."""
    for name, value in arguments.items():
        if value:
            raise NotImplementedError(f"{function}: lodtrain.fluid does not support {name}. Leave it out")


def ignored_by_fluid(layer: str, **is_given: bool) -> None:
    """Fluid takes some arguments and never reads them. The results here are Fluid's, with a warning."""
    for name in filter(is_given.get, is_given):
        warnings.warn(f"{layer}: as in Fluid, {name} has no effect here", stacklevel=3)
