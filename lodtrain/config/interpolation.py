"""`${...}` in values. OmegaConf parses it; looking up is done here, so that values keep text and place."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, final

from lodtrain.config.nodes import Budget, Node, check_depth, quote
from lodtrain.errors import UserError, Where, suggest

MAX_EXPRESSION = 4096  # characters in a value that holds ${...}

Keys = tuple[str, ...]


def interpolate(tree: Node) -> Node:
    """The tree with its references resolved. One that fails becomes a node that holds the error."""
    return _Resolver(tree).resolve(tree, (), ())


class _MistakeError(Exception):
    """Wrong in one value only, so the rest of the config is still checked."""


@final
class _Reference(str):
    """Stands for a node: all of it where it is the whole value, and its text inside other text."""

    node: Node

    def __new__(cls, node: Node) -> _Reference:
        reference = super().__new__(cls, node.value if isinstance(node.value, str) else "")
        reference.node = node
        return reference

    def __str__(self) -> str:
        if not isinstance(self.node.value, str):
            raise _MistakeError(f"{self.node} cannot be part of a text.")
        return self.node.value


@final
class _Resolver:
    def __init__(self, tree: Node) -> None:
        self._tree = tree
        self._budget = Budget()

    def resolve(self, node: Node, keys: Keys, waiting: tuple[Keys, ...]) -> Node:
        """`waiting` lists the values, outermost first, that cannot be resolved until this one is."""
        where = node.at(".".join(keys))
        check_depth(len(waiting), where)
        self._budget.spend(node.value, where)
        if keys in waiting:
            cycle = (*waiting[waiting.index(keys) :], keys)
            raise _MistakeError(f"a cycle: {' needs '.join(map('.'.join, cycle))}.")
        if isinstance(node.value, str) and "${" in node.value:
            try:
                return self._expand(node, node.value, keys, (*waiting, keys))
            except _MistakeError as mistake:
                return replace(node, error=UserError(f"in {node}: {mistake}", where))
        children = {
            name: self.resolve(child, (*keys, name), (*waiting, keys))
            for name, child in _children(node).items()
        }
        if not children:
            return node
        return replace(node, value=children if isinstance(node.value, dict) else list(children.values()))

    def _expand(self, node: Node, text: str, keys: Keys, waiting: tuple[Keys, ...]) -> Node:
        # Imported here, since it takes longer than all the rest of loading a config.
        from omegaconf.errors import OmegaConfBaseException
        from omegaconf.grammar_parser import parse
        from omegaconf.grammar_visitor import GrammarVisitor

        failed: list[Node] = []

        def look_up(key: Any, memo: object) -> Any:
            target = self._find(key, keys, waiting)
            if target.error:
                failed.append(target)
            return _Reference(target)

        def call(name: str, args: tuple[Any, ...], args_str: tuple[str, ...]) -> str:
            return self._environment(name, args, args_str, node.where)

        if len(text) > MAX_EXPRESSION:
            raise _MistakeError(f"longer than the limit of {MAX_EXPRESSION:,} characters.")
        try:
            result = GrammarVisitor(look_up, call, None).visit(parse(text))
        except (OmegaConfBaseException, RecursionError):
            raise _MistakeError(r"not a valid ${...}. To mean these characters, write \${.") from None
        if failed:
            return failed[0]
        if isinstance(result, _Reference):
            return replace(result.node, replaced=node.replaced)
        # Inside brackets ${...} needs quotes, so they do not say that the result is text.
        return replace(node, value=result, quoted=False)

    def _find(self, key: Any, keys: Keys, waiting: tuple[Keys, ...]) -> Node:
        if key.relative_dots > len(keys):
            raise _MistakeError("the dots lead above the top of the config.")
        start = keys[: -key.relative_dots] if key.relative_dots else ()
        path: Keys = (*start, *key.parts)
        node = self._tree
        for depth, name in enumerate(path):
            if isinstance(node.value, str):  # it may be a reference to a mapping
                node = self.resolve(node, path[:depth], waiting)
            children = _children(node)
            if name not in children:
                missing = ".".join(path[: depth + 1])
                raise _MistakeError(
                    f"{quote(missing)} is not written in the config. {suggest(name, children)}"
                )
            node = children[name]
        return self.resolve(node, path, waiting)

    def _environment(self, name: str, values: tuple[Any, ...], texts: tuple[str, ...], where: Where) -> str:
        if name != "oc.env" or len(values) not in (1, 2):
            raise _MistakeError("expected ${some.key}, ${oc.env:NAME} or ${oc.env:NAME,default}.")
        # OmegaConf reads a default such as 1.10 as a number, which would change its text.
        variable, *default = (
            str(it) if isinstance(it, str) else text for it, text in zip(values, texts, strict=True)
        )
        if variable not in os.environ and not default:
            raise _MistakeError(f"the environment variable {variable} is not set.")
        if variable not in os.environ and values[1] is None:
            return _Reference(Node(None, where))
        value = os.environ.get(variable, *default) or ""
        self._budget.spend(value, where)
        return value


def _children(node: Node) -> dict[str, Node]:
    if isinstance(node.value, list):
        return {str(index): child for index, child in enumerate(node.value)}
    return node.value if isinstance(node.value, dict) else {}
