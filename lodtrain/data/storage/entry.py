"""An entry of the cache: a folder of flat arrays, and an index that holds the checksum of each."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data.blocks import blocks
from lodtrain.data.dataset import Table
from lodtrain.data.fields import Raw
from lodtrain.errors import Where
from lodtrain.lod import Array, Level, tensor

_INDEX = "index.json"
_CHUNK_BYTES = 2**16


class Entry(NamedTuple):
    """Each split's table, and JSON data about them."""

    tables: dict[str, Table]
    notes: dict[str, Any]


def save_entry(folder: Path, entry: Entry) -> None:
    names: dict[int, str] = {}  # fields of equal lengths share their offsets

    def save(split: str, array: Array) -> str:
        if id(array) not in names:
            names[id(array)] = f"{split}-{len(names)}.npy"
            _write(folder / names[id(array)], (block.tobytes() for block in blocks(array)), array)
        return names[id(array)]

    tables = {
        split: {
            name: {
                "arrays": [
                    save(split, values.rows),
                    *(save(split, level.offsets) for level in values.levels),
                ],
                "symbols": symbols,
                "places": dict(places),
            }
            for name, (values, symbols, places) in table.items()
        }
        for split, table in entry.tables.items()
    }
    checksums = {name: _checksum(folder / name) for name in names.values()}
    contents = {"tables": tables, "notes": entry.notes, "checksums": checksums}
    _write(folder / _INDEX, [json.dumps([_signature(contents), contents]).encode()])


def load_entry(folder: Path) -> Entry | None:
    """The arrays are mapped. None if the entry is missing or damaged."""

    @cache
    def mapped(name: str) -> Array:
        return np.asarray(np.load(folder / name, mmap_mode="r"))

    def raw(arrays: list[str], symbols: list[str], places: dict[str, list[Any]]) -> Raw:
        rows, *offsets = map(mapped, arrays)
        lines = {symbol: Where(*place) for symbol, place in places.items()}
        return Raw(tensor(rows, tuple(map(Level, offsets))), symbols, lines)

    try:
        signature, contents = json.loads((folder / _INDEX).read_bytes())
        if signature != _signature(contents):
            return None
        if any(_checksum(folder / name) != checksum for name, checksum in contents["checksums"].items()):
            return None
        tables = {
            split: {name: raw(**stored) for name, stored in table.items()}
            for split, table in contents["tables"].items()
        }
    except (OSError, ValueError, TypeError):
        return None
    return Entry(tables, contents["notes"])


def _write(path: Path, chunks: Iterable[bytes], like: Array | None = None) -> None:
    """With `like`, the chunks follow the .npy header of such an array."""
    with path.open("xb") as file:
        if like is not None:
            header = {"descr": like.dtype.str, "fortran_order": False, "shape": like.shape}
            np.lib.format.write_array_header_1_0(file, header)
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def _signature(contents: object) -> int:
    return zlib.crc32(json.dumps(contents).encode())


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
