"""The tables of the UCR archive: a class and then a series on each line, with no header."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import final

import numpy as np

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, Evidence, File, Reader, Request
from lodtrain.errors import UserError
from lodtrain.lod import Array

_COLUMNS = ["target", "series"]
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9].*")
_EXPONENTIAL = re.compile(r"-?\d\.\d+e\+\d+")
_CLASS = re.compile(r"-?\w+(\.0+)?")
_FEWEST_STEPS = 8


@final
class Ucr(Reader, format="ucr"):
    """A line is an example: its class, and then the steps of its series."""

    options = ()

    def read(self, file: File, request: Request) -> Iterator[Example]:
        header = Header(_COLUMNS, len(_COLUMNS))
        for where, line in file.lines():
            if line.strip().strip(","):
                target, steps = _case(line)
                if _FRACTION.fullmatch(target):
                    advice = "Start each line with its class, or with ? where that is unknown"
                    raise UserError(f"{target[:40]!r} is no class. {advice}", where)
                yield Example(header, [target, steps], where)

    def recognise(self, file: File, request: Request) -> Evidence:
        if not {*map(str, request.columns)} <= {*_COLUMNS, "label", "0"}:
            return Evidence.NONE
        cases = [_case(line) for line in file.sample() if line.strip().strip(",")]
        width = min((len(steps) for _, steps in cases), default=0)
        try:
            table = np.array([steps[:width] for _, steps in cases], np.float64)
        except ValueError:
            return Evidence.NONE
        classes = Counter(target for target, _ in cases)
        are_classes = 1 < len(classes) <= max(2, len(cases) / 2) and all(map(_CLASS.fullmatch, classes))
        # A header's first name would be a class of its own.
        fits = are_classes and classes[cases[0][0]] > 1 and width >= _FEWEST_STEPS
        return Evidence.CONTENT if fits and _are_series(table, len(classes)) else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(list(_COLUMNS), types={"target": "label"})

    def for_prediction(self, file: File, request: Request) -> Reader:
        named = super().for_prediction(file, request)
        return named if file.first_line().lstrip().startswith(("{", "[")) else self


def _case(line: str) -> tuple[str, list[str]]:
    """The archive pads a short series with NaN, and its older files write class 1 as 1.0e+00."""
    line = line.strip()
    # What follows the class separates all cells, so a comma among tabs or spaces is a decimal mark.
    separator = next((character for character in line if character in "\t, "), " ")
    target, *steps = (cell.strip() for cell in line.split(separator if separator != " " else None))
    while steps and steps[-1].lower() in ("", "nan"):
        steps.pop()
    return f"{float(target):g}" if _EXPONENTIAL.fullmatch(target) else target, steps


def _are_series(table: Array, classes: int) -> bool:
    """Neighbouring steps share a range, as unrelated columns do not. And no class comes last."""
    low, high = np.fmin.reduce(table), np.fmax.reduce(table)
    overlaps = (low[1:] <= high[:-1]) & (low[:-1] <= high[1:])
    has_class_last = 1 < len(set(table[:, -1])) <= classes
    has_header = (np.diff(table[0]) == 1).all()
    return bool(overlaps.mean() >= 0.9 and not has_class_last and not has_header)
