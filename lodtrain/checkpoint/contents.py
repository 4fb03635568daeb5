"""What a checkpoint holds, and the digest that covers it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, final

from lodtrain.graph import Scope
from lodtrain.lod import Array

FORMAT = 1
METADATA_KEY = "lodtrain"  # the only one: safetensors writes several in an order that varies
BEST = "best.safetensors"
LAST = "last.safetensors"
MAX_HEADER_BYTES = 2**26  # room for a vocabulary of about four million words
DTYPES = {"<f4": "F32", "<f8": "F64", "<i8": "I64"}  # NumPy's names, and those of safetensors


@final
@dataclasses.dataclass(frozen=True, eq=False)
class Checkpoint:
    """All but the arrays is JSON data. An @ marks the names in `resume`, and no others."""

    config: dict[str, Any]
    fields: dict[str, Any]
    parameters: dict[str, Array]
    training: dict[str, Any] = dataclasses.field(default_factory=dict)
    resume: dict[str, Array] = dataclasses.field(default_factory=dict)
    conventions: dict[str, Any] = dataclasses.field(default_factory=dict)
    path: Path = Path()  # the file that it was loaded from

    def move_to_scope(self) -> Scope:
        """The parameters as a Scope. They leave the checkpoint one by one, so memory holds them only once."""
        scope = Scope()
        for name in list(self.parameters):
            scope[name] = self.parameters.pop(name)
        return scope


def encode(metadata: Mapping[str, Any]) -> str:
    return json.dumps(metadata, separators=(",", ":"), allow_nan=False)


@final
class Digest:
    """SHA-256 over the metadata, then over each tensor's name, dtype, shape and bytes, in order of name."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self._hash = hashlib.sha256(encode(metadata).encode())

    def add(self, name: str, array: Array) -> None:
        self._hash.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        self._hash.update(array.reshape(-1).data)

    def __str__(self) -> str:
        return self._hash.hexdigest()
