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


def save(path: str | Path, checkpoint: Checkpoint) -> None:
    """Write, fsync, rename: at any moment the file holds either the old checkpoint or the new one."""
    if any("@" in name for name in checkpoint.parameters) or any(
        "@" not in name for name in checkpoint.resume
    ):
        raise ValueError("save: an @ marks the name of a resume tensor, and is in no parameter's")
    if "__metadata__" in checkpoint.parameters:
        raise UserError("safetensors reserves the name '__metadata__'. Rename that parameter.", path)
    tensors = {
        k: np.asarray(array, order="C") for k, array in (checkpoint.parameters | checkpoint.resume).items()
    }
    metadata = {
        "format": FORMAT,
        "config": checkpoint.config,
        "fields": checkpoint.fields,
        "conventions": checkpoint.conventions,
        "training": checkpoint.training,
        "parameters": list(checkpoint.parameters),  # safetensors does not keep their order
    }
    digest = Digest(metadata)
    for name in sorted(tensors):
        digest.add(name, tensors[name])
    tensors = dict(sorted(tensors.items(), key=lambda pair: -pair[1].itemsize))  # so that each is aligned
    header = _header(encode(metadata | {"sha256": str(digest)}), tensors)
    if len(header) > MAX_HEADER_BYTES:
        limit = f"{MAX_HEADER_BYTES >> 20} MiB"
        raise UserError(f"the vocabularies pass the header's limit of {limit}. Set a field's max_size.", path)
    parts: list[bytes | memoryview] = [len(header).to_bytes(8, "little"), header]
    parts += [array.reshape(-1).data for array in tensors.values()]
    write_bytes(path, parts)


def _header(metadata: str, tensors: dict[str, Array]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": {METADATA_KEY: metadata}}
    end = 0
    for name, array in tensors.items():
        start, end = end, end + array.nbytes
        entries[name] = {"dtype": DTYPES[array.dtype.str], "shape": array.shape, "data_offsets": [start, end]}
    text = encode(entries).encode()
    return text + b" " * (-len(text) % 8)
