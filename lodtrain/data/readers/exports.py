"""The records that labelling tools export: which of them were annotated, and where their columns are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from lodtrain.data.annotations import read_annotations, submitted
from lodtrain.data.example import Column
from lodtrain.data.readers.base import Description
from lodtrain.errors import Where, log

# Prodigy and Label Studio's JSON-MIN write no key for a text without spans. These keys tell their records.
_MARKS = ("answer", "_input_hash", "annotation_id")


def is_task(record: dict[str, Any]) -> bool:
    """Whether it comes from Label Studio's full export, which keeps the columns under `data`."""
    versions = record.get("annotations") if isinstance(record.get("data"), dict) else None
    return isinstance(versions, list) and all(isinstance(one, dict) and "result" in one for one in versions)


def lifted(record: Any) -> Any:
    """A task of Label Studio with its own columns beside the tool's. Anything else stays as it is."""
    is_nested = isinstance(record, dict) and isinstance(record.get("data"), dict)
    return record | record["data"] if is_nested else record


def annotated(records: Iterable[tuple[Where, Any]], columns: Sequence[Column]) -> Iterator[tuple[Where, Any]]:
    """To learn from a text that nobody accepted would be to learn that it has no spans."""
    skipped = []
    for where, record in records:
        if not isinstance(record, dict):
            yield where, record
        elif record.get("answer") in ("reject", "ignore") or (
            is_task(record) and not submitted(record["annotations"])
        ):
            skipped.append(where)
        elif any(mark in record for mark in _MARKS):
            yield where, record | {str(column): [] for column in columns if column not in record}
        else:
            yield where, record
    if skipped:
        log.warning(
            f"{skipped[0]}: left out {len(skipped):,} text(s) that were skipped, rejected or not annotated. "
            "The first is here"
        )


def describe(records: Sequence[dict[str, Any]]) -> Description | None:
    """The columns of an export of spans, if these records are one. The tool's own notes are no columns."""
    if records and all(map(is_task, records)):
        records = [record["data"] | {"annotations": record["annotations"]} for record in records]
    keys = list(dict.fromkeys(key for record in records for key in record))
    spans = [key for key in keys if holds_spans(record.get(key) for record in records)]
    shared = [key for key in keys if all(key in record for record in records)]
    if not spans or not any(isinstance(records[0][key], str) for key in shared):
        return None
    return Description(
        [key for key in keys if key in spans or key in shared], types=dict.fromkeys(spans, "spans")
    )


def holds_spans(cells: Iterable[Any]) -> bool:
    """Whether each cell is a list of spans, and some are not empty. [1, 2, 3] is more likely a step."""
    with suppress(ValueError):
        spans = [(cell, span) for cell in cells for span in read_annotations(cell)]
        return any(not span.label.lstrip("-")[:1].isdecimal() or "start" in str(cell) for cell, span in spans)
    return False
