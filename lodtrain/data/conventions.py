"""How the data is written. Reading train settles it, and the checkpoint keeps it for every later file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import final

from lodtrain.data.numbers import Mark, NumberReader, NumberStyle
from lodtrain.data.times import Step
from lodtrain.errors import log
from lodtrain.options import Options, option

_MOST_NOTICES = 20  # about one field's values


class Conventions(Options):
    """What a later file may leave open."""

    numbers: dict[str, NumberStyle] = option("By column.", default={})
    date_order: str | None = option("That of order_by, as in '%d %m %Y', if train showed it.", default=None)
    step: Step | None = option("That of order_by, under a window.", default=None)
    written_lists: bool = option("Whether a cell such as ['a', 'b'] is a list of tokens.", default=True)


@final
class Reading:
    """One pass over files or records. A pass over train finds the conventions, and any other follows them."""

    def __init__(self, decimal: Mark | None, conventions: Conventions, is_train: bool) -> None:
        self.written_lists = conventions.written_lists
        self.date_order = None if is_train else conventions.date_order
        self.step = None if is_train else conventions.step
        self.is_train = is_train
        self._decimal = decimal
        self._styles = conventions.numbers
        self._readers: dict[int | str, NumberReader] = {}
        self._marks: dict[Hashable, dict[str, Mark]] = defaultdict(dict)
        self._noticed: dict[str, set[Hashable]] = defaultdict(set)

    def numbers(self, column: int | str, field_columns: Sequence[int | str]) -> NumberReader:
        if column not in self._readers:
            trained = None if self.is_train else self._styles.get(str(column), NumberStyle())
            self._readers[column] = NumberReader(self._decimal, trained, self._marks[tuple(field_columns)])
        return self._readers[column]

    def is_news(self, field: str, subject: Hashable) -> bool:
        """Whether to speak of something: only once, and not of very many things."""
        noticed = self._noticed[field]
        if subject in noticed or len(noticed) == _MOST_NOTICES:
            return False
        noticed.add(subject)
        return True

    def settle(self) -> Conventions:
        """Call after train. A column of whole numbers takes the mark that the other columns agree on."""
        styles = {str(column): reader.style for column, reader in self._readers.items()}
        shown = {(style.mark, style.dialect) for style in styles.values() if style.mark}
        if len(marked := {style.mark: column for column, style in styles.items() if style.mark}) > 1:
            log.warning(
                f"Column {marked['.']!r} is read with a decimal point, and {marked[',']!r} with a decimal "
                "comma. If one of them marks thousands, set data.decimal."
            )
        for column, style in styles.items():
            if style.unit:
                log.info(f"Column {column!r} is read as numbers in {style.unit!r}.")
            if len(shown) == 1:
                ((mark, dialect),) = shown
                styles[column] = replace(style, mark=mark, dialect=dialect, is_whole=not style.mark)
        return Conventions(
            numbers=styles, date_order=self.date_order, step=self.step, written_lists=self.written_lists
        )
