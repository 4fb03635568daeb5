"""The numbering of layers, from which parameters get their default names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from lodtrain.fluid.refusal import refuse_others

__all__ = ["generate", "guard"]
__getattr__ = refuse_others(__name__, __all__)

_generators = [("", Counter[str]())]


def generate(key: str) -> str:
    """key_0, then key_1, and so on."""
    prefix, counts = _generators[-1]
    counts[key] += 1
    return f"{prefix}{key}_{counts[key] - 1}"


@contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Number from 0 again inside, after a prefix if one is given."""
    _generators.append((new_generator or "", Counter()))
    try:
        yield
    finally:
        _generators.pop()
