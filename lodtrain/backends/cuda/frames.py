"""Where the values of a loop's step lie in its frame, which is one row of floats for each sequence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.backends.machine import Picks, View
from lodtrain.backends.reference import kernel_roles
from lodtrain.backends.reference.roles import Role


class Span(NamedTuple):
    """Some floats of the frame, and the columns of an array that they stand for."""

    start: int
    width: int
    view: View


@dataclass
class _Region:
    """The columns of one storage's rows that a step uses, counted in floats."""

    rows: View  # as floats, from column 0
    loaded: set[int] = field(default_factory=set)  # read before they are written
    written: set[int] = field(default_factory=set)
    origin: int = 0  # where column 0 would be in the frame


def is_stepped(value: object) -> bool:
    return isinstance(value, View) and value.picks is not Picks.EVERY_ROW


def width_of(view: View) -> int:
    return view.shape[1][2] if len(view.shape) == 2 else 1


@final
class Frame:
    """Views that overlap in their storage do so in the frame too."""

    def __init__(self, body: Sequence[Sequence[Any]]) -> None:
        self._regions: dict[object, _Region] = {}
        for name, *arguments in body:
            operands = zip(arguments, kernel_roles(name), strict=True)
            for view, role in sorted(operands, key=lambda operand: Role.WRITTEN in operand[1]):
                if is_stepped(view):
                    region, columns = self._locate(view)
                    if Role.WRITTEN in role:
                        region.written.update(columns)
                    else:
                        region.loaded.update(set(columns) - region.written)
        self.size = 0  # a multiple of four, as is each region's origin
        for region in self._regions.values():
            used = region.loaded | region.written or {0}
            region.origin = self.size - min(used) // 4 * 4
            self.size = region.origin + max(used) // 4 * 4 + 4

    def start(self, view: View) -> int:
        region, columns = self._locate(view)
        return region.origin + columns.start

    def loads(self, picks: Picks) -> Iterator[Span]:
        return (span for own in self._regions.values() for span in _spans(own, own.loaded, picks))

    def stores(self, picks: Picks) -> Iterator[Span]:
        return (span for own in self._regions.values() for span in _spans(own, own.written, picks))

    def _locate(self, view: View) -> tuple[_Region, range]:
        floats = np.dtype(view.dtype).itemsize // 4
        place, factor, base = view.offset
        stride, width = view.strides[0][2] * floats, width_of(view) * floats
        assert width <= floats or view.strides[1] == (-1, 0, 1), "a step's rows are contiguous"
        column = base * floats % max(stride, 1)
        offset, strides = (place, factor * floats, base * floats - column), ((-1, 0, stride), (-1, 0, 1))
        rows = View(view.storage, "float32", view.picks, offset, view.shape[:1], strides)
        region = self._regions.setdefault((view.storage, view.picks, offset, stride), _Region(rows))
        return region, range(column, column + width)


def _spans(region: _Region, columns: set[int], picks: Picks) -> Iterator[Span]:
    rows = region.rows
    if rows.picks is picks:
        for _, run in groupby(enumerate(sorted(columns)), lambda pair: pair[1] - pair[0]):
            first, *rest = (column for _, column in run)
            offset, width = (*rows.offset[:2], rows.offset[2] + first), 1 + len(rest)
            view = replace(rows, picks=Picks.EVERY_ROW, offset=offset, shape=(*rows.shape, (-1, 0, width)))
            yield Span(region.origin + first, width, view)
