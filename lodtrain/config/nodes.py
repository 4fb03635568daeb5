"""A config before it has types: the text as written, and where each piece of it was written."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, final

from lodtrain.errors import UserError, Where

MAX_CHARACTERS = 2**18
MAX_VALUES = 20_000
MAX_DEPTH = 32

OVERRIDE = "<override>"

Keys = tuple[str, ...]


def from_override(where: Where) -> bool:
    """Whether a value was typed as an override, so that a path in it is relative to the current folder."""
    return where.source == OVERRIDE


@final
@dataclass(frozen=True)
class Node:
    """Text, null, a list or a mapping."""

    value: str | list[Node] | dict[str, Node] | None
    where: Where
    folder: Path | None = None  # what a path in it is relative to; a stored config has none
    quoted: bool = False
    typed: str | None = None  # an override that reads as a list or mapping, in case its option wants text
    replaced: Node | None = None  # the value that this one overrides
    error: UserError | None = None  # held back, to be reported with all the others

    @property
    def is_removal(self) -> bool:
        return self.value is None and self.replaced is not None

    @property
    def children(self) -> dict[str, Node]:
        """A mapping's values by key, or a list's by index."""
        if isinstance(self.value, list):
            return {str(index): child for index, child in enumerate(self.value)}
        return self.value if isinstance(self.value, dict) else {}

    def at(self, key: str) -> Where:
        return self.where._replace(key=key)

    def __str__(self) -> str:
        if isinstance(self.value, str):
            return quote(self.value)
        return "null" if self.value is None else "a list" if isinstance(self.value, list) else "a mapping"


def quote(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def dotted(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def escape(value: Any) -> Any:
    """Plain data in which every text stands for itself, where `${` would start a reference."""
    if isinstance(value, dict):
        return {name: escape(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [escape(entry) for entry in value]
    # A backslash escapes ${, so the backslashes that already stand before one are doubled.
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def merge(base: Node, over: Node) -> Node:
    """Mappings merge key by key, with new keys last. Anything else is replaced.

    OmegaConf.merge would refuse a mapping over a list, skip the text `???`, and follow references early.
    """
    if not (isinstance(base.value, dict) and isinstance(over.value, dict)):
        return replace(over, replaced=base)
    entries = dict(base.value)
    for name, node in over.value.items():
        if name in entries and entries[name].is_removal and node.value is not None:
            del entries[name]
        entries[name] = merge(entries[name], node) if name in entries else node
    return replace(base, value=entries, typed=None)


def check_depth(depth: int, where: Where) -> None:
    if depth > MAX_DEPTH:
        raise UserError(f"nested deeper than the limit of {MAX_DEPTH} levels.", where)


@final
class Budget:
    """Counts values as they are expanded, since a few aliases or references can stand for billions."""

    def __init__(self) -> None:
        self.values = self.characters = 0

    def spend(self, text: object, where: Where) -> None:
        self.values += 1
        self.characters += len(text) if isinstance(text, str) else 0
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            raise UserError(f"the config expands past the limit of {limit}.", where)
