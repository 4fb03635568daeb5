"""The checks on a block's names that need no data, and report every mistake at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from lodtrain.errors import UserError, suggest


class Wired(Protocol):
    """A layer, as far as its names go."""

    @property
    def input_names(self) -> list[str]: ...

    def error(self, message: str, key: str = "") -> UserError: ...


def unknown_name(name: str, known: Collection[str]) -> str:
    return f"there is no layer or field {name!r}. {suggest(name, known)}"


def name_errors(layers: Mapping[str, Wired], outer: Collection[str]) -> Iterator[UserError]:
    known = [*layers, *outer]
    for name, layer in layers.items():
        if not name or "." in name or "@" in name:
            yield layer.error("a layer's name holds no . or @. Rename it")
        for written in layer.input_names:
            if (source := written.partition(".")[0]) not in known:
                yield layer.error(unknown_name(source, [other for other in known if other != name]), "input")
