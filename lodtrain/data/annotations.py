"""Character spans, in the forms in which labelling tools export them.

doccano       [0, 4, "LOC"]   or   {"start_offset": 0, "end_offset": 4, "label": "LOC"}
Prodigy       {"start": 0, "end": 4, "label": "LOC"}
Label Studio  {"start": 0, "end": 4, "text": "Oslo", "labels": ["LOC"]}, which its full export
              nests as [{"result": [{"value": ...}]}], with an entry for each person who saw the text
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data.cells import as_text, normalized, written_list
from lodtrain.data.segments import Segments

_FORMS = 'Write a span as {"start": 0, "end": 4, "label": "LOC"} or as [0, 4, "LOC"]'


class Annotation(NamedTuple):
    """`quoted` is the span's text, if the file repeats it."""

    start: int
    end: int
    label: str
    quoted: str | None = None

    def fits(self, text: str) -> bool:
        """Tools trim the quoted text, and Label Studio spells out its line ends."""
        if not 0 <= self.start <= self.end <= len(text):
            return False
        return self.quoted is None or _squeezed(self.quoted) == _squeezed(text[self.start : self.end])


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", "").split())


def read_annotations(cell: Any) -> list[Annotation]:
    """Raises ValueError, with a message for the user, if the cell holds anything else."""
    entries = _entries(cell)
    if any(isinstance(entry, Mapping) and "result" in entry for entry in entries):
        versions = submitted(entries) or [{"result": []}]
        final = next((version for version in versions if version.get("ground_truth")), versions[-1])
        values = (result.get("value") for result in _entries(final["result"]) if isinstance(result, Mapping))
        # A result may also be a relation, or a choice for the whole text.
        entries = [value for value in values if isinstance(value, Mapping) and "labels" in value]
    return [annotation for entry in entries for annotation in _annotations(entry)]


def submitted(cell: Any) -> list[Mapping[str, Any]]:
    """Label Studio's annotations of one task, less those where the task was skipped."""
    versions = (entry for entry in _entries(cell) if isinstance(entry, Mapping) and "result" in entry)
    return [version for version in versions if not version.get("was_cancelled")]


def _entries(cell: Any) -> Sequence[Any]:
    if isinstance(cell, str):
        cell = written_list(cell.strip())
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    if isinstance(cell, Mapping) or as_text(cell):
        raise ValueError(f"expected a list of spans, but got {cell!r:.60}. {_FORMS}")
    return []


def _annotations(entry: Any) -> Iterator[Annotation]:
    start = end = labels = quoted = None
    if isinstance(entry, Mapping):
        if entry.get("answer") in ("reject", "ignore"):
            return
        start, end = (entry.get(key, entry.get(f"{key}_offset")) for key in ("start", "end"))
        labels, quoted = entry.get("label", entry.get("labels")), entry.get("text")
    elif isinstance(entry, list | tuple) and len(entry) == 3:
        start, end, labels = entry
    listed = labels if isinstance(labels, list) else [labels]
    names = [normalized(" ".join(as_text(label).split())) for label in listed]
    if not (isinstance(start, Integral) and isinstance(end, Integral) and names and all(names)):
        raise ValueError(f"{entry!r:.80} is no span. {_FORMS}")
    for name in names:
        yield Annotation(int(start), int(end), name, quoted if isinstance(quoted, str) else None)


def from_utf16(annotations: Sequence[Annotation], text: str) -> list[Annotation]:
    """JavaScript counts most emoji as two characters, and so do tools that run in a browser."""
    units = list(accumulate((1 + (character > "\uffff") for character in text), initial=0))

    def place(offset: int) -> int:
        return bisect_left(units, offset) if offset >= 0 else offset

    return [span._replace(start=place(span.start), end=place(span.end)) for span in annotations]


def plausibility(annotations: Sequence[Annotation], segments: Segments) -> tuple[int, int]:
    """How many spans fit the text, and how many of their ends are those of tokens."""
    starts, ends = {start for start, _ in segments.offsets}, {end for _, end in segments.offsets}
    return (
        sum(span.fits(segments.text) for span in annotations),
        sum((span.start in starts) + (span.end in ends) for span in annotations),
    )
