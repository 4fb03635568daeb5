"""The tables of the UCR archive: a class and then a series on each line, with no header."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import final

import numpy as np

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, Evidence, File, Reader, Request, is_blank
from lodtrain.lod import Array

_COLUMNS = ["target", "series"]
_SEPARATOR = re.compile(r" *[\t,] *| +")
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
            if not is_blank(line.replace(",", "")):
                yield Example(header, _case(line), where)

    def recognise(self, file: File, request: Request) -> Evidence:
        if not {*map(str, request.columns)} <= {*_COLUMNS, "label", "0"}:
            return Evidence.NONE
        cases = [_case(line) for line in file.sample() if not is_blank(line.replace(",", ""))]
        width = min((len(steps) for _, steps in cases), default=0)
        try:
            table = np.array([steps[:width] for _, steps in cases], np.float64)
        except ValueError:
            return Evidence.NONE
        classes = {target for target, _ in cases}
        are_classes = 1 < len(classes) <= max(2, len(cases) / 2) and all(map(_CLASS.fullmatch, classes))
        fits = are_classes and width >= _FEWEST_STEPS and _are_series(table, len(classes))
        return Evidence.CONTENT if fits else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        return Description(list(_COLUMNS), types={"target": "label"})

    def for_prediction(self, file: File, request: Request) -> Reader:
        named = super().for_prediction(file, request)
        return named if file.first_line().lstrip().startswith(("{", "[")) else self


def _case(line: str) -> tuple[str, list[str]]:
    """The archive pads a short series with NaN, and its older files write class 1 as 1.0e+00."""
    target, *steps = _SEPARATOR.split(line.strip(" \t\r"))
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
