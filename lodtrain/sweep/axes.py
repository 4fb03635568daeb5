"""KEY=VALUES: the values that a sweep tries for one option."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from lodtrain.errors import UserError

_CALL = re.compile(r"(\w*uniform\w*)\s*\((.*)", re.S)
_PIECE = re.compile(
    r"""(?<![^\s,:=\[{])(?:"[^"]*"|'[^']*')|.""", re.S
)  # an apostrophe in a word opens no quote


class Range(NamedTuple):
    low: float
    high: float
    is_log: bool
    is_whole: bool = False


class Axis(NamedTuple):
    """It has either `choices`, as they were typed, or a `range`."""

    key: str
    choices: tuple[str, ...] = ()
    range: Range | None = None

    @property
    def varies(self) -> bool:
        return len(self.choices) != 1


def parse_axis(written: str) -> Axis:
    key, equals, text = (part.strip() for part in written.partition("="))
    if not key or not equals:
        raise UserError("expected KEY=VALUES, as in model.encoder.hidden_size=32,64", written)
    if call := _CALL.fullmatch(text):
        return Axis(key, range=_range(call[1], call[2], written))
    choices = tuple(_split(text))
    if len(choices) > 1 and (not all(choices) or len(set(choices)) < len(choices)):
        raise UserError("a value is empty, or is there twice. Write a list as 32,64, with no spaces", written)
    return Axis(key, choices)


def _range(name: str, rest: str, written: str) -> Range:
    usage = "write a range as uniform(0,0.5) or loguniform(1e-4,1e-2), with the lower bound first"
    try:
        low, high = map(float, rest.removesuffix(")").split(","))
    except ValueError:
        raise UserError(usage, written) from None
    if (
        name not in ("uniform", "loguniform")
        or not rest.endswith(")")
        or not -math.inf < low < high < math.inf
    ):
        raise UserError(usage, written)
    if name == "loguniform" and low <= 0:
        raise UserError("a loguniform range starts above 0. For one with 0, use uniform", written)
    return Range(low, high, is_log=name == "loguniform")


def _split(text: str) -> Iterator[str]:
    """At the commas outside brackets and quotes."""
    depth = start = 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        if piece[0] == "," and not depth:
            yield text[start : piece.start()].strip()
            start = piece.end()
    yield text[start:].strip()
