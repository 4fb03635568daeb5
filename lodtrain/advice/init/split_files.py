"""Which files are train, and which of their neighbours are valid and test."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from lodtrain.errors import UserError
from lodtrain.files import Source, find

_TRAIN = re.compile(r"(?<![a-z])train(?:ing)?(?![a-z])", re.I)
_OTHER_NAMES = {"valid": ("valid", "validation", "val", "dev"), "test": ("test", "testing")}


def find_train(path: Path) -> Path:
    """The path, or the entries of that folder or archive whose names say train."""
    names = [Path(str(source)) for source in find(path)]
    below = [name.relative_to(path).parts for name in names if name.is_relative_to(path) and name != path]
    # An archive often wraps everything in one folder.
    for depth in (1, 2):
        entries = {Path(*parts[:depth]) for parts in below if len(parts) >= depth}
        found = [entry for entry in entries if _TRAIN.search(entry.name)]
        if len(found) == 1 and (len(entries) < 20 or sibling(path / found[0], "test")):
            return path / found[0]
        if 1 < len(found) < len(entries) and (glob := _one_glob([path / entry for entry in found])):
            return glob
        if len(entries) != 1:
            break
    return path


def _one_glob(paths: list[Path]) -> Path | None:
    """A glob for just these files, such as train.pos and train.neg."""
    glob = paths[0].with_name("*".join(common_ends([path.name for path in paths])))
    return glob if {Path(str(source)) for source in _sources(glob)} == set(paths) else None


def common_ends(names: Sequence[str]) -> tuple[str, str]:
    """The whole words that all names start with, and those that all end with."""
    pieces = [re.split(r"([/._-])", name) for name in names]

    def shared(step: int) -> str:
        columns = zip(*(parts[::step] for parts in pieces), strict=False)
        alike = takewhile(lambda column: len(set(column)) == 1, columns)
        return "".join([column[0] for column in alike][::step])

    return shared(1), shared(-1)


def sibling(train: Path, split: str) -> Path | None:
    """What exists once `train` becomes the split's name, in the file's name or its folder's."""
    for word in _OTHER_NAMES[split]:
        name, folder = _renamed(train.name, word), _renamed(train.parent.name, word)
        for candidate in (train.parent / name, train.parent.parent / folder / name):
            if candidate != train and _sources(candidate):
                return candidate
    return None


def _renamed(name: str, word: str) -> str:
    def in_same_case(match: re.Match[str]) -> str:
        return word.upper() if match[0].isupper() else word.title() if match[0].istitle() else word

    return _TRAIN.sub(in_same_case, name)


def _sources(path: Path) -> list[Source]:
    try:
        return find(path)
    except UserError:
        return []
