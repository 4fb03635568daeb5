"""Fluid's files: records of one tensor each, and pickles of arrays by name. What is read is untrusted."""

from __future__ import annotations

import io
import math
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, final

import numpy as np

from lodtrain.errors import UserError
from lodtrain.lod import Array

VERSION = bytes(4)  # every record starts with the version 0
_TYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}


def record(array: Array) -> bytes:
    """A tensor without LoD."""
    code = next(code for code, dtype in _TYPES.items() if array.dtype == dtype)
    descriptor = bytes([0x08, code]) + b"".join(b"\x10" + _varint(size) for size in array.shape)
    return VERSION + bytes(8) + VERSION + len(descriptor).to_bytes(4, "little") + descriptor + array.tobytes()


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def pickled(arrays: Mapping[str, Array]) -> bytes:
    """With the module named as in NumPy 1, which Fluid runs on. The name is written once, before any data."""
    return pickle.dumps(dict(arrays), 2).replace(b"cnumpy._core.multiarray\n", b"cnumpy.core.multiarray\n", 1)


def read_records(data: bytes, path: Path) -> list[Array]:
    view, place, records = memoryview(data), 0, []

    def take(size: int) -> memoryview:
        nonlocal place
        if size > len(view) - place:
            raise ValueError("the file ends inside it")
        place += size
        return view[place - size : place]

    def take_number(size: int) -> int:
        return int.from_bytes(take(size), "little")

    def check_version() -> None:
        if take_number(4):
            raise ValueError("its version is not 0")

    try:
        while place < len(view):
            check_version()
            for _ in range(take_number(8)):
                take(take_number(8))  # a LoD level
            check_version()
            dtype, shape = _descriptor(take(take_number(4)))
            records.append(np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype).reshape(shape))
    except ValueError as error:
        message = f"record {len(records) + 1} is truncated or damaged: {error}. Copy the file again."
        raise UserError(message, path) from None
    return records


def _descriptor(data: memoryview) -> tuple[np.dtype[Any], list[int]]:
    """Protobuf: field 1 is the type, and field 2 is repeated for each dimension."""
    numbers = list(_varints(data)) if len(data) < 256 else []
    tags, values = numbers[0::2], numbers[1::2]
    if tags != [0x08] + [0x10] * (len(values) - 1) or not values or values[0] not in _TYPES:
        raise ValueError("its descriptor is not that of a dense tensor")
    return np.dtype(_TYPES[values[0]]), values[1:]


def _varints(data: memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


@final
class _Placeholder:
    """Stands in for NumPy's array and dtype, so that a pickle runs none of their code."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def array(self) -> Array:
        _, shape, dtype, by_columns, data = self.state
        byte_order, code = dtype.state[1], dtype.arguments[0]
        element = np.dtype(byte_order + code)
        if element.kind not in "biuf":
            raise ValueError(f"it holds an array of {element}")
        data = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(data, element).reshape(shape, order="F" if by_columns else "C")


@final
class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        written = f"{module}.{name}".replace("._core.", ".core.")
        if written in ("numpy.core.multiarray._reconstruct", "numpy.ndarray", "numpy.dtype"):
            return lambda *arguments: _Placeholder(*arguments)
        if written == "_codecs.encode":  # how protocol 2 writes bytes
            return lambda text, encoding: str.encode(text, "latin1")
        raise ValueError(f"it refers to {written!r}, and only arrays are admitted")


def read_pickle(data: bytes, path: Path) -> dict[str, Array]:
    try:
        stored = _Unpickler(io.BytesIO(data), encoding="latin1").load()
        if not isinstance(stored, dict) or not all(
            isinstance(value, _Placeholder) for value in stored.values()
        ):
            raise ValueError("it holds something other than arrays by name")
        return {str(name): value.array() for name, value in stored.items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(f"this is not a usable .pdparams file: {error!s:.200}.", path) from None
