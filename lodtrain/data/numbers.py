"""Numbers as people and spreadsheets write them."""

from __future__ import annotations

import math
import numbers
import re
from typing import Any, Literal, TypeAlias, final

from lodtrain.errors import Where, log
from lodtrain.options import Options, option

Mark: TypeAlias = Literal[".", ","]

LARGEST = 3e38  # float32 holds no more
RECORDS = "records"  # the source of examples given in Python, which have no file in common
AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # its separator may mark decimals or thousands

_MISSING = frozenset(("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
_TRUTH = {"true": 1.0, "false": 0.0}
_SPACING = re.compile("(?<=\\d)[ \u00a0\u202f'\u2019](?=\\d{3}(?!\\d))")
_OTHER: dict[Mark, Mark] = {".": ",", ",": "."}
_WITH_MARK = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}]\d{{2,3}})*[{other}]\d{{3}})([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
# Only a currency may stand before the digits: other letters there make an id, such as u17.
_WITH_UNIT = (
    re.compile(
        r"(?P<sign>[-+]?)(?P<unit>[A-Z]{0,2}[$\u00a3\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF)\s?(?P<digits>.+)"
    ),
    re.compile(r"(?P<sign>)(?P<digits>.*\d)\s?(?P<unit>[^\d\s.,:+-]{1,10}\.?)"),
)


def is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _MISSING
    return cell is None or (isinstance(cell, numbers.Real) and cell != cell)


class NumberStyle(Options):
    """How train writes a column's numbers."""

    mark: Mark | None = option("The decimal mark, if any number showed it.", default=None)
    dialect: Mark | None = option("The mark that the file's delimiter suggested.", default=None)
    is_whole: bool = option("Whether the mark is the other columns', as this one has none.", default=False)
    unit: str = option("What stands beside each number, such as %.", default="")


@final
class NumberReader:
    """Reads one column. A missing value is NaN, and what is no number raises ValueError for the user.

    Without a `trained` style, a file's first numbers decide its decimal mark, and the very first the unit.
    With one, no number's value depends on another's, unless train had no decimals, and then with a warning.
    The columns of a field share `marks`, the latest decimal mark in each file.
    """

    def __init__(
        self, decimal: Mark | None, trained: NumberStyle | None = None, marks: dict[str, Mark] | None = None
    ) -> None:
        self._marks = {} if marks is None else marks
        self._declared = decimal
        self._trained = trained
        self._where = Where()
        self._dialect: Mark | None = None
        self._seen: Mark | None = None  # in this file
        self._unit = trained and trained.unit
        self._first_with_unit = ""
        self._found = NumberStyle()
        self._warned: set[str] = set()

    @property
    def style(self) -> NumberStyle:
        """What the numbers so far have shown."""
        return NumberStyle(mark=self._found.mark, dialect=self._found.dialect, unit=self._unit or "")

    def enter(self, where: Where, dialect: Mark | None) -> None:
        """Call before an example's cells."""
        stands_alone = where.source == RECORDS and self._trained
        if where.source != self._where.source or stands_alone:
            self._seen, self._dialect = None, dialect
        if stands_alone:
            self._marks.clear()
        self._where = where

    def read(self, cell: Any) -> float:
        if cell is None:
            return math.nan
        try:
            value = self._parse(cell) if isinstance(cell, str) else float(cell)
        except OverflowError:
            value = math.inf
        except TypeError:
            raise ValueError(f"{cell!r:.60} is not a number") from None
        if abs(value) > LARGEST:
            raise ValueError(f"{cell!r:.60} is too large for a 32-bit float. Correct it, or leave it empty")
        return value

    def _parse(self, text: str) -> float:
        if self._unit == "":  # nearly every cell takes one of these quick ways
            if text.isdecimal():
                return float(text)
            if self._seen == "." and "_" not in text and not (self._trained and self._trained.mark == ","):
                try:
                    return float(text)
                except ValueError:
                    pass
        plain = _SPACING.sub("", text.strip()).replace("\u2212", "-")
        if plain.lower() in _MISSING or plain.lower() in _TRUTH:
            return _TRUTH.get(plain.lower(), math.nan)
        digits, unit = _without_unit(plain)
        marks = [mark for mark, form in _WITH_MARK.items() if form.fullmatch(digits)]
        if not marks or not any(map(str.isdecimal, digits)):
            raise ValueError(f"{text[:60]!r} is not a number")
        if "." in digits or "," in digits:
            digits = digits.replace(_OTHER[self._decide(digits, marks)], "").replace(",", ".")
        value = float(digits)
        if unit or value:  # a zero needs no unit
            self._check_unit(text, unit)
        return value

    def _check_unit(self, text: str, unit: str) -> None:
        if self._unit is None:
            self._unit, self._first_with_unit = unit, text
        if unit == self._unit:
            return
        if self._trained and not unit:
            self._warn(text, f"has no unit, and is taken to be in {self._unit!r}, as train's numbers are")
            return
        if not self._unit:
            raise ValueError(f"{text[:60]!r} is not a number. Write digits only, without a unit")
        others = "train's numbers are" if self._trained else f"{self._first_with_unit[:60]!r} above it is"
        raise ValueError(f"{text[:60]!r} is not in {self._unit!r}, as {others}. Write all in one unit")

    def _decide(self, text: str, marks: list[Mark]) -> Mark:
        if self._declared:
            mark = self._declared
        elif AMBIGUOUS.fullmatch(text):
            mark = self._resolve(text)
        else:
            mark = marks[0]
        if mark not in marks:
            raise ValueError(f"{text[:60]!r} is not a number when data.decimal is {mark!r}")
        if self._seen not in (None, mark):
            if self._trained and self._trained.mark:
                raise ValueError(
                    f"{text[:60]!r} is read with another decimal mark than the {self._seen!r} above it, so "
                    f"this file is ambiguous. Write its numbers with {self._trained.mark!r}, as train does"
                )
            raise ValueError(
                f"{text[:60]!r} has another decimal mark than the {self._seen!r} above it. {self._remedy}"
            )
        self._seen = self._marks[self._where.source] = mark
        if self._found.mark is None:
            self._found = NumberStyle(mark=mark, dialect=self._dialect)
        return mark

    def _resolve(self, text: str) -> Mark:
        """The decimal mark for a number such as 1,234."""
        written: Mark = "." if "." in text else ","
        if self._trained and self._trained.mark:
            return self._follow_train(text, written, self._trained.mark, self._trained)
        if seen := self._seen or self._marks.get(self._where.source):
            if self._trained and seen != written:
                self._warn(text, f"is read as thousands, since a number before it has the mark {seen!r}")
            return seen
        if written == "," != self._dialect:
            raise ValueError(f"the comma in {text!r} may mark decimals or thousands. {self._remedy}")
        if written == "." and self._dialect == ",":
            self._warn(text, f"is read with a decimal point, but may be thousands. {self._remedy}")
        return written

    def _follow_train(self, text: str, written: Mark, mark: Mark, style: NumberStyle) -> Mark:
        # A file with another delimiter than train's comes from another locale.
        is_foreign = self._dialect not in (None, mark, style.dialect)
        if is_foreign and (written != mark or style.is_whole):
            reason = f"as the file's delimiter suggests, though train has {mark!r}"
            self._warn(text, f"is read with the decimal mark {_OTHER[mark]!r}, {reason}")
            return _OTHER[mark]
        if is_foreign or self._marks.get(self._where.source, mark) != mark:
            self._warn(
                text, f"is read with train's decimal mark, {mark!r}, though this file suggests another"
            )
        return mark

    @property
    def _remedy(self) -> str:
        """A trained model takes no options."""
        return "Write numbers without thousands separators" if self._trained else "Set data.decimal"

    def _warn(self, text: str, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(f"{self._where}: {text[:60]!r} {message}.")


def _without_unit(text: str) -> tuple[str, str]:
    for form in _WITH_UNIT:
        if match := form.fullmatch(text):
            return match["sign"] + match["digits"], match["unit"]
    return text, ""
