"""Running text as words and punctuation, in any script, and where in a text its tokens lie."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lodtrain.data.cells import as_text, written_symbols
from lodtrain.data.example import Column, Example

if TYPE_CHECKING:
    from regex import Pattern

Unit: TypeAlias = Literal["lines", "words", "text", "chars"]
Offsets: TypeAlias = list[tuple[int, int]]

LISTABLE = ("lines", "words")  # running text stays text, even if it looks like a written list

# Chinese, Japanese, Thai and its neighbours put no space between words, so their letters form none.
_LETTER = r"[[\p{L}\p{N}_]--[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}]]"
_CLITIC = rf"(?:[nN]['\u2019][tT]|['\u2019](?i:s|d|m|re|ve|ll))(?!{_LETTER}|\p{{M}})"
_TOKEN = rf"""(?V1x)
    [a-zA-Z]++ (?=[\ .,!?])                     # most words, which this finds sooner
  | (?<![^\p{{L}}\p{{M}}\p{{N}}.\ ]) {_CLITIC}  # as in London 's, and do n't
  | {_LETTER} (?:
        (?!{_CLITIC}) {_LETTER}
      | \p{{M}}
      | [\p{{Cf}}--\u200b]++ (?={_LETTER})      # joiners and soft hyphens
      | (?<=\d) [.,:] (?=\d)                    # as in 1,000.5 and 12:30
    )*+
  | \.\.\. | --
  | (?![\s\p{{Cc}}\p{{Cf}}]) \X                 # any other character, with its marks; a whole emoji
"""
_PLAIN = {"words": re.compile(r"[^ \t\r\n]+"), "lines": re.compile(r"[^ \t\r\n](?:[^\n]*[^ \t\r\n])?")}


class Segments(NamedTuple):
    """A text as the user wrote it, and the start and end of each token in it."""

    text: str
    offsets: Offsets

    @classmethod
    def joined(cls, tokens: list[str]) -> Segments:
        """Tokens that came without a text stand a space apart."""
        offsets, start = [], 0
        for token in tokens:
            offsets.append((start, start + len(token)))
            start += len(token) + 1
        return cls(" ".join(tokens), offsets)

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:end] for start, end in self.offsets]


class Segmenter(NamedTuple):
    """How a field finds the outermost tokens of its column. `clean` is what it then does to them."""

    column: Column
    unit: Unit
    clean: Callable[[str], str] = str

    def __call__(self, example: Example) -> Segments:
        cell = example[self.column]
        if self.unit in LISTABLE and isinstance(cell, str) and example.reading.written_lists:
            cell = written_symbols(cell)
        if not isinstance(cell, list | tuple | np.ndarray):
            return segment(as_text(cell), self.unit, self.clean)
        joined = Segments.joined(list(map(_spelt, cell)))
        return segment(joined.text, self.unit, self.clean) if self.unit == "chars" else joined


def _spelt(cell: Any) -> str:
    return " ".join(map(_spelt, cell)) if isinstance(cell, list | tuple | np.ndarray) else as_text(cell)


@cache
def _compiled(pattern: str) -> Pattern[str]:
    import regex  # only models of running text wait for it

    return regex.compile(pattern)


def text_tokens(text: str) -> list[str]:
    """None of them holds a space."""
    return _compiled(_TOKEN).findall(text)


def segment(text: str, unit: Unit, clean: Callable[[str], str] = str) -> Segments:
    """`clean` is what a field does to the text, which may change the number of its characters."""
    if unit != "chars":
        pattern = _compiled(_TOKEN) if unit == "text" else _PLAIN[unit]
        return Segments(text, [match.span() for match in pattern.finditer(text)])
    offsets: Offsets = []
    for match in _compiled(r"\X").finditer(text):
        (start, end), count = match.span(), len(clean(match[0]))
        offsets += (
            [(at, at + 1) for at in range(start, end)] if count == end - start else [(start, end)] * count
        )
    return Segments(text, offsets)
