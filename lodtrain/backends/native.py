"""Loading the C kernels, which are built once for each vector width."""

from __future__ import annotations

import importlib
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from lodtrain.backends.backend import Backend
from lodtrain.backends.machine import Machine
from lodtrain.lod import Array

_WIDEST_PANEL = 64


class Panels(NamedTuple):
    """A packed matrix; csrc/kernels/matmul.c describes the layout."""

    shape: tuple[int, ...]
    floats: Array


@cache
def builds() -> dict[str, ModuleType]:
    """The builds that are installed and that this processor can run, fastest first."""
    found: dict[str, ModuleType] = {}
    for name in ("portable", "avx2", "avx512"):
        if name != "portable" and not found["portable"].cpu_supports(name):
            break
        try:
            found[name] = importlib.import_module(f"lodtrain.backends._{name}")
        except ImportError:
            break
    return dict(reversed(found.items()))


def kernels(machine: Machine) -> dict[str, Any]:
    return {name: partial(machine.call, number) for name, number in machine.numbers.items()}


def pack(backend: Backend, matrix: Array) -> Panels:
    """`backend` runs the native kernels, or records them."""
    rows, columns = matrix.shape
    floats = backend.aligned(rows * (columns + -columns % _WIDEST_PANEL))
    backend.native["pack_panels"](matrix, floats)
    return Panels(matrix.shape, floats)
