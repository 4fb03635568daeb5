"""What a cell holds: text, words, a written list, or the steps of a series."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from contextlib import suppress
from typing import Any, Literal

import numpy as np

_WORD = re.compile(r"[^ \t\r\n]+")
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMBER = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_SYMBOL = re.compile(rf"{_QUOTED}|{_NUMBER}")
_WRITTEN_SYMBOLS = re.compile(
    rf"\[\s*(?:(?:{_SYMBOL.pattern})(?:,\s*|\s+|(?=\])))*+\]|[({{](?:(?:{_QUOTED})(?:,\s*)?)++[)}}]"
)
_NUMPY_SCALAR = re.compile(rf"np\.[a-z]+[\d_]*\(({_QUOTED}|[^()]*)\)")
_R_VECTOR = re.compile(rf"c\(((?:(?:{_SYMBOL.pattern}|NA)(?:,\s*|(?=\))))++)\)")
_TUPLE = re.compile(rf"\(((?:(?:{_NUMBER}|nan), )++(?:{_NUMBER}|nan)|{_NUMBER},)\)")
_NUMPY_MATRIX = re.compile(r"\[(?:\[[-+.\de\sna]*\]\s*)++\]")
_EMPTY = ("set()", "character(0)", "numeric(0)", "integer(0)")


def words(text: str) -> list[str]:
    # str.split is faster, but would also cut at control characters and unusual spaces.
    return text.split() if text.isprintable() else _WORD.findall(text)


def as_text(cell: Any) -> str:
    """A scalar cell as the text that a table would hold for it."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    if isinstance(cell, bool | int | float):
        return json.dumps(cell)
    raise ValueError(f"expected text, but got {cell!r:.60}")


def normalized(text: str, form: Literal["NFC", "NFD"] = "NFC") -> str:
    return text if text.isascii() else unicodedata.normalize(form, text)


def _in_brackets(text: str) -> str:
    """A tuple, R's c(1, 2), and NumPy's [np.int64(1), np.int64(2)] or [[1 2]], as a list with commas."""
    if text.startswith("[np."):
        return _NUMPY_SCALAR.sub(r"\1", text)
    if vector := _R_VECTOR.fullmatch(text) or _TUPLE.fullmatch(text):
        return f"[{vector[1]}]"
    if _NUMPY_MATRIX.fullmatch(text):
        return json.dumps([row.split() for row in re.findall(r"\[([^][]*)\]", text)])
    return "[]" if text in _EMPTY else text


def written_list(text: str) -> Any:
    """A list as pandas, R or JSON writes it into a cell, or else the text."""
    text = _in_brackets(text)
    if text.startswith("[") and text.endswith("]") and len(text) < 1 << 20:
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            try:
                return ast.literal_eval(text) if "," in text or " " not in text else text
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                pass
    return text


def written_symbols(text: str) -> Any:
    """As `written_list`, and also tokens or classes as NumPy and Python's tuples and sets write them."""
    if not text.endswith(("]", ")", "}")):
        return text
    listed = _in_brackets(text)
    with suppress(ValueError, SyntaxError):
        if _WRITTEN_SYMBOLS.fullmatch(listed):  # Python's parser would join NumPy's ['a' 'b'] into one text
            return [_unquoted(entry) for entry in _SYMBOL.findall(listed)]
    return written_list(text)


def _unquoted(entry: str) -> Any:
    if entry[0] not in "'\"":
        return entry
    if "\\" not in entry:
        return entry[1:-1]
    return json.loads(entry) if entry[0] == '"' else ast.literal_eval(entry)


def split_series(text: str) -> list[str]:
    """Steps between semicolons, else spaces, else commas: the first two leave room for a decimal comma."""
    text = text.strip("[] ")
    if ";" in text:
        return text.split(";")
    parts = text.split()
    return [part.removesuffix(",") for part in parts] if len(parts) != 1 else text.split(",")
