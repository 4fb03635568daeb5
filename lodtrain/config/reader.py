"""From YAML files and overrides to nodes. No text is given a type here."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import final

import yaml

from lodtrain.config.nodes import (
    MAX_CHARACTERS,
    MAX_DEPTH,
    OVERRIDE,
    Budget,
    Node,
    check_depth,
    merge,
    quote,
)
from lodtrain.errors import UserError, Where
from lodtrain.files import Source, read_lines
from lodtrain.files.places import expand_home

_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in "null bool int float str timestamp value merge seq map".split()}  # noqa: SIM905


@final
class Reader:
    """Reads the parts of one config. Mistakes that do not stop the reading gather in `errors`."""

    def __init__(self) -> None:
        self.errors: list[UserError] = []
        self._budget = Budget()

    def read_file(self, path: Path, extended_by: tuple[Path, ...] = ()) -> Node:
        """A file, merged over the one that it extends."""
        where = Where(str(path))
        document = _compose(_read_text(path), where)
        if document is None:
            raise UserError("the config is empty.", where)
        tree = self._node(document, where._replace(line=document.start_mark.line + 1), path.parent)
        if not isinstance(tree.value, dict):
            raise UserError(f"expected a config of 'key: value' lines, got {tree}.", tree.where)
        return self.extend(tree, (*extended_by, path))

    def extend(self, tree: Node, chain: tuple[Path, ...] = ()) -> Node:
        """A config, merged over the file that it extends. `chain` lists the files that led to it."""
        assert isinstance(tree.value, dict)
        extends = tree.value.pop("extends", None)
        if extends is None or extends.value is None:
            return tree
        return replace(merge(self.read_file(_base_file(extends, chain), chain), tree), where=tree.where)

    def override(self, tree: Node, override: str) -> Node:
        """A config with one `KEY=VALUE` merged over it."""
        where = Where(OVERRIDE)
        key, equals, text = override.partition("=")
        names = key.strip().split(".")
        if not equals or not all(names):
            message = f"expected KEY=VALUE, as in train.epochs=3, got {quote(override)}."
            self.errors.append(UserError(message, where))
            return tree
        check_depth(len(names), where)
        self._budget.spend(override, where)
        if whole := _indexed_list(tree, key.strip()):
            message = f"an override cannot set one item of a list. Give the whole list: '{whole}=[..., ...]'."
            self.errors.append(UserError(message, where._replace(key=key)))
            return tree
        node = self._override_value(text, where, len(names))
        for name in reversed(names):
            node = Node({name: node}, where, Path())
        return merge(tree, node)

    def _override_value(self, text: str, where: Where, depth: int) -> Node:
        """The text as typed, unless it is `null` or is, to its very end, one bracketed or quoted value."""
        if text.startswith(("[", "{", "'", '"')):
            document = None
            with suppress(UserError):
                document = _compose(text, where)
            is_block = isinstance(document, yaml.CollectionNode) and not document.flow_style
            if document and not is_block and document.end_mark.index == len(text.rstrip()):
                return replace(self._node(document, where, Path(), depth), typed=text)
        return Node(None if text == "null" else text, where, Path())

    def _node(self, node: yaml.Node, where: Where, folder: Path, depth: int = 0) -> Node:
        check_depth(depth, where)
        self._budget.spend(node.value, where)
        if node.tag not in _PLAIN_TAGS:
            message = f"the YAML tag {quote(node.tag)} is not supported. Quote text that starts with '!'."
            return Node("", where, error=UserError(message, where))
        if isinstance(node, yaml.ScalarNode):
            return Node(None if node.tag == f"{_TAG}null" else node.value, where, folder, bool(node.style))
        if isinstance(node, yaml.MappingNode):
            return Node(self._entries(node, where, folder, depth + 1), where, folder)
        items = [self._node(item, _line_of(item, where), folder, depth + 1) for item in node.value]
        return Node(items, where)

    def _entries(self, mapping: yaml.MappingNode, where: Where, folder: Path, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        written: dict[str, Where] = {}
        for key, value in mapping.value:
            place = _line_of(key, where)
            if not isinstance(key, yaml.ScalarNode):
                raise UserError("a key must be text. Quote a value that starts with '{' or '['.", place)
            self._budget.spend(key.value, place)
            node = self._node(value, place, folder, depth)
            if key.tag == f"{_TAG}merge":
                for shared in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(shared.value, dict):
                        raise UserError(f"'<<' takes a mapping, got {shared}.", place)
                    entries |= {name: child for name, child in shared.value.items() if name not in entries}
            elif key.value in written:
                message = f"duplicate key {quote(key.value)}, first at {written[key.value]}. Keep one."
                self.errors.append(UserError(message, place))
            else:
                entries[key.value], written[key.value] = node, place
        return entries


def _indexed_list(tree: Node, key: str) -> str | None:
    """The key of the list that `a.b[1]` or `a.b.1` reaches into. In a mapping, either may be a name."""
    node = tree
    path: list[str] = []
    for name in key.split("."):
        if re.fullmatch(r"-?\d+", name) and isinstance(node.value, list):
            return ".".join(path)
        if name not in node.children and (indexed := re.fullmatch(r"(.+?)(\[-?\d+\])+", name)):
            return ".".join([*path, indexed[1]])
        node = node.children.get(name, Node(None, node.where))
        path.append(name)
    return None


def _line_of(node: yaml.Node, where: Where) -> Where:
    return where if where.line is None else where._replace(line=node.start_mark.line + 1)


def _read_text(path: Path) -> str:
    lines, size = [], 0
    for line in read_lines(Source(path), any_script=True):  # a comment may be in any encoding
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise UserError(f"over the limit of {MAX_CHARACTERS:,} characters. Is this a config?", path)
        lines.append(f"{line}\n")
    return "".join(lines)


def _compose(text: str, where: Where) -> yaml.Node | None:
    try:
        # The C loader is faster, but overflows its stack on deep nesting.
        document: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise UserError(f"nested deeper than the limit of {MAX_DEPTH} levels.", where) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UserError(f"YAML cannot hold {text[error.position]!r}.", where._replace(line=line)) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, where) from None
    except (ValueError, OverflowError) as error:  # an escape such as "\UFFFFFFFF"
        raise UserError(f"not valid YAML: {error}.", where) from None
    return document


def _syntax_error(error: yaml.MarkedYAMLError, text: str, where: Where) -> UserError:
    assert error.problem_mark is not None
    where = where._replace(line=error.problem_mark.line + 1)
    if text[error.problem_mark.index :].startswith("\t"):
        return UserError("a tab, where YAML allows only spaces. Replace it.", where)
    context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
    if "\xa0" in text:
        line = text.count("\n", 0, text.index("\xa0")) + 1
        hint = f"Line {line} holds a no-break space, which YAML does not take for a space."
    elif "${" in text.split("\n")[min(error.problem_mark.line, text.count("\n"))]:
        hint = "Inside [...] or {...}, put quotes around '${...}'."
    elif "double-quoted" in (error.context or ""):
        hint = "Close the quote, or use single quotes, in which a backslash is itself."
    else:
        hint = "Check the indentation, brackets and quotes."
    return UserError(f"not valid YAML: {error.problem}{context}. {hint}", where)


def _base_file(extends: Node, chain: tuple[Path, ...]) -> Path:
    where = extends.at("extends")
    if extends.error:
        raise extends.error
    if not isinstance(extends.value, str):
        raise UserError(f"expected the path of one file, got {extends}.", where)
    base = (extends.folder or Path()) / expand_home(extends.value)
    if not os.path.isfile(base):  # noqa: PTH113 (Path's raises on a long name)
        raise UserError(f"there is no file {base}. The path is relative to the file that says it.", where)
    if base.resolve() in [path.resolve() for path in chain]:
        raise UserError(f"a cycle: {' extends '.join(map(str, (*chain, base)))}.", where)
    check_depth(len(chain), where)
    return base
