"""Which files are train, and which of their neighbours are valid and test."""

from __future__ import annotations

import re
from pathlib import Path

from lodtrain.errors import UserError
from lodtrain.files import Source, find

_TRAIN = re.compile(r"(?<![a-z])train(?:ing)?(?![a-z])", re.I)
_OTHER_NAMES = {"valid": ("valid", "validation", "val", "dev"), "test": ("test", "testing")}


def find_train(path: Path) -> Path:
    """The path, or the one entry of that folder or archive whose name says train."""
    names = [Path(str(source)) for source in find(path)]
    below = [it.relative_to(path).parts for it in names if it.is_relative_to(path) and it != path]
    # An archive often wraps everything in one folder.
    for depth in (1, 2):
        entries = {Path(*parts[:depth]) for parts in below if len(parts) >= depth}
        found = [it for it in entries if _TRAIN.search(it.name)]
        if len(found) == 1 and (len(entries) < 20 or sibling(path / found[0], "test")):
            return path / found[0]
        if len(entries) != 1:
            break
    return path


def sibling(train: Path, split: str) -> Path | None:
    """What exists once `train` becomes the split's name, in the file's name or its folder's."""
    for word in _OTHER_NAMES[split]:
        name, folder = _renamed(train.name, word), _renamed(train.parent.name, word)
        for candidate in (train.parent / name, train.parent.parent / folder / name):
            if candidate != train and _sources(candidate):
                return candidate
    return None


def _renamed(name: str, word: str) -> str:
    return _TRAIN.sub(
        lambda it: word.upper() if it[0].isupper() else word.title() if it[0].istitle() else word, name
    )


def _sources(path: Path) -> list[Source]:
    try:
        return find(path)
    except UserError:
        return []
