"""The vectors of each text that training has seen, so that later epochs, seeds and runs compute none."""

from __future__ import annotations

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TypeAlias, final

import numpy as np

from lodtrain.errors import log
from lodtrain.files.places import cache_home
from lodtrain.lod import Array

Encode: TypeAlias = Callable[[Sequence[Sequence[str]]], list[Array]]

_FORMAT = 1  # raise this when the same encoder and words would give other vectors
_PATIENCE_SECONDS = 60  # with other runs and ranks, which write to the same file


@final
class VectorCache:
    """One SQLite file for an encoder. Called as `encode` is."""

    def __init__(self, encode: Encode, sha256: str, width: int) -> None:
        self._encode, self._width = encode, width
        self._path = cache_home() / "vectors" / f"{sha256[:32]}-{_FORMAT}.sqlite"
        self._is_usable, self._has_added = True, False

    def __call__(self, texts: Sequence[Sequence[str]]) -> list[Array]:
        if self._is_usable:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self._path, _PATIENCE_SECONDS)) as store, store:
                    return self._through(store, texts)
            except (OSError, sqlite3.Error) as error:
                self._is_usable = False
                log.warning(
                    f"{self._path}: cannot cache the encoder's vectors ({error}), so each epoch computes "
                    "them again. Remove that file, or set XDG_CACHE_HOME to another place."
                )
        return self._encode(texts)

    def _through(self, store: sqlite3.Connection, texts: Sequence[Sequence[str]]) -> list[Array]:
        store.execute("PRAGMA synchronous = OFF")  # a row that a crash spoils fails its checksum
        store.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, checksum INTEGER, data BLOB)"
        )
        keys = [hashlib.sha256(json.dumps(words).encode()).digest() for words in texts]
        found = {}
        for key in keys:
            for checksum, data in store.execute("SELECT checksum, data FROM vectors WHERE key = ?", [key]):
                if checksum == zlib.crc32(data):
                    found[key] = data
        if missing := {key: words for key, words in zip(keys, texts, strict=True) if key not in found}:
            if not self._has_added:
                log.info(
                    f"Running the encoder once on each new text, and keeping the vectors in {self._path}."
                )
                self._has_added = True
            made = dict(
                zip(missing, map(np.ndarray.tobytes, self._encode(list(missing.values()))), strict=True)
            )
            rows = [(key, zlib.crc32(data), data) for key, data in made.items()]
            store.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            found |= made
        return [np.frombuffer(found[key], np.float32).reshape(-1, self._width) for key in keys]
