"""The checks on a block's names that need no data, and report every mistake at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from lodtrain.errors import UserError, suggest
from lodtrain.model.build.layer import LayerOptions


def unknown_name(name: str, known: Collection[str]) -> str:
    return f"there is no layer or field {name!r}. {suggest(name, known)}"


def name_errors(layers: Mapping[str, LayerOptions], outer: Collection[str]) -> Iterator[UserError]:
    known = [*layers, *outer]
    for name, layer in layers.items():
        if not name or "." in name or "@" in name:
            yield layer.error("a layer's name holds no . or @. Rename it")
        for written in layer.input_names:
            if (source := written.partition(".")[0]) not in known:
                yield layer.error(unknown_name(source, [it for it in known if it != name]), "input")
