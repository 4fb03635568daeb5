"""The .ts files of the UEA and UCR archives: a case a line, `:` between channels and `,` between steps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, final

import numpy as np

from lodtrain.data.example import Case, Example, Header
from lodtrain.data.numbers import LARGEST
from lodtrain.data.readers.base import Description, Evidence, File, Lines, Reader, Request
from lodtrain.errors import UserError, Where, log
from lodtrain.lod import Array

_CHANNEL_END = re.compile(r":(?![^()]*\))")  # a timestamp holds colons of its own
_STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")


@final
class Ts(Reader, format="ts"):
    """A case of a UEA file is an example."""

    extensions = (".ts",)
    options = ()

    def read(self, file: File, request: Request) -> Iterator[Example]:
        labelled = _target_type(file) is not None
        header = Header(["series", "target"], 2) if labelled else Header(["series"], 1)
        gaps, first_gap = 0, Where()
        for where, line in _cases(file):
            channels = _CHANNEL_END.split(line) if "(" in line else line.split(":")
            if labelled and len(channels) < 2:
                raise UserError("no target follows the last ':', though the header promises one", where)
            target = [channels.pop()] if labelled else []
            series = _stamped(channels, where) if "(" in channels[0] else _plain(channels, where)
            if (np.abs(series) > LARGEST).any():
                raise UserError("a value is too large for a 32-bit float. Correct it, or write ?", where)
            if missing := int(np.isnan(series).sum()):
                gaps, first_gap = gaps + missing, first_gap if gaps else where
            yield Example(header, [series.view(Case), *target], where)
        if gaps:
            log.warning(
                f"{first_gap}: {gaps} value(s) are missing, first here. Unless the field sets `missing`, "
                "each takes the value before it, or else the mean of train"
            )

    def recognise(self, file: File, request: Request) -> Evidence:
        has_data_line = any(line.strip().lower() == "@data" for line in file.sample())
        return Evidence.CONTENT if has_data_line else Evidence.NONE

    def describe(self, file: File, request: Request) -> Description:
        stated = _target_type(file)
        return (
            Description(["series", "target"], types={"target": stated}) if stated else Description(["series"])
        )


def _target_type(file: File) -> Literal["label", "number"] | None:
    """What the header says that each case ends with."""
    for _, line in file.peek():
        statement = line.lower().split()[:2]
        if statement == ["@classlabel", "true"]:
            return "label"
        if statement == ["@targetlabel", "true"]:
            return "number"
        if statement and statement[0][0] not in "#%@":
            break
    return None


def _cases(file: File) -> Lines:
    started = False
    for where, line in file.lines():
        line = line.strip()
        if not line or line[0] in "#%":
            continue
        if line[0] == "@":
            started |= line.lower().split()[0] == "@data"
        elif started:
            yield where, line
        else:
            raise UserError("a .ts file has @ headers, and then @data before its first case", where)


def _numbers(texts: list[str], where: Where) -> list[float]:
    try:
        return [np.nan if text.strip() == "?" else float(text) for text in texts]
    except ValueError as error:
        raise UserError(f"{str(error)[:100]}. Write ? for a missing value", where) from None


def _plain(channels: list[str], where: Where) -> Array:
    values = [_numbers(channel.split(",") if channel.strip() else [], where) for channel in channels]
    if len(lengths := {len(channel) for channel in values}) > 1:
        raise UserError(f"its channels have {min(lengths)} to {max(lengths)} steps. Pad them with ?", where)
    return np.array(values, np.float64).T


def _stamped(channels: list[str], where: Where) -> Array:
    """A step for each time that any channel has; a channel without a value then has a gap."""
    readings = []
    for channel in channels:
        if _STAMPED.sub("", channel).strip(", "):
            raise UserError("expected steps such as (0,1.5),(1,2.5)", where)
        pairs = _STAMPED.findall(channel)
        values = _numbers([value for _, value in pairs], where)
        readings.append(dict(zip((time.strip() for time, _ in pairs), values, strict=True)))
        if len(readings[-1]) < len(pairs):
            raise UserError("a channel has two values for one timestamp", where)
    times = list(dict.fromkeys(time for channel in readings for time in channel))
    if any(list(channel) != times for channel in readings):
        times.sort(key=lambda time: (len(time), time))  # right for whole numbers and for ISO dates
    return np.array([[channel.get(time, np.nan) for time in times] for channel in readings], np.float64).T
