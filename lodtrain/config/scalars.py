"""From one piece of written text to a number, a truth value, a name or a path."""

from __future__ import annotations

import os
import re
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from lodtrain.config.nodes import Node
from lodtrain.errors import UserError, Where
from lodtrain.files.places import expand_home
from lodtrain.options import Form, Range

NO_MATCH: Any = object()

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{{1,4}})?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?\.?(?:nan|inf|infinity)", re.IGNORECASE)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def needs_quotes(text: str) -> bool:
    """Whether an option that takes more than text could read this as something else."""
    return bool(_NUMBER.fullmatch(text) or _NOT_FINITE.fullmatch(text) or text.lower() in _TRUTH)


def read_scalar(node: Node, form: Form, where: Where) -> Any:
    """The value, or NO_MATCH if the text is of another kind. A number out of bounds is an error."""
    text = node.value
    assert isinstance(text, str)
    if form.origin is str:
        return text
    if form.origin is bool:
        return _TRUTH.get(text.lower(), NO_MATCH)
    if form.origin in (int, float):
        return _read_number(node, text, form.origin, form.bounds, where)
    if form.origin is Path:
        return locate(text, node.folder) if text and "\0" not in text else NO_MATCH
    if form.origin is Literal:
        for choice in form.arguments:
            if read_scalar(node, form._replace(hint=type(choice)), where) == choice:
                return choice
    return NO_MATCH


def locate(path: str | Path, folder: Path | None) -> Path:
    if folder is None:
        return Path(path)
    return Path(os.path.realpath(folder / expand_home(str(path))))  # Path.resolve raises on a loop of links


def _read_number(node: Node, text: str, hint: type, bounds: Range, where: Where) -> Any:
    if hint is float and _NOT_FINITE.fullmatch(text):
        raise UserError(f"must be a finite number, got {node}.", where)
    if not _NUMBER.fullmatch(text):
        return NO_MATCH
    number = Decimal(text)  # exact, where a float would round a large seed
    if hint is int and number != number.to_integral_value():
        return NO_MATCH
    if hint is int and number.copy_abs() >= 2**63:
        raise UserError(f"{node} does not fit in a 64-bit integer.", where)
    value = hint(number)
    if not bounds.admits(value):
        raise UserError(f"must be {bounds}, got {node}.", where)
    return value
