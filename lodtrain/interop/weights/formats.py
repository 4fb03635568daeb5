"""Reading other tools' weights, which are untrusted data."""

from __future__ import annotations

import io
import math
import pickle
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, final

import numpy as np
import safetensors

from lodtrain.errors import UserError
from lodtrain.interop.weights.fluid import Fluid
from lodtrain.interop.weights.pytorch import PyTorch
from lodtrain.interop.weights.tool import Tool
from lodtrain.lod import Array

_FLUID_TYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"I{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_FLUID_PROGRAM = "__model__"
_FLUID_VERSION = bytes(4)  # every record starts with the version 0


class Weights(NamedTuple):
    tool: type[Tool]
    tensors: dict[str, Array] | list[Array]  # a combined file has no names


def read_weights(source: Path) -> Weights:
    try:
        if source.is_dir():
            return Weights(Fluid, _folder(source))
        data = source.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}.", error.filename or source) from None
    if data.startswith(_FLUID_VERSION):
        return Weights(Fluid, _records(data, source))
    if data[4:9] == bytes(4) + b"{":  # the upper half of the header's length, and its first character
        return Weights(PyTorch, _safetensors(data, source))
    if data.startswith(pickle.PROTO):
        return Weights(Fluid, _pickled(data, source))
    if data.startswith(b"PK\x03\x04"):
        advice = "safetensors.torch.save_file(model.state_dict(), 'model.safetensors')"
        raise UserError(f"this is a zip archive or a PyTorch pickle. Unpack it, or run {advice}.", source)
    if data.startswith(b"version https://git-lfs"):
        raise UserError("this is a Git LFS pointer, not the weights. Run `git lfs pull`.", source)
    raise UserError("this is not a Fluid folder, combined file or .pdparams, nor safetensors.", source)


def _folder(folder: Path) -> dict[str, Array]:
    tensors = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and name != _FLUID_PROGRAM and not path.name.startswith("."):
            data = path.read_bytes()
            if not data.startswith(_FLUID_VERSION):
                advice = "Name the folder that holds a file for each variable, or one file of weights."
                raise UserError(f"this is not a Fluid variable. {advice}", path)
            tensors[name], *more = _records(data, path)
            if more:
                raise UserError("this is a combined file. Name it as the source, not its folder.", path)
    if not tensors:
        raise UserError("this folder holds no Fluid variables.", folder)
    return tensors


def _records(data: bytes, path: Path) -> list[Array]:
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
    if tags != [0x08] + [0x10] * (len(values) - 1) or not values or values[0] not in _FLUID_TYPES:
        raise ValueError("its descriptor is not that of a dense tensor")
    return np.dtype(_FLUID_TYPES[values[0]]), values[1:]


def _varints(data: memoryview) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def _safetensors(data: bytes, path: Path) -> dict[str, Array]:
    try:
        # safetensors.numpy.load would refuse BF16.
        entries = safetensors.deserialize(data)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise UserError(f"is truncated or damaged: {error!s:.200}. Copy it again.", path) from None
    tensors = {}
    for name, entry in sorted(entries, key=itemgetter(0)):
        if entry["dtype"] == "BF16":  # the upper half of a float32
            flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif entry["dtype"] in _SAFETENSORS_TYPES:
            flat = np.frombuffer(entry["data"], _SAFETENSORS_TYPES[entry["dtype"]])
        else:
            raise UserError(f"tensor {name!r} is of type {entry['dtype']}. Save it as floats.", path)
        tensors[name] = flat.reshape(entry["shape"])
    return tensors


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


def _pickled(data: bytes, path: Path) -> dict[str, Array]:
    try:
        stored = _Unpickler(io.BytesIO(data), encoding="latin1").load()
        if not isinstance(stored, dict) or not all(
            isinstance(value, _Placeholder) for value in stored.values()
        ):
            raise ValueError("it holds something other than arrays by name")
        return {str(name): value.array() for name, value in stored.items()}
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(f"this is not a usable .pdparams file: {error!s:.200}.", path) from None
