"""What a reader is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lodtrain.data.example import Column
from lodtrain.data.options import DataOptions
from lodtrain.errors import UserError, Where
from lodtrain.files import Source, read_lines


class Request(NamedTuple):
    """The columns that a file must hold.

    When `predicting`, a blank line is an empty text. `only_input` is then the model's one input column,
    if it has just one and a bare line can stand for it.
    """

    options: DataOptions
    columns: list[Column]
    predicting: bool = False
    only_input: Column | None = None

    def lines(self, source: Source) -> Iterator[tuple[Where, str]]:
        name = str(source)
        for number, line in enumerate(read_lines(source, self.options.encoding), 1):
            yield Where(name, number), line


def is_blank(line: str) -> bool:
    return not line.strip(" \t\r")


def check_line_ends(first_line: str, where: Where) -> None:
    if "\r" in first_line.rstrip():
        raise UserError("its lines end in CR alone. Save it with LF or CRLF line ends", where)
