"""From nodes to options, by the types that a schema declares."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, final

from lodtrain.config.nodes import Node, dotted, quote
from lodtrain.config.scalars import NO_MATCH, locate, read_scalar
from lodtrain.errors import UserError, raise_together, suggest
from lodtrain.options import REQUIRED, UNBOUNDED, Choice, Form, Options, Range, declarations, forms

T = TypeVar("T", bound=Options)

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


def _is_options(form: Form) -> bool:
    return isinstance(form.hint, type) and issubclass(form.hint, Options)


def _written_as(form: Form) -> Any:
    return dict if _is_options(form) else form.origin


def _describe(form: Form) -> str:
    if form.origin is Literal:
        return ", ".join(map(repr, form.arguments))
    if _is_options(form) and issubclass(form.hint, Choice):
        return f"a mapping such as {{type: {next(iter(form.hint.members), '...')}}}"
    if _is_options(form):
        return f"a mapping such as {{{next(iter(declarations(form.hint)), 'key')}: ...}}"
    bounded = form.origin in (int, float) and form.bounds != UNBOUNDED
    return f"{_KINDS[form.origin]} ({form.bounds})" if bounded else _KINDS[form.origin]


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

    def value(self, node: Node, hint: Any, key: str, bounds: Range = UNBOUNDED, default: Any = None) -> Any:
        if node.error:
            raise node.error
        allowed = forms(hint, bounds)
        if isinstance(node.value, str):
            # Quotes say that 0.1 is a name, where it could be either.
            for form in sorted(allowed, key=lambda form: node.quoted and form.origin in (int, float, bool)):
                if (value := read_scalar(node, form, node.at(key))) is not NO_MATCH:
                    return value
            if name := _short_form(node.value, allowed):
                return self.value(replace(node, value={name: node}), hint, key, bounds, default)
        elif fitting := [form for form in allowed if _written_as(form) is type(node.value)]:
            return self._container(node, fitting, key, default)
        elif node.typed is not None and any(form.origin in (str, Path) for form in allowed):
            return self.value(replace(node, value=node.typed), hint, key, bounds)
        raise UserError(_mismatch(node, allowed), node.at(key))

    def _container(self, node: Node, allowed: list[Form], key: str, default: Any) -> Any:
        if isinstance(node.value, dict):
            entries = node.value
            form = max(allowed, key=lambda form: _keys_known(form, entries))
            if _is_options(form):
                return self._options(node, entries, form.hint, key, default)
            return self._named(entries, form.arguments[1], key, form.bounds)
        if node.value is None:
            return None
        assert isinstance(node.value, list)
        errors: list[UserError] = []
        for form in allowed:
            with _noting(errors):
                return self._list(node.value, form.arguments[0], key, form.bounds)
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
        takes_null = any(form.origin is NoneType for form in forms(hint, bounds))
        for name, node in entries.items():
            if node.value is None and not node.is_removal and not takes_null:
                others = (other for other, child in entries.items() if child.value is not None)
                message = f"{quote(name)} is null, but there is none to remove. {suggest(name, others)}"
                errors.append(UserError(message, node.at(key)))
            elif not node.is_removal:
                with _noting(errors):
                    values[name] = self.value(node, hint, dotted(key, name), bounds)
        raise_together(errors)
        return values

    def _options(self, node: Node, entries: dict[str, Node], schema: Any, key: str, default: Any) -> Options:
        places = {name: child.at(dotted(key, name)) for name, child in entries.items()} | {"": node.at(key)}
        errors: list[UserError] = []
        if issubclass(schema, Choice):
            schema = _choose(node, entries, schema, key, default)
            left = _left_over(entries, schema)
            if left:
                errors.append(_left_over_error(left, entries["type"], key))
            entries = {name: child for name, child in entries.items() if name not in ("type", *left)}
        declared = declarations(schema)
        excused = set(entries)  # an option that was misspelled is not also reported as missing
        for name, child in entries.items():
            if name not in declared and not child.is_removal:
                message = f"unknown option {quote(name)}. {suggest(name, declared)}"
                errors.append(UserError(message, child.at(key)))
                excused.update(difflib.get_close_matches(name, declared, n=1))
        values = {}
        for name, option in declared.items():
            unset = getattr(default, option.attribute) if type(default) is schema else option.default
            with _noting(errors):
                if name in entries:
                    values[option.attribute] = self.value(
                        entries[name], option.hint, dotted(key, name), default=unset
                    )
                elif unset is not REQUIRED:
                    values[option.attribute] = self._default(unset, node, dotted(key, name))
                elif name not in excused:
                    raise UserError(f"missing option {name!r}: {option.help}", node.at(key))
        raise_together(errors)
        options: Options = schema(places=places, **values)
        options.check()
        return options

    def _default(self, default: Any, parent: Node, key: str) -> Any:
        if isinstance(default, Options):
            return self._options(parent, {}, type(default), key, default)
        return locate(default, self._folder) if isinstance(default, Path) else copy(default)


def _short_form(text: str, allowed: list[Form]) -> str | None:
    """The member of a family that a text alone stands for."""
    families = [form.hint for form in allowed if _is_options(form) and issubclass(form.hint, Choice)]
    members = (member for family in families for member in family.members.values())
    return next((member.type_name for member in members if member.is_short_form(text)), None)


def _keys_known(form: Form, entries: dict[str, Node]) -> float:
    """How well a mapping fits a member of a union. Any key fits a dict, but less well than a declared one."""
    if not _is_options(form):
        return len(entries) - 0.5
    if issubclass(form.hint, Choice) and "type" in entries:
        return len(entries)
    return len(entries.keys() & declarations(form.hint).keys())


def _choose(node: Node, entries: dict[str, Node], family: type[Choice], key: str, default: Any) -> Any:
    members = {name: member for name, member in family.members.items() if issubclass(member, family)}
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


def _mismatch(node: Node, allowed: list[Form]) -> str:
    *first, last = dict.fromkeys(map(_describe, allowed))
    message = f"expected {', '.join(first)}{' or ' if first else ''}{last}, got {node}."
    choices = [choice for form in allowed if form.origin is Literal for choice in form.arguments]
    names = [choice for choice in choices if isinstance(choice, str)]
    if isinstance(node.value, str) and difflib.get_close_matches(node.value, names):
        return f"{message} {suggest(node.value, names)}"
    if not isinstance(node.value, str) and any(form.origin is str for form in allowed):
        return f"{message} If it is text, put it in quotes."
    return message
