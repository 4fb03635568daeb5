"""Choosing and renaming parameters by patterns, in which * stands for any text."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from lodtrain.errors import UserError, raise_together, suggest


def matching(
    patterns: Sequence[str], names: Collection[str], where: object = "", noun: str = "parameter"
) -> list[str]:
    """The names that fit any of the patterns. A pattern that fits none is a mistake."""
    raise_together(
        UserError(f"{pattern!r} fits no {noun}. {_hint(pattern, names)}", where)
        for pattern in patterns
        if not any(match(pattern, name) for name in names)
    )
    return [name for name in names if any(match(pattern, name) for pattern in patterns)]


def renamed(name: str, renames: Mapping[str, str]) -> str:
    """By the first rename that fits. What each * stood for carries over."""
    for old, new in renames.items():
        if found := match(old, name):
            parts = zip(new.split("*"), [*found.groups(), ""], strict=True)
            return "".join(fixed + carried for fixed, carried in parts)
    return name


def match(pattern: str, name: str) -> re.Match[str] | None:
    return re.fullmatch("(.*)".join(map(re.escape, pattern.split("*"))), name)


def _hint(pattern: str, names: Collection[str]) -> str:
    is_layer = any(name.startswith(f"{pattern}_") for name in names)
    return f"Did you mean '{pattern}_*'?" if is_layer else suggest(pattern, names)
