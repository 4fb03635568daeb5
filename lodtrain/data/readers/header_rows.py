"""Which of a table's first rows name its columns, judged by the rows below them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from lodtrain.data.cells import words
from lodtrain.data.example import folded

Row: TypeAlias = Sequence[str]

TEXT_NAMES = ("text", "sentence", "review", "message")
TARGET_NAME = re.compile(
    r"(.*_)?(labels?|targets?|class|y|category|sentiment|intent|topic|outcome|churn(ed)?|rating|score|tags?)"
)
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?")


def header_index(rows: Sequence[Row], most_titles: int) -> int | None:
    """The row that names the columns, or None if the table starts with data."""
    # A title fills fewer cells than the rows below it, even where a spreadsheet has padded it.
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    enough = min(usual, max(2, usual // 2 + 1))
    start = next((index for index, count in enumerate(filled[:most_titles]) if count >= enough), 0)
    return start if _is_unlike(rows[start], rows[start + 1 :]) else None


def _is_unlike(row: Row, below: Sequence[Row]) -> bool:
    """Whether no cell of a row could pass for one of those below it."""
    below = [other for other in below if other != row]
    for index, cell in enumerate(row):
        if not cell or _is_usual_name(cell):
            continue
        others = _column(below, index)
        vocabulary = {word for other in others for word in words(other)}
        is_made_of_them = len(vocabulary) < 300 and vocabulary.issuperset(words(cell))
        if _NUMBER.fullmatch(cell) or cell in others or is_made_of_them or len(words(cell)) > 6:
            return False
    return True


def _is_usual_name(cell: str) -> bool:
    name = folded(cell)
    is_target = len(name) > 1 and " " not in cell and bool(TARGET_NAME.fullmatch(name))
    return is_target or name in (*TEXT_NAMES, "id", "time", "date")


def _column(rows: Sequence[Row], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row)]
