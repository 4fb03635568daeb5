"""What one column holds."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from enum import StrEnum
from functools import cached_property
from typing import Any, final

import numpy as np

from lodtrain.data.cells import as_text, normalized, split_series, words, written_list, written_symbols
from lodtrain.data.example import Column, Steps, folded
from lodtrain.data.numbers import Mark, NumberReader
from lodtrain.data.readers.exports import holds_spans
from lodtrain.data.readers.header_rows import TARGET_NAME, TEXT_NAMES
from lodtrain.data.readers.sort_keys import MONTH
from lodtrain.data.readers.text import FASTTEXT_PREFIX
from lodtrain.lod import Array, Indices

_ID_NAME = re.compile(r"(.*_)?(id|uuid|guid|idx|index|key|url|hash)|unnamed.*|row_?(names?|no|num(ber)?)?|#")
_CLASS_NAME = re.compile(r"(.*_)?(label|class|category|intent|topic)(_?(id|idx|index))?")
_TIME_NAME = re.compile(r"t|ts|ds|time|timestamp|date|datetime|step|.*_(at|timestamp|date)")
_CALENDAR_NAME = re.compile(
    r"(.*_)?(year|yr|quarter|month|mnth|week|weekday|day|hour|hr|minute|period|cycle)(_(no|num|number))?"
)
_CLOCK = r"\d\d?:\d\d[\d:.,]*( ?[ap]m)?( ?[a-z/_]+)?( ?[-+][\d:]+)?"
_DAY = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}[-/]\d\d?|\d\d?[/.]\d{4}|\d{4}[- ]?q[1-4]|\d+ days?|"
    r"\d{4}[年년] ?\d\d?[月월]( ?\d\d?[日일])?|"
    r"(\d\d?[- ])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[- ](\d\d?,? )?\d{2,4}"
)
_DATE = re.compile(rf"([a-z]+,? )?({_DAY})([ T,]+{_CLOCK})?|{_CLOCK}", re.I)
_ANY_TIME = re.compile(rf"{_DATE.pattern}|.{{0,30}}\d\d.{{0,30}}", re.I)
# As 20240131, or as seconds or milliseconds since 1970.
NUMBERED_TIMES = {"%Y%m%d": r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d", "unix": r"1\d{9}", "unix_ms": r"1\d{12}"}
_NUMBERED_TIME = re.compile("|".join(NUMBERED_TIMES.values()))
_BOOKKEEPERS_NEGATIVE = re.compile(r"\W?\(\W?[\d.,]+\)|[\d.,]+-")
_LISTS = (list, np.ndarray)

NEARLY_ALL = 0.95  # leaves room for mistakes, whose lines are named when the data is read for real
_MOST_CODES = 20  # more whole numbers than this are more likely amounts than classes
_MOST_CLASSES = 100
_MOST_TAGS = 1000
_ROWS_TO_TELL = 1000


class Kind(StrEnum):
    """Each value completes "it holds"."""

    CONSTANT = "one value or none"
    NESTED = "nested records"
    ID = "ids"
    TIME = "times"
    NUMBER = "numbers"
    SERIES = "series"
    LABEL = "classes"
    LABELS = "sets of classes"
    SPANS = "spans"
    WORD = "single words"
    TEXT = "text"


@final
class Profile:
    """One column of a sample. `stated` is its kind, if the file's format says."""

    def __init__(
        self, column: Column, cells: list[Any], stated: Kind | None = None, decimal: Mark | None = None
    ) -> None:
        self._marks: tuple[Mark, ...] = (decimal,) if decimal else (".", ",")
        self.column = column
        self.cells = _with_lists(cells)
        self.stated = stated
        self.parts = [self]  # the file's columns that it is made of
        self.name = folded(re.sub("(?<=[a-z])(?=[A-Z])", "_", column)) if isinstance(column, str) else ""

    def __str__(self) -> str:
        return repr(self.column) if self.name else f"column {self.column}"

    @cached_property
    def is_named_target(self) -> bool:
        is_named = bool(TARGET_NAME.fullmatch(self.name)) or self.is_named_class or self.name == "upos"
        return is_named or self._holds_spans  # spans are made by hand, so they are what is wanted

    @property
    def is_named_class(self) -> bool:
        return bool(_CLASS_NAME.fullmatch(self.name))

    @property
    def is_named_id(self) -> bool:
        return bool(_ID_NAME.fullmatch(self.name)) and not self.is_named_class

    @property
    def holds_clock_times(self) -> bool:
        """Whether they are times of day, with no date."""
        return self.kind is Kind.TIME and all(re.fullmatch(_CLOCK, value, re.I) for value in self.values)

    @property
    def is_named_calendar(self) -> bool:
        return bool(_CALENDAR_NAME.fullmatch(self.name))

    @cached_property
    def texts(self) -> list[str]:
        if set(map(type, self.cells)) != {str}:
            return list(map(_text, self.cells))
        cleaned = {cell: _text(cell) for cell in set(self.cells)}  # most columns repeat a few values
        return list(map(cleaned.__getitem__, self.cells))

    @cached_property
    def values(self) -> Counter[str]:
        return Counter(filter(None, self.texts))

    @cached_property
    def codes(self) -> Indices:
        """A number for each row's value, and -1 where it has none."""
        numbered = {value: code for code, value in enumerate(self.values)}
        return np.array([numbered.get(text, -1) for text in self.texts], np.int64)

    @cached_property
    def lengths(self) -> Array:
        pairs = zip(self.cells, self.texts, strict=True)
        return np.array([len(cell if isinstance(cell, _LISTS) else words(text)) for cell, text in pairs])

    @cached_property
    def vocabulary(self) -> Counter[str]:
        return Counter(word for text in self.texts for word in words(text))

    @cached_property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    @cached_property
    def steps(self) -> Profile:
        """The tokens of all cells, a row each."""
        pairs = zip(self.cells, self.texts, strict=True)
        tokens = [
            token for cell, text in pairs for token in (cell if isinstance(cell, list) else words(text))
        ]
        return Profile(self.column, tokens)

    @cached_property
    def numbers(self) -> Array | None:
        """A number for each row, or NaN, if that is what the cells hold."""
        if isinstance(self.cells[0], _LISTS) or (numbers := _read_numbers(self.values, self._marks)) is None:
            return None
        by_row: Array = np.append(numbers, np.nan)[self.codes]
        return by_row

    @cached_property
    def all_numbers(self) -> Array | None:
        """Every value, if the cells are numbers or series of them."""
        if isinstance(self.cells[0], np.ndarray):
            return np.concatenate([np.ravel(cell) for cell in self.cells])
        if self.numbers is not None or not re.match(r"[-+\[\s]*[\d.]", next(iter(self.values), "")):
            return self.numbers
        counts = Counter(_text(value) for cell in self.cells for value in _series_values(cell))
        numbers = _read_numbers(counts, self._marks)
        return None if numbers is None else numbers.repeat(list(counts.values()))

    @cached_property
    def has_gaps(self) -> bool:
        return "" in self.texts if self.all_numbers is None else bool(np.isnan(self.all_numbers).any())

    @cached_property
    def is_mostly_empty(self) -> bool:
        return (
            self.kind not in (Kind.SERIES, Kind.NESTED, Kind.SPANS)
            and self.values.total() < len(self.cells) / 2
        )

    @property
    def is_skewed(self) -> bool:
        numbers = np.zeros(1) if self.all_numbers is None else self.all_numbers
        sizes = np.abs(numbers[np.isfinite(numbers)])
        return bool(sizes.max(initial=0) > 100 and sizes.max() > 100 * np.median(sizes))

    @cached_property
    def is_whole(self) -> bool:
        return self.all_numbers is not None and not np.nansum(self.all_numbers % 1)

    @property
    def repeats(self) -> bool:
        """Whether a value occurs twice on average."""
        return 0 < len(self.values) <= self.values.total() / 2

    @cached_property
    def has_class_codes(self) -> bool:
        """Whether its numbers look like the codes of classes: few, whole, and with no unit."""
        if self.numbers is None or not self.is_whole or self.stated or self.is_named_id:
            return False
        if self.is_named_class:
            return self.repeats or len(self.values) == 2
        most = min(len(self.cells) // 4, _MOST_CODES if self.name else _MOST_CLASSES)
        return len(self.values) <= max(2, most) and not any(map(_has_unit, self.values))

    @property
    def marks_spans(self) -> bool:
        return any(re.match("[BI]-", tag) for tag in self.vocabulary)

    @property
    def is_token_column(self) -> bool:
        """Whether it is a column of a file that has a token a line."""
        return isinstance(self.cells[0], Steps)

    def could_tag(self, other: Profile) -> bool:
        """Whether it has a class for each of the other's tokens or steps."""
        if other is self or self.is_token_column:
            return other is not self
        return (
            other.kind in (Kind.TEXT, Kind.SERIES)
            and self.lengths.mean() > 1.5
            and np.mean(self.lengths == other.lengths) > 0.9
            and len(self.vocabulary) < min(_MOST_TAGS, len(other.vocabulary))
            and (self.all_numbers is None or self.is_whole)
        )

    @cached_property
    def kind(self) -> Kind:
        if isinstance(self.cells[0], np.ndarray):
            return Kind.SERIES
        if self._holds_spans:
            return Kind.SPANS
        if any(map(_is_nested, self.cells[:_ROWS_TO_TELL])) and self.all_numbers is None:
            return Kind.NESTED
        if self.is_token_column:
            return Kind.TEXT if len(self.vocabulary) > 1 else Kind.CONSTANT
        if not self.values or len(self.values) == 1 < self.values.total():
            return Kind.CONSTANT
        if self.stated:
            return Kind.LABELS if self.separator == FASTTEXT_PREFIX else self.stated
        if self._is_time():
            return Kind.TIME
        if self.is_named_id or self._counts_rows():
            return Kind.ID
        if self.numbers is not None:
            return Kind.NUMBER
        if self.all_numbers is not None:
            are_codes = self.is_named_target and self.is_whole and self._is_sets()
            return Kind.LABELS if are_codes else Kind.SERIES
        return self._kind_of_words()

    @cached_property
    def separator(self) -> str | None:
        """What stands between several labels, unless a `labels` field finds it by itself."""
        if any(FASTTEXT_PREFIX in value[1:] for value in self.values):
            return FASTTEXT_PREFIX
        is_plain = isinstance(self.cells[0], str) and not any(
            re.search("[,;|]", text) for text in self.values
        )
        return " " if is_plain and self.name.endswith(("labels", "tags")) else None

    @cached_property
    def _holds_spans(self) -> bool:
        return self.stated is Kind.SPANS or holds_spans(self.cells[:_ROWS_TO_TELL])

    def _is_time(self) -> bool:
        if self.numbers is None or all(map(MONTH.fullmatch, self.values)):
            # Where the name says so, a form that cannot be read is better refused than taken for a text.
            form = _ANY_TIME if _TIME_NAME.fullmatch(self.name) and self.all_numbers is None else _DATE
            dates = sum(count for value, count in self.values.items() if form.fullmatch(value))
            return dates >= min(NEARLY_ALL * self.values.total(), max(self.values.total() - 1, 1))
        if _TIME_NAME.fullmatch(self.name):
            return True
        # A name such as response_time is a duration's, unless the numbers keep rising.
        is_rising = len(self.values) > 2 and np.mean(np.diff(self.numbers) >= 0) > 0.75
        is_like_time = re.search("(^|_)time(_|$)", self.name) or all(
            map(_NUMBERED_TIME.fullmatch, self.values)
        )
        return bool(is_rising and is_like_time and not self.is_named_id)

    def _counts_rows(self) -> bool:
        """Whole numbers so close together would repeat by chance. An index does not, even if shuffled."""
        rows = len(self.cells)
        if self.numbers is None or not self.is_whole or len(self.values) < rows or self.is_named_target:
            return False
        spread = np.ptp(self.numbers) + 1
        return rows > 2 and bool(not np.diff(self.numbers, 2).any() or spread <= max(rows, rows * rows / 20))

    def _kind_of_words(self) -> Kind:
        length = self.lengths[self.lengths > 0].mean()
        if self.name in TEXT_NAMES and length >= 1.2 and not self._is_numbered():
            return Kind.TEXT
        if self._is_sets():
            return Kind.LABELS
        is_few = len(self.values) <= min(self.values.total() / 10, _MOST_CLASSES)
        is_short = length <= (8 if is_few else 3) and not isinstance(self.cells[0], list)
        if is_short and (self.repeats or (self.is_named_target and self.lengths.max() == 1)):
            return Kind.LABEL
        if length >= 1.2:
            return Kind.TEXT
        with_digits = np.mean([bool(re.search(r"\d", value)) for value in self.values])
        is_hash = with_digits > 0.5 and len(set(map(len, self.values))) == 1
        return Kind.ID if with_digits >= NEARLY_ALL or is_hash else Kind.WORD

    def _is_numbered(self) -> bool:
        """Whether its values repeat, and differ only in a number, as `Sentence: 1` and `Sentence: 2` do."""
        return self.repeats and len({value.rstrip("0123456789") for value in self.values}) == 1

    def _is_sets(self) -> bool:
        if self.separator == FASTTEXT_PREFIX:
            return True
        is_listed = isinstance(self.cells[0], list)
        sets = [
            list(map(_text, cell)) if isinstance(cell, list) else re.split(self.separator or "[,;|]", text)
            for cell, text in zip(self.cells, self.texts, strict=True)
        ]
        if any(len(set(labels)) < len(labels) for labels in sets if is_listed or self.separator):
            return False
        counts = Counter(label.strip() for labels in sets for label in labels)
        is_short = all(len(words(label)) <= 4 for label in counts)
        combines = len(counts) < len(self.values)
        if is_listed:  # a list of tokens may have no repeats either, but it is longer
            combines = self.is_named_target or (self.lengths.min() <= 1 and self.lengths.mean() < 3)
        return combines and is_short and len(counts) <= counts.total() / 3


def _with_lists(cells: list[Any]) -> list[Any]:
    """Written lists as lists, if the column is made of them."""
    first = next((cell for cell in cells if cell != ""), None) if isinstance(cells[0], str) else None
    if not isinstance(first, str) or isinstance(written_symbols(first), str):
        return cells
    read = [written_symbols(cell) if isinstance(cell, str) and cell else cell or [] for cell in cells]
    return read if all(isinstance(cell, list) for cell in read) else cells


def _read_numbers(counts: Counter[str], marks: tuple[Mark, ...]) -> Array | None:
    """A number for each value, if nearly all are numbers. One that is unreadable counts as 0.

    Many amounts in mixed units or as (1.50) are numbers too, so that their line is named when they are read.
    """
    for mark in marks:
        reader, numbers, spare = NumberReader(mark), [], (1 - NEARLY_ALL) * counts.total()
        for value, count in counts.items():
            try:
                numbers.append(reader.read(value))
            except ValueError:
                numbers.append(0.0)
                is_amount = _has_unit(value) or _BOOKKEEPERS_NEGATIVE.fullmatch(value)
                spare -= 0 if is_amount and len(counts) > _MOST_CODES else count
                if spare < 0:
                    break
        else:
            return np.array(numbers, np.float64) if np.isfinite(numbers).any() else None
    return None


def _has_unit(text: str) -> bool:
    reader = NumberReader(".")
    with suppress(ValueError):
        reader.read(text)
    return bool(reader.style.unit)


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, dict) or (
        isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict | list)
    )


def _text(cell: Any) -> str:
    if isinstance(cell, list | tuple):
        return " ".join(map(_text, cell))
    return "" if isinstance(cell, dict | np.ndarray) else normalized(as_text(cell).strip())


def _series_values(cell: Any) -> list[Any]:
    if isinstance(cell, str) and isinstance(cell := written_list(cell.strip()), str):
        return split_series(cell) if cell else []
    if not isinstance(cell, list | tuple):
        return [cell]
    return [value for step in cell for value in (step if isinstance(step, list) else [step])]
