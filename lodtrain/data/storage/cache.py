"""Encoded splits on disk, so that a large corpus is read once and then mapped into memory.

An entry is a folder of flat arrays and an index. It gets its name only once it is complete.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from lodtrain.config import dump
from lodtrain.data.blocks import blocks, spilling
from lodtrain.data.dataset import Dataset, Windows
from lodtrain.data.fields import Field
from lodtrain.data.options import SPLITS, DataOptions
from lodtrain.data.readers import from_path, locate
from lodtrain.data.schema import restore_fields, store_fields
from lodtrain.errors import UserError, log
from lodtrain.files import Source, find, write_bytes
from lodtrain.files.places import cache_home
from lodtrain.lod import Array, Level, tensor

SMALLEST_BYTES = 2**23  # less is read in about a second
_FORMAT = 2  # raise this when the same files and settings would give other arrays
_UNUSED_SECONDS = 30 * 24 * 3600
_SETTLED_SECONDS = 2  # the coarsest file times; a file changed more lately may change again unnoticed
_INDEX = "index.json"

Datasets = dict[str, Dataset]


def cached(options: DataOptions, seed: int, encode: Callable[[], Datasets]) -> Datasets:
    """What `encode` gives for these options and seed. It is called unless the cache has that."""
    sources = {
        name: [source for path in locate(options, paths) for source in find(path, options.where(name))]
        for name in SPLITS
        if isinstance(paths := getattr(options, name), str | list)
    }
    files = list(dict.fromkeys(source.path for found in sources.values() for source in found))
    stamps = _stamps(files)
    if stamps is None or sum(size for size, *_ in stamps) < SMALLEST_BYTES:
        return encode()
    folder = cache_home() / "encoded"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        entry = folder / _digest([_settings(options, seed, sources), _content(files, stamps, folder)])
        if found := _load(entry, options):
            return found
        with _lock(entry.with_suffix(".lock")):
            if found := _load(entry, options):  # another run made it meanwhile
                return found
            _forget_unused(folder)
            return _build(entry, options, encode, lambda: _stamps(files) == stamps)
    except OSError as error:
        log.warning(
            f"{folder}: cannot cache the encoded data ({error.strerror or error}), so it is held in memory. "
            "Set XDG_CACHE_HOME to another place."
        )
    return encode()


def uncached(encode: Callable[[], Dataset]) -> Dataset:
    """Nothing is kept, but large arrays stay out of memory if the cache's disk has room for them."""
    with suppress(OSError), spilling(cache_home()):
        return encode()
    return encode()


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]


def _stamps(files: list[Path]) -> list[tuple[int, ...]] | None:
    """What changes whenever a file does. None if one is a pipe, or is left for the reader to complain of."""
    try:
        found = [path.stat() for path in files]
    except OSError:
        return None
    if not all(stat.S_ISREG(status.st_mode) for status in found):
        return None
    return [(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns) for status in found]


def _content(files: list[Path], stamps: list[tuple[int, ...]], folder: Path) -> str:
    """A digest of the files' bytes, remembered for as long as they stay untouched."""
    note = folder / f"{_digest([[str(path.absolute()) for path in files], stamps])}.content"
    with suppress(OSError, ValueError):
        return note.read_text()
    is_settled = time.time() - max(stamp[-1] for stamp in stamps) / 1e9 > _SETTLED_SECONDS
    digests = []
    for path in files:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        except OSError as error:
            raise UserError(f"cannot be read: {error.strerror or error}.", path) from None
    if is_settled:
        with suppress(UserError):
            write_bytes(note, _digest(digests).encode())
    return _digest(digests)


def _settings(options: DataOptions, seed: int, sources: Mapping[str, list[Source]]) -> list[object]:
    """All else that shapes the arrays. Names count, since they give formats, labels and columns."""
    from importlib import metadata

    def name(source: Source) -> list[str]:
        path = Path(source.name).absolute()
        below = path.relative_to(options.root) if path.is_relative_to(options.root) else path
        return [below.as_posix(), from_path(options, source)]

    return [
        _FORMAT,
        [package.version for package in metadata.distributions(name="lodtrain")][:1],
        {key: value for key, value in dump(options).items() if key not in ("root", "download")},
        seed if isinstance(options.valid, float) or isinstance(options.test, float) else None,
        {split: list(map(name, found)) for split, found in sources.items()},
    ]


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run, which is encoding the same data.")
        held = lock.acquire()
    with held:
        path.touch()  # so that `_forget_unused` does not remove an old lock file that is in use
        yield


def _forget_unused(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _build(
    entry: Path, options: DataOptions, encode: Callable[[], Datasets], is_unchanged: Callable[[], bool]
) -> Datasets:
    partial = entry.with_suffix(".partial")
    for leftover in (partial, entry):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir()
    log.info(f"Encoding the data once, into {entry}.")
    try:
        with spilling(partial), _notices() as notices:
            datasets = encode()
        if not is_unchanged():
            log.warning("The data changed while it was read, so it is not cached.")
            return datasets
        index = {
            "fields": store_fields(datasets["train"].fields),
            "splits": {name: _store(partial, name, dataset) for name, dataset in datasets.items()},
            "notices": notices,
        }
        with _durable(partial / _INDEX) as file:
            file.write(json.dumps(index).encode())
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return _restore(entry, index, options)


@contextmanager
def _notices() -> Iterator[list[tuple[int, str]]]:
    """What is said about the data while reading it, to say again on later runs."""
    said: list[tuple[int, str]] = []

    def note(record: logging.LogRecord) -> bool:
        said.append((record.levelno, record.getMessage()))
        return True

    log.addFilter(note)
    try:
        yield said
    finally:
        log.removeFilter(note)


@contextmanager
def _durable(path: Path) -> Iterator[IO[bytes]]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _store(folder: Path, split: str, dataset: Dataset) -> dict[str, Any]:
    names: dict[int, str] = {}  # fields of equal lengths share their offsets

    def save(array: Array) -> str:
        if id(array) not in names:
            names[id(array)] = f"{split}-{len(names)}.npy"
            with _durable(folder / names[id(array)]) as file:
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(block.tobytes() for block in blocks(array))
        return names[id(array)]

    tensors, windows = dataset.contents
    return {
        "tensors": {
            name: [save(column.rows), *(save(level.offsets) for level in column.levels)]
            for name, column in tensors.items()
        },
        "windows": windows and [save(windows.owners), save(windows.starts), windows.length],
        "unseen": dict(dataset.unseen),
        "fingerprint": dataset.fingerprint(),
    }


def _load(entry: Path, options: DataOptions) -> Datasets | None:
    """None if the entry is missing or damaged."""
    try:
        index = json.loads((entry / _INDEX).read_bytes())
        datasets = _restore(entry, index, options)
    except (OSError, EOFError, ValueError, KeyError, UserError):
        return None
    with suppress(OSError):
        os.utime(entry)
    for level, message in index["notices"]:
        log.log(level, message)
    return datasets


def _restore(entry: Path, index: Mapping[str, Any], options: DataOptions) -> Datasets:
    fields = restore_fields(options, index["fields"])
    return {name: _mapped(entry, split, fields, options.stream) for name, split in index["splits"].items()}


def _mapped(entry: Path, stored: Mapping[str, Any], fields: Mapping[str, Field], stream: bool) -> Dataset:
    def load(name: str) -> Array:
        return np.asarray(np.load(entry / name, mmap_mode="r"))

    tensors = {
        name: tensor(load(rows), tuple(Level(load(offsets)) for offsets in levels))
        for name, (rows, *levels) in stored["tensors"].items()
    }
    cuts = stored["windows"]
    windows = cuts and Windows(load(cuts[0]), load(cuts[1]), cuts[2])
    return Dataset(fields, tensors, stored["unseen"], windows, stream, stored["fingerprint"])
