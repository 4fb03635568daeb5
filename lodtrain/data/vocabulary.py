"""The numbering of tokens and classes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, final

from lodtrain.data.numbers import AMBIGUOUS

UNKNOWN, BOUNDARY = "<unk>", "</s>"
UNKNOWN_ID, BOUNDARY_ID = 0, 1

_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]{1,3})?")
_TRUTH = {"false": Decimal(0), "true": Decimal(1)}


@final
class Vocabulary:
    """`entries[id]` is a token or class, and `ids[text]` its id."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self.entries = list(entries)

    @classmethod
    def of_tokens(cls, counts: Mapping[str, int], min_count: int, max_size: int | None) -> Vocabulary:
        """`<unk>`, `</s>`, then the commonest first."""
        kept = [
            token
            for token, count in counts.items()
            if count >= min_count and token not in (UNKNOWN, BOUNDARY)
        ]
        kept.sort()
        kept.sort(key=counts.__getitem__, reverse=True)
        return cls([UNKNOWN, BOUNDARY, *kept[:max_size]])

    @classmethod
    def of_classes(cls, names: Iterable[str]) -> Vocabulary:
        """In alphabetical order, with whole numbers first and by value."""
        return cls(sorted(names, key=lambda name: (0, len(name), name) if name.isdecimal() else (1, 0, name)))

    def stored(self) -> dict[str, Any]:
        return {"vocabulary": self.entries}

    @cached_property
    def ids(self) -> dict[str, int]:
        return {entry: index for index, entry in enumerate(self.entries)}

    @cached_property
    def by_value(self) -> dict[Decimal, list[str]]:
        """The entries that spell a number or a truth value."""
        found: dict[Decimal, list[str]] = {}
        for entry in self.entries:
            if (value := _value(entry)) is not None:
                found.setdefault(value, []).append(entry)
        return found

    def alike(self) -> list[list[str]]:
        """The entries that may be one class: equal in value, or but for case, width or a full stop."""
        found: dict[Decimal | str, list[str]] = {}
        for entry in self.entries:
            plain = unicodedata.normalize("NFKC", entry).casefold().rstrip(".") or entry
            value = _value(entry)
            found.setdefault(plain if value is None else value, []).append(entry)
        return [entries for entries in found.values() if len(entries) > 1]

    def equal(self, name: str) -> str | None:
        """The one entry with the value of `name`, as 1.0 for 1 or True for true."""
        value = _value(name)
        entries = [] if value is None else self.by_value.get(value, [])
        return entries[0] if len(entries) == 1 else None

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __getitem__(self, index: int) -> str:
        return self.entries[index]


def _value(name: str) -> Decimal | None:
    text = name.lower()
    if _NUMBER.fullmatch(text) and not ("," in text and AMBIGUOUS.fullmatch(text)):
        return Decimal(text.replace(",", "."))
    return _TRUTH.get(text)
