"""A file for each class, such as reviews.pos and reviews.neg, with an example a line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.flags import Flags
from lodtrain.advice.init.split_files import common_ends
from lodtrain.data.readers import Description, File, by_extension
from lodtrain.files import Source

_COLUMN = "file"
# A name like these tells a file's role or its place among shards.
_NO_CLASS = re.compile(
    r"\D*\d{2,}\D*|\D+\d|x?a[a-z]|train(ing)?|val(id(ation)?)?|dev|test(ing)?|readme|license|"
    r"src|tgt|trg|source|target|in|out|input|output|text|labels?|tags?|words|questions?|answers?",
    re.I,
)
_MOST_CLASSES = 100
_FEWEST_LINES = 5


class ClassFiles(NamedTuple):
    """`pattern` finds the class in a file's path. It is empty if the files are not read as classes."""

    pattern: str = ""
    remark: str = ""

    def added_to(self, description: Description) -> Description:
        # Rows that have a target of their own are just spread over several files.
        if any(Profile(column, [""]).is_named_target or column == _COLUMN for column in description.columns):
            return description
        return Description(
            [*description.columns, _COLUMN],
            {**description.options, "path_pattern": self.pattern},
            {**description.types, _COLUMN: "label"},
        )


def find_class_files(sources: Sequence[Source], flags: Flags) -> ClassFiles:
    """Files are classes if one word of their names differs, and they are neither prose nor side by side."""
    pattern, classes = _differing_word([source.name for source in sources])
    if not pattern or flags.task not in (None, "classify") or flags.target not in (None, _COLUMN):
        return ClassFiles()
    named = by_extension(sources[0].name)
    is_asked = bool(flags.task or flags.target)
    if flags.asks_for_steps or sum(bool(_NO_CLASS.fullmatch(name)) for name in classes) > 1:
        return ClassFiles()
    if named and "pattern" not in named.options:
        return ClassFiles(pattern if named.is_table else "")
    files = [File(source).sample() for source in sources]
    if min(map(len, files)) < _FEWEST_LINES or _has_labels(files):
        return ClassFiles()
    is_prose = any("" in "\n".join(lines).strip().split("\n") for lines in files)
    if (is_prose or _are_parallel(files)) and not is_asked:
        return ClassFiles(remark="If each file holds the examples of one class, give --task classify.")
    others = "--task transcribe, if their lines are pairs" if _are_as_long(files) else "--task language"
    return ClassFiles(pattern, f"Each file is read as a class. Also plausible: {others}.")


def _differing_word(paths: Sequence[str]) -> tuple[str, list[str]]:
    """A pattern for the part in which the paths differ, and that part of each."""
    if not 1 < len(paths) <= _MOST_CLASSES:
        return "", []
    before, after = common_ends(paths)
    classes = [path[len(before) : len(path) - len(after)] for path in paths]
    if not all(re.fullmatch(r"[^/.]+", name) for name in classes):
        return "", []
    # Words are left open, so that the files of valid and test match too.
    start, end = (
        re.sub(r"[^\W_]+", r"[^/._-]+", re.escape(part)) for part in (before.rpartition("/")[2], after)
    )
    return f"{start}(?P<{_COLUMN}>[^/.]+){end}$", classes


def _are_as_long(files: Sequence[Sequence[str]]) -> bool:
    return len(set(map(len, files))) == 1


def _has_labels(files: Sequence[Sequence[str]]) -> bool:
    """Whether one file holds a class or a number for each line of the others."""
    kinds = {Profile(0, list(lines)).kind for lines in files}
    return _are_as_long(files) and len(kinds) > 1


def _are_parallel(files: Sequence[Sequence[str]]) -> bool:
    """Whether long lines stand beside long lines, as in a translation."""
    if not _are_as_long(files):
        return False
    lengths = np.array([list(map(len, lines)) for lines in files[:2]])
    return not lengths.std(axis=1).all() or bool(np.corrcoef(lengths)[0, 1] > 0.5)
