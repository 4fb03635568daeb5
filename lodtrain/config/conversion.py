"""From nodes to options, by the types that a schema declares."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, final, get_args, get_origin

from lodtrain.config.nodes import Node, dotted, quote
from lodtrain.config.scalars import NO_MATCH, locate, read_scalar
from lodtrain.errors import UserError, raise_together, suggest
from lodtrain.options import REQUIRED, Choice, Options, Range, declarations

T = TypeVar("T", bound=Options)

_UNBOUNDED = Range()
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Path: "a path",
    NoneType: "null",
    list: "a list",
    dict: "a mapping",
}


def convert(tree: Node, schema: type[T], folder: Path | None) -> T:
    """The options, or one error that lists every mistake. Default paths are relative to `folder`."""
    options: T = _Converter(folder).value(tree, schema, "")
    return options


class _Form(NamedTuple):
    """One member of a union."""

    hint: Any
    bounds: Range

    @property
    def is_options(self) -> bool:
        return isinstance(self.hint, type) and issubclass(self.hint, Options)

    @property
    def kind(self) -> Any:
        return dict if self.is_options else get_origin(self.hint) or self.hint

    @property
    def names(self) -> list[str]:
        return [it for it in get_args(self.hint) if isinstance(it, str)] if self.kind is Literal else []

    def __str__(self) -> str:
        if self.kind is Literal:
            return ", ".join(map(repr, get_args(self.hint)))
        if self.is_options and issubclass(self.hint, Choice):
            return f"a mapping such as {{type: {next(iter(self.hint.members), '...')}}}"
        if self.is_options:
            return f"a mapping such as {{{next(iter(declarations(self.hint)), 'key')}: ...}}"
        bounded = self.kind in (int, float) and self.bounds != _UNBOUNDED
        return f"{_KINDS[self.kind]} ({self.bounds})" if bounded else _KINDS[self.kind]


def _forms(hint: Any, bounds: Range) -> list[_Form]:
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return _forms(inner, next((it for it in reversed(notes) if isinstance(it, Range)), bounds))
    if get_origin(hint) in (Union, UnionType):
        return [form for member in get_args(hint) for form in _forms(member, bounds)]
    return [_Form(hint, bounds)]


@contextmanager
def _noting(errors: list[UserError]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        errors.append(error)


@final
class _Converter:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def value(self, node: Node, hint: Any, key: str, bounds: Range = _UNBOUNDED, default: Any = None) -> Any:
        if node.error:
            raise node.error
        forms = _forms(hint, bounds)
        if isinstance(node.value, str):
            # Quotes say that 0.1 is a name, where it could be either.
            for form in sorted(forms, key=lambda it: node.quoted and it.kind in (int, float, bool)):
                if (value := read_scalar(node, form.hint, form.bounds, node.at(key))) is not NO_MATCH:
                    return value
        elif fitting := [form for form in forms if form.kind is type(node.value)]:
            return self._container(node, fitting, key, default)
        elif node.typed is not None and any(form.kind in (str, Path) for form in forms):
            return self.value(replace(node, value=node.typed), hint, key, bounds)
        raise UserError(_mismatch(node, forms), node.at(key))

    def _container(self, node: Node, forms: list[_Form], key: str, default: Any) -> Any:
        if isinstance(node.value, dict):
            entries = node.value
            form = max(forms, key=lambda it: _keys_known(it, entries))
            if form.is_options:
                return self._options(node, entries, form.hint, key, default)
            return self._named(entries, get_args(form.hint)[1], key, form.bounds)
        if node.value is None:
            return None
        assert isinstance(node.value, list)
        errors: list[UserError] = []
        for form in forms:
            with _noting(errors):
                return self._list(node.value, get_args(form.hint)[0], key, form.bounds)
        raise errors[0]

    def _list(self, nodes: list[Node], hint: Any, key: str, bounds: Range) -> list[Any]:
        values = []
        errors: list[UserError] = []
        for node in nodes:
            with _noting(errors):
                values.append(self.value(node, hint, key, bounds))
        raise_together(errors)
        return values

    def _named(self, entries: dict[str, Node], hint: Any, key: str, bounds: Range) -> dict[str, Any]:
        values = {}
        errors: list[UserError] = []
        takes_null = any(form.kind is NoneType for form in _forms(hint, bounds))
        for name, node in entries.items():
            if node.value is None and not node.is_removal and not takes_null:
                others = (other for other, it in entries.items() if it.value is not None)
                message = f"{quote(name)} is null, but there is none to remove. {suggest(name, others)}"
                errors.append(UserError(message, node.at(key)))
            elif not node.is_removal:
                with _noting(errors):
                    values[name] = self.value(node, hint, dotted(key, name), bounds)
        raise_together(errors)
        return values

    def _options(self, node: Node, entries: dict[str, Node], schema: Any, key: str, default: Any) -> Options:
        places = {name: it.at(dotted(key, name)) for name, it in entries.items()} | {"": node.at(key)}
        errors: list[UserError] = []
        if issubclass(schema, Choice):
            schema = _choose(node, entries, schema, key, default)
            left = _left_over(entries, schema)
            if left:
                errors.append(_left_over_error(left, entries["type"], key))
            entries = {name: it for name, it in entries.items() if name not in ("type", *left)}
        declared = declarations(schema)
        excused = set(entries)  # from being reported as missing; a misspelled key is reported only as such
        for name, child in entries.items():
            if name not in declared and not child.is_removal:
                message = f"unknown option {quote(name)}. {suggest(name, declared)}"
                errors.append(UserError(message, child.at(key)))
                excused.update(difflib.get_close_matches(name, declared, n=1))
        values = {}
        for name, it in declared.items():
            unset = getattr(default, it.attribute) if type(default) is schema else it.default
            with _noting(errors):
                if name in entries:
                    values[it.attribute] = self.value(
                        entries[name], it.hint, dotted(key, name), default=unset
                    )
                elif unset is not REQUIRED:
                    values[it.attribute] = self._default(unset, node, dotted(key, name))
                elif name not in excused:
                    raise UserError(f"missing option {name!r}: {it.help}", node.at(key))
        raise_together(errors)
        options: Options = schema(places=places, **values)
        options.check()
        return options

    def _default(self, default: Any, parent: Node, key: str) -> Any:
        if isinstance(default, Options):
            return self._options(parent, {}, type(default), key, default)
        return locate(default, self._folder) if isinstance(default, Path) else copy(default)


def _keys_known(form: _Form, entries: dict[str, Node]) -> float:
    """How well a mapping fits a member of a union. Any key fits a dict, but less well than a declared one."""
    if not form.is_options:
        return len(entries) - 0.5
    if issubclass(form.hint, Choice) and "type" in entries:
        return len(entries)
    return len(entries.keys() & declarations(form.hint).keys())


def _choose(node: Node, entries: dict[str, Node], family: type[Choice], key: str, default: Any) -> Any:
    members = {name: it for name, it in family.members.items() if issubclass(it, family)}
    names = [name for name, member in members.items() if not member.keyed]
    written = entries.get("type")
    if written is not None and not written.is_removal:
        if written.error:
            raise written.error
        if isinstance(written.value, str) and written.value in members:
            return members[written.value]
        nearest = suggest(written.value if isinstance(written.value, str) else "", names)
        raise UserError(f"unknown type {written}. {nearest}", written.at(key))
    for name, member in members.items():
        if member.keyed and name in entries and not entries[name].is_removal:
            return member
    if isinstance(default, family):
        return type(default)
    if family in members.values():
        return family
    raise UserError(f"missing option 'type'. {suggest('', names)}", node.at(key))


def _left_over(entries: dict[str, Node], member: type[Choice]) -> list[str]:
    """The options that were written for a type that has since been overridden, and that this type lacks."""
    former: set[str] = set()
    written = entries.get("type")
    while written is not None and (written := written.replaced) is not None:
        if isinstance(written.value, str) and written.value in member.members:
            former.update(declarations(member.members[written.value]))
    former -= declarations(member).keys()
    return [name for name, node in entries.items() if name in former and not node.is_removal]


def _left_over_error(names: list[str], written: Node, key: str) -> UserError:
    removals = " ".join(f"{dotted(key, name)}=null" for name in names)
    message = (
        f"options left over from type {written.replaced}: {', '.join(names)}. Remove them with {removals}"
    )
    return UserError(message, written.at(key))


def _mismatch(node: Node, forms: list[_Form]) -> str:
    *first, last = dict.fromkeys(map(str, forms))
    message = f"expected {', '.join(first)}{' or ' if first else ''}{last}, got {node}."
    names = [name for form in forms for name in form.names]
    if isinstance(node.value, str) and difflib.get_close_matches(node.value, names):
        return f"{message} {suggest(node.value, names)}"
    if not isinstance(node.value, str) and any(form.kind is str for form in forms):
        return f"{message} If it is text, put it in quotes."
    return message
