"""Tables on disk, so that a large corpus is read once and then mapped into memory."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from lodtrain.config import dump
from lodtrain.data.blocks import spilling
from lodtrain.data.options import SPLITS, DataOptions
from lodtrain.data.readers import from_path, locate
from lodtrain.data.storage.entry import Entry, load_entry, save_entry
from lodtrain.errors import UserError, log
from lodtrain.files import Source, find, write_bytes
from lodtrain.files.places import cache_home

T = TypeVar("T")
# `read` is before the shares are cut and the fields are fitted, and `encoded` after.
Stage: TypeAlias = Literal["read", "encoded"]

SMALLEST_BYTES = 2**23  # less is read in about a second
_FORMAT = 4  # raise this when the same files and settings would give other arrays
_PLACES = ("root", "download", "split_seed")  # a cached stage depends on none of these
_UNUSED_SECONDS = 30 * 24 * 3600
_SETTLED_SECONDS = 2  # the coarsest file times; a file changed more lately may change again unnoticed


def cached(options: DataOptions, stage: Stage, make: Callable[[], Entry], keep: bool = True) -> Entry:
    """What `make` gives for these options, unless the cache has that. Without `keep`, nothing is written."""
    if options.given:
        return make()
    sources = {
        split: [source for path in locate(options, paths) for source in find(path, options.where(split))]
        for split in SPLITS
        if isinstance(paths := getattr(options, split), str | list)
    }
    files = list(dict.fromkeys(source.path for found in sources.values() for source in found))
    stamps = _stamps(files)
    if stamps is None or sum(size for size, *_ in stamps) < SMALLEST_BYTES:
        return make()
    folder = cache_home() / "encoded"
    try:
        if keep:
            folder.mkdir(parents=True, exist_ok=True)
        path = folder / _digest([_settings(options, stage, sources), _content(files, stamps, folder, keep)])
        if found := _load(path):
            return found
        if not keep:
            return spilled(make)
        with _lock(path.with_suffix(".lock")):
            if found := _load(path):  # another run made it meanwhile
                return found
            _forget_unused(folder)
            return _build(path, make, lambda: _stamps(files) == stamps)
    except OSError as error:
        log.warning(
            f"{folder}: cannot cache the encoded data ({error.strerror or error}), so it is held in memory. "
            "Set XDG_CACHE_HOME to another place."
        )
    return make()


def spilled(make: Callable[[], T]) -> T:
    """Nothing is kept, but large arrays stay out of memory if the cache's disk has room for them."""
    home = cache_home()
    with suppress(OSError), spilling(next(path for path in (home, *home.parents) if path.exists())):
        return make()
    return make()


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


def _content(files: list[Path], stamps: list[tuple[int, ...]], folder: Path, keep: bool) -> str:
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
    if keep and is_settled:
        with suppress(UserError):
            write_bytes(note, _digest(digests).encode())
    return _digest(digests)


def _settings(options: DataOptions, stage: Stage, sources: Mapping[str, list[Source]]) -> list[object]:
    """All else that shapes the arrays. Names count, since they give formats, labels and columns."""
    from importlib import metadata

    def name(source: Source) -> list[str]:
        path = Path(source.name).absolute()
        below = path.relative_to(options.root) if path.is_relative_to(options.root) else path
        return [below.as_posix(), from_path(options, source)]

    return [
        _FORMAT,
        stage,
        [package.version for package in metadata.distributions(name="lodtrain")][:1],
        reading_settings(options) if stage == "read" else _without(dump(options), _PLACES),
        options.conventions.written_lists,
        {split: list(map(name, found)) for split, found in sources.items()},
    ]


def reading_settings(options: DataOptions) -> dict[str, Any]:
    """The options that shape the tables, before these are cut into splits and windows."""
    parts = [split for split in SPLITS if not isinstance(getattr(options, split), str | list)]
    window = options.window and {"grid": options.window.grid}
    return _without(dump(options), [*_PLACES, "max_length", *parts]) | {"window": window}


def _without(settings: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}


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


def _build(path: Path, make: Callable[[], Entry], is_unchanged: Callable[[], bool]) -> Entry:
    """The folder gets its name only once it is complete."""
    partial = path.with_suffix(".partial")
    if path.exists():
        log.warning(f"{path}: this copy of the data is damaged, so it is made again.")
    for leftover in (partial, path):
        shutil.rmtree(leftover, ignore_errors=True)
    partial.mkdir()
    log.info(f"Encoding the data once, into {path}.")
    try:
        with spilling(partial), _notices() as notices:
            entry = make()
        if not is_unchanged():
            log.warning("The data changed while it was read, so it is not cached.")
            return entry
        save_entry(partial, Entry(entry.tables, entry.notes | {"notices": notices}))
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return load_entry(path) or entry


@contextmanager
def _notices() -> Iterator[list[tuple[int, str]]]:
    """What is said about the data while reading it, to say again on later runs, which may be less quiet."""
    said: list[tuple[int, str]] = []
    level, heard, disabled = log.level, log.getEffectiveLevel(), log.disabled

    def note(record: logging.LogRecord) -> bool:
        said.append((record.levelno, record.getMessage()))
        return record.levelno >= heard and not disabled

    log.addFilter(note)
    log.setLevel(min(heard, logging.INFO))
    log.disabled = False
    try:
        yield said
    finally:
        log.removeFilter(note)
        log.setLevel(level)
        log.disabled = disabled


def _load(path: Path) -> Entry | None:
    if entry := load_entry(path):
        with suppress(OSError):
            os.utime(path)
        for level, message in entry.notes["notices"]:
            log.log(level, message)
    return entry
