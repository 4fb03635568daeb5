"""The options of each field type."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, TypeAlias

from lodtrain.data.example import Column, listed
from lodtrain.errors import suggest
from lodtrain.options import Choice, Size, option

Unit: TypeAlias = Literal["lines", "words", "chars"]
_UNITS = ("lines", "words", "chars")


class FieldOptions(Choice):
    """A named part of every example, made from one column or several."""

    column: int | str | list[int | str] | None = option(
        "The column's name, or its index from 0. Default: the field's name.", default=None
    )

    def columns(self, name: str) -> list[Column]:
        """The columns that the field called `name` reads."""
        return listed(name if self.column is None else self.column)

    @property
    def lod_level(self) -> int:
        return 0

    @property
    def in_future(self) -> bool:
        """Whether the field holds a window's horizon."""
        return False

    @property
    def is_text(self) -> bool:
        """Whether a cell is running text, which may hold a table's separator."""
        return False

    @property
    def splits_words(self) -> bool:
        return False

    def check_beside(self, fields: Mapping[str, FieldOptions]) -> None:
        """Raise a UserError if this does not suit the other fields."""

    def check_as_steps(self) -> None:
        """Raise a UserError if the field cannot take each row of a table as one step."""


class SymbolOptions(FieldOptions):
    """A field whose values come from a vocabulary."""

    column: int | str | None = option(
        "The column's name, or its index from 0. Default: the field's name.", default=None
    )
    vocabulary: str | None = option("Another field, whose vocabulary this one shares.", default=None)

    def check_beside(self, fields: Mapping[str, FieldOptions]) -> None:
        owners = [
            name
            for name, other in fields.items()
            if isinstance(other, SymbolOptions) and other.vocabulary is None and other.is_text == self.is_text
        ]
        if self.vocabulary is not None and self.vocabulary not in owners:
            message = f"{self.vocabulary!r} is no field of this kind with a vocabulary of its own"
            raise self.error(f"{message}. {suggest(self.vocabulary, owners)}", "vocabulary")


class Tokens(SymbolOptions, type="tokens"):
    """Text, as a sequence of token ids."""

    split: Unit | list[Unit] = option("What a token is, or levels outermost first.", default="words")
    lower: bool = option("Lower-case the text.", default=False)
    normalize: Literal["nfc", "nfd"] = option("The Unicode form; nfd splits accents off.", default="nfc")
    min_count: Size = option("A token that train has fewer times is unknown.", default=1)
    max_size: Size | None = option("Keep only so many of the commonest tokens.", default=None)
    future: bool = option("Hold the window's horizon.", default=False)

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
    def is_text(self) -> bool:
        return True

    @property
    def splits_words(self) -> bool:
        return "words" in self.units

    def check_as_steps(self) -> None:
        if self.units == ["chars"]:
            raise self.error("each row is one step here. For its letters, use [words, chars]", "split")

    def check(self) -> None:
        if not self.units or self.units != [unit for unit in _UNITS if unit in self.units]:
            raise self.error("list each level once, outermost first, as in [lines, words, chars]", "split")
        if self.vocabulary is not None and (self.min_count != 1 or self.max_size is not None):
            raise self.error(f"set min_count and max_size on {self.vocabulary!r}, which owns the vocabulary")


class Label(SymbolOptions, type="label"):
    """One class."""


class Labels(SymbolOptions, type="labels"):
    """A set of classes."""

    separator: str | None = option("What stands between labels. Default: any of , ; |", default=None)

    def check(self) -> None:
        if self.separator == "":
            raise self.error("the separator is empty. For a space, write ' '", "separator")


class Tags(SymbolOptions, type="tags"):
    """A class for each token or step."""

    future: bool = option("Hold the window's horizon.", default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future


class NumericOptions(FieldOptions):
    """A field of floats."""

    scale: Literal["train", "none", "example"] = option(
        "Standardise by the statistics of train, by those of each series, or not at all.", default="train"
    )
    transform: Literal["asinh"] | None = option("Compress large values before scaling.", default=None)
    missing: Literal["previous", "mean", "zero"] | None = option(
        "What fills a missing value. Default: an error, but `previous` for a ? in a .ts file.", default=None
    )

    def check(self) -> None:
        if self.column == []:
            raise self.error("name at least one column", "column")


class Number(NumericOptions, type="number"):
    """Floats that describe the whole example."""

    scale: Literal["train", "none"] = option("Standardise by train's statistics, or not.", default="train")
    missing: Literal["mean", "zero"] | None = option(
        "What fills a missing value. Default: an error.", default=None
    )


class Series(NumericOptions, type="series"):
    """Floats at each step."""

    future: bool = option("Hold the window's horizon.", default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    def check(self) -> None:
        super().check()
        if self.future and self.scale == "example":
            raise self.error("a horizon's own statistics are unknown when predicting. Use train", "scale")
