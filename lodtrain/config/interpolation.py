"""References between the values of a config, followed within the limits. Each value keeps its place."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import final

from lodtrain.config.expression import ENV, NOT_TEXT, ExpressionError, evaluate
from lodtrain.config.nodes import Budget, Keys, Node, check_depth, quote
from lodtrain.errors import UserError, suggest


def interpolate(tree: Node) -> Node:
    """The tree with its references resolved. One that fails becomes a node that holds the error."""
    return _Resolver(tree).resolve(tree, (), ())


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
            raise ExpressionError(f"a cycle: {' needs '.join(map('.'.join, cycle))}.")
        waiting = (*waiting, keys)
        if isinstance(node.value, str) and "${" in node.value:
            try:
                return self._expand(node, node.value, keys, waiting)
            except ExpressionError as mistake:
                return replace(node, error=UserError(f"in {node}: {mistake}", where))
        entries = {name: self.resolve(child, (*keys, name), waiting) for name, child in node.children.items()}
        if not entries:
            return node
        return replace(node, value=entries if isinstance(node.value, dict) else list(entries.values()))

    def _expand(self, node: Node, text: str, keys: Keys, waiting: tuple[Keys, ...]) -> Node:
        targets: list[Node] = []

        def look_up(path: Keys) -> str:
            targets.append(self._find(path, waiting))
            return _as_text(targets[-1])

        result = evaluate(text, keys, look_up)
        if failed := [target for target in targets if target.error]:
            return failed[0]
        if targets and result == _as_text(targets[-1]) and not re.match(ENV, text):
            return replace(targets[-1], replaced=node.replaced)  # the text is one whole reference
        if NOT_TEXT in str(result):
            culprit = next((target for target in targets if not isinstance(target.value, str)), "a mapping")
            raise ExpressionError(f"{culprit} cannot be part of a text.")
        self._budget.spend(result, node.at(".".join(keys)))
        # Inside brackets ${...} needs quotes, so they do not say that the result is text.
        return replace(node, value=result, quoted=False)

    def _find(self, path: Keys, waiting: tuple[Keys, ...]) -> Node:
        node = self._tree
        for depth, name in enumerate(path):
            if isinstance(node.value, str):  # it may be a reference to a mapping
                node = self.resolve(node, path[:depth], waiting)
            if name not in node.children:
                missing = quote(".".join(path[: depth + 1]))
                raise ExpressionError(
                    f"{missing} is not written in the config. {suggest(name, node.children)}"
                )
            node = node.children[name]
        return self.resolve(node, path, waiting)


def _as_text(node: Node) -> str:
    return node.value if isinstance(node.value, str) else NOT_TEXT
