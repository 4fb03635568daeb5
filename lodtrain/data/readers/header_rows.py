"""Which of a table's first rows name its columns, judged by the rows below them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

from lodtrain.data.cells import words
from lodtrain.data.example import folded

Row: TypeAlias = Sequence[str]

TEXT_NAMES = ("text", "sentence", "review", "message")
SENTENCE_NAMES = (*TEXT_NAMES, "sentences", "tokens", "words")
TOKEN_NAMES = ("word", "words", "token", "tokens", "form", "text")
TARGET_NAME = re.compile(
    r"(.*_)?(labels?|targets?|class|y|category|sentiment|intent|topic|outcome|churn(ed)?|rating|score|tags?)"
)
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")
# What a column of numbers may hold in place of one.
_NO_WORD = re.compile(r"|[-?.]|#?n/?a|nan|null|none|[-+]?inf|true|false", re.I)
_DATE_START = re.compile(r"\d{1,4}[-/.:]\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Z][a-z]{2}[- ]\d\d?,? ?\d\d")
_MOST_HEADER_ROWS = 3


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_figure(cell: str) -> bool:
    """A number, a date or a time."""
    return is_number(cell) or bool(_DATE_START.match(cell))


def header_index(rows: Sequence[Row], most_titles: int) -> int | None:
    """The row that names the columns, or None if the table starts with data."""
    # A title fills fewer cells than the rows below it, even where a spreadsheet has padded it.
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    enough = min(usual, max(2, usual // 2 + 1))
    start = next((index for index, count in enumerate(filled[:most_titles]) if count >= enough), 0)
    best = start
    for index in range(start + 1, min(start + _MOST_HEADER_ROWS, len(rows) - 1)):
        if filled[index] >= enough and _names_better(rows[index], rows[best], rows[index + 1 :]):
            best = index
    return best if _is_header(rows[best], rows[best + 1 :]) else None


def count_subheaders(rows: Sequence[Row]) -> int:
    """How many of the rows below a header say more about the columns, as a row of units does."""
    top = 0
    while top < min(_MOST_HEADER_ROWS, len(rows)) and not any(map(is_figure, rows[top])):
        top += 1
    data = rows[top:]
    for count, row in enumerate(rows[:top]):
        figures = [cell for index, cell in enumerate(row) if cell and _holds(is_figure, data, index)]
        names_index = figures == [row[0]] and not any(row[1:])  # as pandas writes below several header rows
        is_all_above_figures = len(figures) == sum(map(bool, row))
        over_numbers = _words_above_numbers(row, data)
        if not (over_numbers > 1 or (over_numbers and is_all_above_figures) or names_index):
            return count
    return top


def lacks_row_names(header: Row, rows: Sequence[Row], delimiter: str, first_line: str) -> bool:
    """Whether each row starts with a name of its own, which the header has no cell for. R writes that."""
    if not rows or any(len(row) != len(header) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    if not _are_distinct(_column(rows, 0)):
        return False
    if first_line.startswith('"') and rows[0][0].isdecimal():
        return True
    if len(rows) < 3 or folded(header[0]).endswith("id"):
        return False
    if delimiter != "," or first_line.startswith('"'):
        return True
    # An unquoted comma may as well be part of a text or of a number.
    has_decimal_comma = any(left.isdecimal() and right.isdecimal() for left, right in pairwise(rows[0]))
    return all(row[0].isdecimal() for row in rows) and ", " not in first_line and not has_decimal_comma


def _is_header(row: Row, below: Sequence[Row]) -> bool:
    if _is_unlike(row, below) or _is_numbered(row, below):
        return True
    # A name may be among its column's words, as Store is above Store 1.
    above_figures = sum(
        not _NO_WORD.fullmatch(cell) and _holds(is_figure, below, index) for index, cell in enumerate(row)
    )
    if above_figures > 1 and not any(map(is_figure, row)):
        return True
    # Other names may be numbers too, such as wavelengths. Then one word or an index must give the row away.
    has_index = not row[0] and all(row[1:]) and len(below) > 1 and _are_distinct(_column(below, 0))
    return (has_index or _words_above_numbers(row, below) > 0) and _is_unlike(_without_numbers(row), below)


def _without_numbers(row: Row) -> Row:
    return ["" if is_number(cell) else cell for cell in row]


def _names_better(row: Row, above: Row, below: Sequence[Row]) -> bool:
    """Whether a row names the columns, and the one above only says which belong together."""

    def distinct(names: Row) -> int:
        return len(set(filter(None, names[1:])))  # the first may be an index's, which has no name

    def rank(names: Row) -> tuple[int, int]:
        return sum(map(_is_usual_name, names)), distinct(names)

    if rank(row) <= rank(above) or not _is_unlike(row, below):
        return False
    spans_columns = distinct(above) < len(row) - 1
    return spans_columns or all(map(_is_usual_name, row)) or _words_above_numbers(row, below) > 0


def _is_unlike(row: Row, below: Sequence[Row]) -> bool:
    """Whether no cell of a row could pass for one of those below it."""
    below = [other for other in below if other != row]
    for index, cell in enumerate(row):
        if not cell or _is_usual_name(cell):
            continue
        others = _column(below, index)
        vocabulary = {word for other in others for word in words(other)}
        is_made_of_them = len(vocabulary) < 300 and vocabulary.issuperset(words(cell))
        if is_number(cell) or cell in others or is_made_of_them or len(words(cell)) > 6:
            return False
    return True


def _is_numbered(row: Row, below: Sequence[Row]) -> bool:
    """Whether the names count up, as years do, and the columns of a DataFrame that was given none."""
    numbered = [index for index, cell in enumerate(row) if is_number(cell)]
    if len(numbered) < 2 or not all(row[index].isdecimal() and len(row[index]) < 10 for index in numbered):
        return False
    if any(int(row[right]) != int(row[left]) + 1 for left, right in pairwise(numbered)):
        return False
    if not _is_unlike(_without_numbers(row), below):
        return False
    # Whole numbers may count up by chance, but not for long.
    return len(numbered) > 4 or not all(_holds(str.isdecimal, below, index) for index in numbered)


def _words_above_numbers(row: Row, below: Sequence[Row]) -> int:
    return sum(
        not is_number(cell) and not _NO_WORD.fullmatch(cell) and _holds(is_number, below, index)
        for index, cell in enumerate(row)
    )


def _holds(test: Callable[[str], bool], rows: Sequence[Row], index: int) -> bool:
    """Whether nearly all values of a column pass a test. A few may be a second header's, or mistakes."""
    values = [cell for cell in _column(rows, index) if not _NO_WORD.fullmatch(cell)]
    return len(values) > 2 and sum(map(test, values)) >= 0.9 * len(values)


def _are_distinct(cells: Sequence[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _is_usual_name(cell: str) -> bool:
    name = folded(cell)
    is_target = len(name) > 1 and " " not in cell and bool(TARGET_NAME.fullmatch(name))
    return is_target or name in (*TEXT_NAMES, "id", "time", "date")


def _column(rows: Sequence[Row], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]
