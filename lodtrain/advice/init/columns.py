"""What a column seems to hold."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from functools import cached_property
from typing import Any, Literal, TypeAlias, final, get_args

import numpy as np

from lodtrain.data.cells import as_text, split_series, words, written_list
from lodtrain.data.example import Column, folded
from lodtrain.data.numbers import Mark, NumberReader
from lodtrain.data.readers.header_rows import TARGET_NAME, TEXT_NAMES
from lodtrain.lod import Array

Kind: TypeAlias = Literal["useless", "id", "time", "number", "series", "label", "labels", "word", "text"]

_ID_NAME = re.compile(r"(.*_)?(id|uuid|guid|idx|index|key|url)|unnamed.*")
_TIME_NAME = re.compile(r"(.*_)?(t|ts|time|timestamp|date|datetime|step|day)|.*_at")
_DATE = re.compile(
    r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{4}-\d\d|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})"
    r"([ T,]+\d\d?:[\d:.+Z-]+( ?[ap]m)?( [a-z]{2,5})?( ?[-+][\d:]+)?)?",
    re.I,
)
_LISTS = (list, np.ndarray)


def _numbers(cells: list[Any]) -> Array | None:
    """NaN where one is missing. A few may be unreadable, so that reading for real names their lines."""
    for mark in get_args(Mark):
        reader, values, spare = NumberReader(mark), [], len(cells) // 20
        for cell in cells:
            try:
                values.append(reader.read(cell))
            except ValueError:
                if (spare := spare - 1) < 0:
                    break
                values.append(0.0)
        else:
            return np.array(values, np.float64)
    return None


@final
class Profile:
    """One column of a sample."""

    def __init__(self, column: Column, cells: list[Any]) -> None:
        self.column = column
        self.cells = cells
        self.name = folded(re.sub("(?<=[a-z])(?=[A-Z])", "_", column)) if isinstance(column, str) else ""

    @cached_property
    def texts(self) -> list[str]:
        return [_text(it) for it in self.cells]

    @cached_property
    def values(self) -> Counter[str]:
        return Counter(filter(None, self.texts))

    @cached_property
    def lengths(self) -> Array:
        return np.array([len(it if isinstance(it, _LISTS) else words(_text(it))) for it in self.cells])

    @cached_property
    def vocabulary(self) -> Counter[str]:
        return Counter(word for it in self.texts for word in words(it))

    @cached_property
    def characters(self) -> int:
        return sum(map(len, self.texts))

    @cached_property
    def numbers(self) -> Array | None:
        """Every value, if the cells are numbers or series of them."""
        if isinstance(self.cells[0], np.ndarray):
            return np.concatenate([np.ravel(it) for it in self.cells])
        single = None if isinstance(self.cells[0], list) else _numbers(self.cells)
        if single is not None:
            return single
        if not re.match(r"[-+\[\s]*[\d.]", next(iter(self.values), "")):
            return None
        return _numbers([value for cell in self.cells for value in _steps(cell)])

    @property
    def has_gaps(self) -> bool:
        return "" in self.texts if self.numbers is None else bool(np.isnan(self.numbers).any())

    @property
    def is_skewed(self) -> bool:
        sizes = np.abs(self.numbers[np.isfinite(self.numbers)]) if self.numbers is not None else np.zeros(1)
        return bool(sizes.max(initial=0) > 100 and sizes.max() > 100 * np.median(sizes))

    @property
    def is_few_whole_numbers(self) -> bool:
        is_whole = self.numbers is not None and bool((self.numbers % 1 == 0).all())
        return is_whole and len(self.values) <= max(2, min(len(self.cells) // 4, 20 if self.name else 100))

    def could_tag(self, other: Profile) -> bool:
        """Whether it has a class for each of the other's tokens or steps."""
        return (
            other is not self
            and other.kind in ("text", "series")
            and self.lengths.mean() > 1.5
            and np.mean(self.lengths == other.lengths) > 0.9
            and len(self.vocabulary) < min(1000, len(other.vocabulary))
        )

    @cached_property
    def kind(self) -> Kind:
        if isinstance(self.cells[0], np.ndarray):
            return "series"
        count, distinct = sum(self.values.values()), len(self.values)
        if not distinct or (distinct == 1 < count) or any(isinstance(it, dict) for it in self.cells):
            return "useless"
        if _ID_NAME.fullmatch(self.name) and not self.name.startswith(("label", "class")):
            return "id"
        is_single = self.numbers is not None and len(self.numbers) == len(self.cells)
        if all(map(_DATE.fullmatch, self.values)) or (is_single and _TIME_NAME.fullmatch(self.name)):
            return "time"
        if self.numbers is not None:
            counts_rows = is_single and count > 2 and bool((np.diff(self.numbers) == 1).all())
            return "id" if counts_rows else "number" if is_single else "series"
        is_named_target = bool(TARGET_NAME.fullmatch(self.name))
        if self._is_sets(is_named_target):
            return "labels"
        is_few = distinct <= min(count / 10, 100) and self.name not in TEXT_NAMES
        is_short = self.lengths.mean() <= (8 if is_few else 3) and not isinstance(self.cells[0], list)
        if is_short and (distinct <= count / 2 or (is_named_target and self.lengths.max() == 1)):
            return "label"
        if self.lengths.mean() >= 1.2:
            return "text"
        return "id" if all(re.search(r"\d", it) for it in self.values) else "word"

    def _is_sets(self, is_named_target: bool) -> bool:
        is_listed = all(isinstance(it, list) or str(it).startswith("[") for it in self.cells)
        if is_listed and not is_named_target:
            return False
        sets = [it if isinstance(it, list) else re.split("[,;|]", _text(it)) for it in self.cells]
        names = Counter(_text(name).strip("[]'\" ") for it in sets for name in it)
        is_short = all(len(words(name)) <= 4 for name in names)
        return (is_listed or len(names) < len(self.values)) and is_short and len(names) <= names.total() / 3


def _text(cell: Any) -> str:
    if isinstance(cell, list):
        return " ".join(map(_text, cell))
    return "" if isinstance(cell, dict | np.ndarray) else unicodedata.normalize("NFC", as_text(cell).strip())


def _steps(cell: Any) -> list[Any]:
    if isinstance(cell, str) and isinstance(cell := written_list(cell.strip()), str):
        return split_series(cell) if cell else []
    if not isinstance(cell, list | tuple):
        return [cell]
    return [value for step in cell for value in (step if isinstance(step, list) else [step])]
