"""Wide tables: a series runs across each row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lodtrain.data.example import Column, Example, Header
from lodtrain.data.numbers import is_missing
from lodtrain.data.options import DataOptions
from lodtrain.errors import UserError

MADE = ("row", "time", "value")


def in_file(columns: list[Column], options: DataOptions) -> list[Column]:
    """The columns that a file needs, for its examples to have these."""
    if options.wide is None:
        return columns
    return list(dict.fromkeys([*(column for column in columns if column not in MADE), *options.wide.columns]))


def lengthened(examples: Iterable[Example], options: DataOptions, columns: list[Column]) -> Iterator[Example]:
    """With just these columns. Under `group_by` each step is a row, so a series can go on in another file."""
    assert options.wide
    others = [column for column in columns if column not in MADE]
    own, header, span = None, Header([]), slice(0)
    for example in examples:
        if not example.header.matches(options.wide.first) and example.header.matches("value"):
            yield example  # a record that has its series ready-made
            continue
        if example.header is not own:
            own, span = example.header, _span(example, options)
            header = Header([*map(str, others), *MADE], 0, own.decimal)
        names, values = own.names[span], example.cells[span]
        filled = [place for place, cell in enumerate(values) if not is_missing(cell)]
        if not filled:
            raise UserError("this row's series has no value. Fill it in, or remove the row", example.where)
        steps = slice(filled[0], filled[-1] + 1)  # series of unequal length leave cells empty
        cells = [*(example[column] for column in others), str(example.where)]
        if options.group_by is None:
            yield Example(header, [*cells, names[steps], list(values[steps])], example.where)
        else:
            for step in zip(names[steps], values[steps], strict=True):
                yield Example(header, [*cells, *step], example.where)


def _span(example: Example, options: DataOptions) -> slice:
    assert options.wide
    header = example.header
    first, *last = (header.index(column, example.where, "data.wide") for column in options.wide.columns)
    if last and last[0] < first:
        raise options.wide.error("this column stands before the first. Swap the two", "last")
    return slice(first, last[0] + 1 if last else header.positional or len(header.names))
