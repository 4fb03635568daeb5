"""Options as plain data, for checkpoints and run folders."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from lodtrain.config.conversion import convert
from lodtrain.config.nodes import Node, check_depth, dotted, escape
from lodtrain.errors import Where
from lodtrain.options import Choice, Options, declarations

T = TypeVar("T", bound=Options)


def dump(options: Options) -> dict[str, Any]:
    """Data for JSON, with every default written out. Its key order matters, so do not sort it."""
    plain = {"type": options.type_name} if isinstance(options, Choice) and not options.keyed else {}
    declared = declarations(type(options))
    return plain | {key: _plain(getattr(options, option.attribute)) for key, option in declared.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, Options):
        return dump(value)
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return str(value) if isinstance(value, Path) else value


def parse(plain: Mapping[str, Any], schema: type[T], source: str) -> T:
    """The inverse of `dump`. A stored config is data: no `${...}`, file or environment variable is read."""
    return convert(_node(plain, Where(source), 0), schema, None)


def _node(value: object, where: Where, depth: int) -> Node:
    check_depth(depth, where)
    if isinstance(value, Mapping):
        return Node({str(name): _node(entry, where, depth + 1) for name, entry in value.items()}, where)
    if isinstance(value, list | tuple):
        return Node([_node(entry, where, depth + 1) for entry in value], where)
    return Node(None if value is None else str(value), where, quoted=isinstance(value, str))


def to_yaml(options: Options) -> str:
    """Text that `load` reads back as the same options."""
    from lodtrain.config.writer import block_yaml  # late, so that loading a checkpoint imports no YAML

    return block_yaml(escape(dump(options)))


def differences(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """(dotted key, value in a, value in b) wherever two dumps differ. A missing value is None.

    The same layers or fields in another order give the two lists of names.
    """
    found: list[tuple[str, Any, Any]] = []
    for name in {**a, **b}:
        old, new = a.get(name), b.get(name)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            are_named = all(isinstance(entry, Mapping) for entry in old.values())
            if are_named and old.keys() == new.keys() and list(old) != list(new):
                found.append((name, list(old), list(new)))
            found += [(dotted(name, key), was, now) for key, was, now in differences(old, new)]
        elif old != new:
            found.append((name, old, new))
    return found
