"""What a path or a glob stands for: files, members of zip archives, or standard input."""

from __future__ import annotations

import glob
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, final

from lodtrain.errors import UserError, suggest

_CLUTTER = ("__macosx", "desktop.ini", "thumbs.db")  # what macOS and Windows hide without a leading dot


@final
@dataclass(frozen=True)
class Source:
    """One readable thing: a file, a `member` of the zip archive at `path`, or standard input (`-`)."""

    path: Path
    member: str = ""

    @property
    def is_stdin(self) -> bool:
        return str(self.path) == "-"

    @property
    def name(self) -> str:
        """The POSIX path without a final .gz, so that its extension tells the format."""
        name = Path(self.path, self.member.lstrip("/")).as_posix()
        return name[:-3] if name.lower().endswith(".gz") else name

    def __str__(self) -> str:
        if self.is_stdin:
            return "<stdin>"
        return f"{self.path}/{self.member}" if self.member else str(self.path)


def find(pattern: str | Path, where: object = "") -> list[Source]:
    """The sources that a path or glob names, sorted. A zip archive counts as a folder.

    A folder gives every file below it. As in a shell, hidden files are found only when spelled out.
    """
    path = Path(pattern)
    if str(path) == "-":
        return [Source(path)]
    if not str(pattern) or "\0" in str(pattern):
        raise UserError(f"expected a file's path, got {str(pattern)!r}.", where)
    try:
        found = set(_matches(path)) or set(_matches_in_archives(path))
        if not found:
            raise UserError(_why_nothing(path), where)
    except OSError as error:
        raise UserError(f"cannot read {error.filename or path}: {error.strerror}.", where) from None
    return sorted(found, key=str)


class Archive(NamedTuple):
    """An open zip file, and its members by their POSIX paths."""

    file: zipfile.ZipFile
    members: dict[str, zipfile.ZipInfo]


def open_archive(path: Path) -> Archive:
    """An archive that stays open, since reading its index for each member would take quadratic time."""
    status = path.stat()
    try:
        # A forked process would share the file position, so it gets a handle of its own.
        return _open_archive(path.absolute(), (status.st_mtime_ns, status.st_size, os.getpid()))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise UserError(f"not a readable zip archive ({error}). Is it complete?", path) from None


@lru_cache(maxsize=4)
def _open_archive(path: Path, version: object) -> Archive:
    file = zipfile.ZipFile(path)
    return Archive(file, {_with_slashes(member.filename): member for member in file.infolist()})


def _with_slashes(name: str) -> str:
    return name.replace("\\", "/")  # some Windows tools part a member's folders by backslashes


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _nearest_existing(path: Path) -> Path:
    return next((place for place in (path, *path.parents) if place.exists()), Path())


def _expand(path: Path) -> list[Path]:
    """Only the part that does not exist as written is a glob, so a folder may be named `data [2]`."""
    base = _nearest_existing(path)
    if base == path:
        return [path]
    # Unlike Path.glob, this skips hidden files.
    names = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    found = [base / name for name in names]
    return [match for match in found if match.name == path.name or match.name.lower() not in _CLUTTER]


def _matches(pattern: Path) -> Iterator[Source]:
    for path in _expand(pattern):
        if path.is_dir():
            yield from _files_below(path)
        elif _is_archive(path):
            yield from _members(path, ())
        else:
            yield Source(path)


def _files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Source]:
    real = folder.resolve()
    if real in above:  # a link that leads back up
        return
    for path in folder.iterdir():
        if not _is_hidden(path.name):
            yield from _files_below(path, above | {real}) if path.is_dir() else [Source(path)]


def _matches_in_archives(pattern: Path) -> Iterator[Source]:
    for parent in pattern.parents:
        if parent.suffix.lower() == ".zip":
            for archive in filter(_is_archive, _expand(parent)):
                yield from _members(archive, Path(_with_slashes(str(pattern.relative_to(parent)))).parts)


def _members(archive: Path, pattern: Sequence[str]) -> list[Source]:
    names = [name for name in open_archive(archive).members if not name.endswith("/")]
    for parts in ([glob.escape(part) for part in pattern], pattern):
        if found := [Source(archive, name) for name in names if _fits(Path(name).parts, parts)]:
            return found
    return []


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a member, or a folder above it, matches the pattern."""
    if not pattern:
        return not any(map(_is_hidden, parts))
    if not parts or (_is_hidden(parts[0]) and not _is_hidden(pattern[0])):
        return False
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or _fits(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])


def _why_nothing(path: Path) -> str:
    base = _nearest_existing(path)
    if base == path:
        return f"{path} holds no files."
    missing = path.relative_to(base)
    if _is_archive(base):
        hint = suggest(missing.as_posix(), [source.member for source in _members(base, ())])
    elif missing.name.startswith("0.") and missing.name[2:].isdecimal():
        hint = "If this is a share, write it without quotes."
    elif base.is_dir():
        names = [entry.name for entry in base.iterdir() if not _is_hidden(entry.name)]
        hint = suggest(missing.parts[0], sorted(names))
    else:
        hint = f"{base} is not a folder."
    return f"no file matches {path}. {hint}"
