"""Reading other tools' weights, which are untrusted data."""

from __future__ import annotations

import pickle
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from lodtrain.errors import UserError
from lodtrain.interop.fluid_format import VERSION, read_pickle, read_records
from lodtrain.interop.weights.fluid import Fluid
from lodtrain.interop.weights.pytorch import PyTorch
from lodtrain.interop.weights.tool import Tool
from lodtrain.lod import Array

_SAFETENSORS_TYPES = {
    "BOOL": "?",
    **{f"F{8 * size}": f"<f{size}" for size in (2, 4, 8)},
    **{f"I{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
}
_FLUID_PROGRAM = "__model__"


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
    if data.startswith(VERSION):
        return Weights(Fluid, read_records(data, source))
    if data[4:9] == bytes(4) + b"{":  # the upper half of the header's length, and its first character
        return Weights(PyTorch, _safetensors(data, source))
    if data.startswith(pickle.PROTO):
        return Weights(Fluid, read_pickle(data, source))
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
            if not data.startswith(VERSION):
                advice = "Name the folder that holds a file for each variable, or one file of weights."
                raise UserError(f"this is not a Fluid variable. {advice}", path)
            tensors[name], *more = read_records(data, path)
            if more:
                raise UserError("this is a combined file. Name it as the source, not its folder.", path)
    if not tensors:
        raise UserError("this folder holds no Fluid variables.", folder)
    return tensors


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
