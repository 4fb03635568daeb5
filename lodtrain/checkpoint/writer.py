"""Writing a checkpoint, straight from the arrays that hold it.

The safetensors writers are not used: `save` copies every tensor twice, and `save_file` does not fsync, makes
mode 0600, and leaves a temporary file of its own behind when it is killed.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from lodtrain.checkpoint.contents import (
    DTYPES,
    FORMAT,
    MAX_HEADER_BYTES,
    METADATA_KEY,
    Checkpoint,
    Digest,
    encode,
)
from lodtrain.errors import UserError
from lodtrain.files import write_bytes
from lodtrain.lod import Array

_HEADER_GROWTH = 2**16  # for what a run adds: its progress, a carried state and the digest


def save(path: str | Path, checkpoint: Checkpoint) -> None:
    """Write, fsync, rename: at any moment the file holds either the old checkpoint or the new one."""
    tensors, metadata = _tensors(checkpoint, path), _metadata(checkpoint)
    digest = Digest(metadata)
    for name in sorted(tensors):
        digest.add(name, tensors[name])
    header = _header(metadata | {"sha256": str(digest)}, tensors)
    _check_header(len(header), checkpoint, path)
    parts: list[bytes | memoryview] = [len(header).to_bytes(8, "little"), header]
    parts += [array.reshape(-1).data for array in tensors.values()]
    write_bytes(path, parts)


def measure(checkpoint: Checkpoint, where: object) -> int:
    """The least bytes that its file takes, or the UserError that `save` would give now or later in a run."""
    tensors = _tensors(checkpoint, where)
    header = len(_header(_metadata(checkpoint), tensors))
    _check_header(header + _HEADER_GROWTH, checkpoint, where)
    return header + sum(array.nbytes for array in tensors.values())


def _tensors(checkpoint: Checkpoint, where: object) -> dict[str, Array]:
    """The widest types come first, so that each tensor is aligned."""
    if any("@" in name for name in checkpoint.parameters) or any(
        "@" not in name for name in checkpoint.resume
    ):
        raise ValueError("save: an @ marks the name of a resume tensor, and is in no parameter's")
    if "__metadata__" in checkpoint.parameters:
        raise UserError("safetensors reserves the name '__metadata__'. Rename that parameter.", where)
    arrays = checkpoint.parameters | checkpoint.resume
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return dict(sorted(tensors.items(), key=lambda pair: -pair[1].itemsize))


def _metadata(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "config": checkpoint.config,
        "fields": checkpoint.fields,
        "conventions": checkpoint.conventions,
        "training": checkpoint.training,
        "parameters": list(checkpoint.parameters),  # safetensors does not keep their order
    }


def _check_header(size: int, checkpoint: Checkpoint, where: object) -> None:
    if size > MAX_HEADER_BYTES:
        sizes = {name: len(encode(field)) for name, field in checkpoint.fields.items()}
        largest = f" That of {max(sizes, key=sizes.__getitem__)!r} is the largest." if sizes else ""
        raise UserError(
            f"the vocabularies pass the header's limit of {MAX_HEADER_BYTES >> 20} MiB, so the model cannot "
            f"be saved.{largest} Set a field's max_size.",
            where,
        )


def _header(metadata: dict[str, Any], tensors: dict[str, Array]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": {METADATA_KEY: encode(metadata)}}
    end = 0
    for name, array in tensors.items():
        start, end = end, end + array.nbytes
        entries[name] = {"dtype": DTYPES[array.dtype.str], "shape": array.shape, "data_offsets": [start, end]}
    text = encode(entries).encode()
    return text + b" " * (-len(text) % 8)
