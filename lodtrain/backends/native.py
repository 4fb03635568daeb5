"""Loading the C kernels, which are built once for each vector width."""

from __future__ import annotations

import importlib
from enum import IntEnum
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

from lodtrain.backends.backend import Backend
from lodtrain.backends.native_machine import NativeMachine
from lodtrain.lod import Array

_WIDEST_PANEL, _SPARE_ROWS = 64, 18


class Format(IntEnum):
    """What products compute in; csrc/kernels/words.h describes each."""

    FLOATS = 0
    ROUNDED_FLOATS = 1
    BFLOAT_PAIRS = 2
    AMX_BFLOATS = 3
    SHORT_PAIRS = 4
    BYTE_QUADS = 5
    AMX_BYTES = 6


_FORMATS = {
    "float32": [Format.FLOATS],
    "bfloat16": [Format.AMX_BFLOATS, Format.BFLOAT_PAIRS, Format.ROUNDED_FLOATS],
    "int8": [Format.AMX_BYTES, Format.BYTE_QUADS, Format.SHORT_PAIRS],
}


class Panels(NamedTuple):
    """A packed matrix; csrc/kernels/packing.c describes the layout."""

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


def formats(build: ModuleType, precision: str) -> list[Format]:
    """Those that give a precision with this build and processor, fastest first."""
    return [format for format in _FORMATS[precision] if build.has_format(format)]


def kernels(machine: NativeMachine) -> dict[str, Any]:
    return {name: partial(machine.call, number) for name, number in machine.numbers.items()}


def pack(backend: Backend, matrix: Array) -> Panels:
    """`backend` runs the native kernels, or records them."""
    rows, columns = matrix.shape
    floats = backend.aligned(
        (rows + _SPARE_ROWS) * (columns + -columns % _WIDEST_PANEL)
    )  # room for any format
    backend.native["pack_panels"](matrix, floats)
    return Panels(matrix.shape, floats)
