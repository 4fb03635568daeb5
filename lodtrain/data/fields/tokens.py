"""The `tokens` field: text, as words or characters, in up to three LoD levels."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import filterfalse, repeat
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lodtrain.data.batch import Batch
from lodtrain.data.blocks import count_ids
from lodtrain.data.cells import as_text, normalized, words, written_symbols
from lodtrain.data.example import Column, Example
from lodtrain.data.fields.base import FUTURE_HELP, Field, FieldOptions
from lodtrain.data.fields.symbols import SymbolCollector, SymbolField, SymbolOptions
from lodtrain.data.raw import Raw
from lodtrain.data.segments import LISTABLE, Segmenter, Unit, text_tokens
from lodtrain.data.vocabulary import BOUNDARY, UNKNOWN, UNKNOWN_ID, Vocabulary
from lodtrain.errors import log, suggest
from lodtrain.lod import Level, Levels, LoDTensor, flatten, tensor
from lodtrain.options import Size, option

_JOINTS = {"lines": "\n", "words": " ", "text": " ", "chars": ""}  # outermost first
_QUOTE = re.compile("['\"\u2018\u2019\u201c\u201d]")
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_SPECIALS = [UNKNOWN, BOUNDARY]
_ENOUGH_TOKENS = 20  # to judge a share by
_MOSTLY = 0.8
_MOST_CLASSES = 100  # a larger vocabulary is one of words, among which new ones are usual


class Tokens(SymbolOptions, type="tokens"):
    """Text, as a sequence of token ids."""

    is_text = True

    split: Unit | list[Unit] = option(
        "What a token is, or levels outermost first. words stand between spaces; text cuts punctuation off.",
        default="words",
    )
    lower: bool = option("Lower-case the text.", default=False)
    normalize: Literal["nfc", "nfd"] = option("The Unicode form; nfd splits accents off.", default="nfc")
    min_count: Size = option("A token that train has fewer times is unknown.", default=1)
    max_size: Size | None = option("Keep only so many of the commonest tokens.", default=None)
    future: bool = option(FUTURE_HELP, default=False)

    @property
    def units(self) -> list[Unit]:
        return self.split if isinstance(self.split, list) else [self.split]

    @property
    def lod_level(self) -> int:
        return len(self.units)

    @property
    def in_future(self) -> bool:
        return self.future

    @property
    def splits_words(self) -> bool:
        return "words" in self.units or "text" in self.units

    def counted(self, levels: Levels) -> Level:
        """The letters of words describe them, and add nothing to a sentence's length."""
        return flatten(levels[:-1] if self.splits_words and self.units[-1] == "chars" else levels)

    def clean(self, cell: Any) -> str:
        """A cell's text as the vocabulary spells it."""
        text = as_text(cell)
        return normalized(text.lower() if self.lower else text, "NFC" if self.normalize == "nfc" else "NFD")

    def segmenter(self, name: str) -> Segmenter:
        return Segmenter(self.columns(name)[0], self.units[0], self.clean)

    def cut(self, text: str, unit: Unit) -> Sequence[str]:
        """A text's tokens of one level, cleaned."""
        if unit == "text":  # split first, so that cleaning cannot move a token's ends
            return self.clean(" ".join(text_tokens(text))).replace("\u2019", "'").split()
        text = self.clean(text)
        if unit == "lines":
            return [stripped for line in text.split("\n") if (stripped := line.strip(" \t\r"))]
        return words(text) if unit == "words" else text

    def check(self) -> None:
        if not self.units or self.units != [unit for unit in _JOINTS if unit in self.units]:
            raise self.error("list each level once, outermost first, as in [lines, words, chars]", "split")
        if "words" in self.units and "text" in self.units:
            raise self.error("words and text are two ways to find the same level. Keep one", "split")
        if self.vocabulary is not None and (self.min_count != 1 or self.max_size is not None):
            raise self.error(f"set min_count and max_size on {self.vocabulary!r}, which owns the vocabulary")

    def check_as_steps(self) -> None:
        if self.units == ["chars"]:
            raise self.error("each row is one step here. For its letters, use [words, chars]", "split")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _TokenCollector(name, self)

    def _numbered(self, counts: Mapping[str, int]) -> Vocabulary:
        vocabulary = Vocabulary.of_tokens(counts, self.min_count, self.max_size)
        if vocabulary.entries == _SPECIALS:
            raise self.error(f"no token occurs {self.min_count} times in train. Lower it", "min_count")
        return vocabulary

    def is_closed(self, vocabulary: Vocabulary) -> bool:
        return self.min_count == 1 and self.max_size is None and len(vocabulary) <= _MOST_CLASSES

    def extend(self, former: Field, fitted: Vocabulary, is_target: bool) -> Vocabulary | None:
        is_alike = isinstance(former, TokensField) and former.joint == _JOINTS[self.units[-1]]
        return super().extend(former, fitted, is_target) if is_alike else None

    def restore(self, stored: Mapping[str, Any]) -> Vocabulary | None:
        vocabulary = super().restore(stored)
        return vocabulary if vocabulary and vocabulary.entries[: len(_SPECIALS)] == _SPECIALS else None

    def field(self, name: str, fitted: Vocabulary, steps: int | None) -> TokensField:
        return TokensField(name, self, fitted, steps)


def find_over(options: FieldOptions, over: str, fields: Mapping[str, FieldOptions]) -> Segmenter:
    """That of the tokens field which the option `over` names."""
    texts = {name: field for name, field in fields.items() if isinstance(field, Tokens)}
    if over not in texts:
        raise options.error(f"{over!r} is no field of type tokens. {suggest(over, texts)}", "over")
    return texts[over].segmenter(over)


class _TokenCollector(SymbolCollector):
    def __init__(self, name: str, options: Tokens) -> None:
        super().__init__(name, options.columns(name), options.lod_level)
        self._units = options.units
        self._clean, self._cut = options.clean, options.cut

    def add(self, example: Example) -> None:
        cell = example[self.columns[0]]
        if example.rows and len(self._units) == 1:  # a table's rows, each with a class such as an event's
            self.lengths[0].append(len(cell))
            self.extend_classes(self._tokens(cell), example)
        else:
            self._add(self._listed(cell, example) if self._units[0] in LISTABLE else cell, 0, example)

    def _tokens(self, cells: Iterable[Any]) -> list[str]:
        return [self._clean(cell).strip(" \t") or UNKNOWN for cell in cells]

    def _add(self, cell: Any, depth: int, example: Example) -> None:
        unit = self._units[depth]
        innermost = depth == len(self._units) - 1
        parts: Any
        if not isinstance(cell, list | tuple | np.ndarray):
            parts = self._cut(as_text(cell), unit)
        elif unit == "chars":
            parts = " ".join(map(self._clean, cell))
        else:
            parts = self._tokens(cell) if innermost else cell
        self.lengths[depth].append(len(parts))
        if innermost and unit != "chars" and not isinstance(cell, str) and _holds_numbers(cell):
            self.extend_classes(parts, example)  # so that 1.0 can stand for train's 1
        elif innermost:
            self.extend(parts)
        else:
            for part in parts:
                self._add(part, depth + 1, example)


def _holds_numbers(cell: Any) -> bool:
    first = next(iter(cell), None) if isinstance(cell, list | tuple | np.ndarray) else cell
    return isinstance(first, int | float | np.number)


class TokensField(SymbolField):
    """Id 0 is `<unk>`, and id 1 is `</s>`."""

    options: Tokens
    has_unknown_token = True

    def conform(self, raw: Raw, split: str, is_news: Callable[[Hashable], bool]) -> Raw:
        self._check_quotes(raw.symbols, split, is_news)
        return super().conform(raw, split, is_news)

    def encode_directly(self, examples: Sequence[Example]) -> LoDTensor | None:
        column, (unit, *inner) = self._source
        tokens: list[str] = []
        offsets = [0]
        for example in examples:
            cell = example[column]
            if inner or not isinstance(cell, str) or written_symbols(cell) is not cell:
                return None
            tokens += (own := self.options.cut(cell, unit))
            offsets.append(len(tokens))
            if _QUOTE.search(cell):
                self._check_quotes(own, example.where.source, partial(example.reading.is_news, self.name))
        ids = np.fromiter(map(self.fitted.ids.get, tokens, repeat(UNKNOWN_ID)), np.int64, len(tokens))
        return tensor(ids[:, None], (Level(np.array(offsets)),))

    @cached_property
    def _source(self) -> tuple[Column, list[Unit]]:
        return self.options.columns(self.name)[0], self.options.units

    def _check_quotes(self, tokens: Iterable[str], split: str, is_news: Callable[[Hashable], bool]) -> None:
        """Word processors curl quotes, which makes other tokens of words such as it's."""
        for token in filter(_QUOTE.search, filterfalse(self.fitted.ids.__contains__, tokens)):
            if (known := self._with_quotes.get(token.translate(_STRAIGHT))) and is_news(_QUOTE):
                log.warning(f"{split}: {token!r} is unknown to {self.name!r}, as train writes {known!r}")

    @cached_property
    def _with_quotes(self) -> dict[str, str]:
        """The tokens that have a quote, unless train itself writes them in both ways."""
        tokens = list(filter(_QUOTE.search, self.vocabulary))
        spelling = {token.translate(_STRAIGHT): token for token in tokens}
        return spelling if len(spelling) == len(tokens) else {}

    @property
    def joint(self) -> str:
        """What stands between two tokens of a text."""
        return _JOINTS[self.options.units[-1]]

    def text(self, ids: ArrayLike) -> str:
        """Tokens joined as they were split, with `</s>` as a line end."""
        text = self.joint.join("\n" if name == BOUNDARY else name for name in self.names(ids))
        return unicodedata.normalize("NFC", re.sub(" ?\n ?", "\n", text) if self.joint == " " else text)

    def written(self, value: Any) -> str:
        return _joined(value, self.options.units)

    def caption(self, value: Any) -> str:
        return self.written(value)

    def step_captions(self, value: Any) -> list[str]:
        return [_joined(step, self.options.units[1:]) for step in value]

    def warning(self, train: LoDTensor, valid: LoDTensor | None) -> str | None:
        """Without valid, the tokens that train has only once show how many of a new text would be unknown."""
        if self.options.units[-1] == "chars" or len(train.rows) < _ENOUGH_TOKENS:
            return None
        counts = count_ids((valid or train).rows, len(self.vocabulary))
        unknown = counts[UNKNOWN_ID] + (0 if valid else np.count_nonzero(counts == 1))
        share = unknown / max(counts.sum(), 1)
        if share < _MOSTLY:
            return None
        each = len(train.rows) / train.levels[0].count
        return (
            f"{self.name!r}: {share:.0%} of the tokens of {'valid are' if valid else 'a new text will be'} "
            f"unknown, and a text has {each:.2g} token(s) on average. If its words stand without spaces, or "
            "it is one word, set split: chars"
        )

    def survey(self, batches: Iterable[Batch]) -> dict[str, Any]:
        unknown = total = 0
        for batch in batches:
            ids = batch.feed[self.name].rows
            unknown, total = unknown + int((ids == UNKNOWN_ID).sum()), total + len(ids)
        return {"unknown_rate": unknown / max(total, 1)}


def _joined(tokens: Any, units: Sequence[Unit]) -> str:
    return _JOINTS[units[0]].join(_joined(part, units[1:]) for part in tokens) if units else str(tokens)
