"""A tagger's answers as spans of the text that it was given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from typing import final

from lodtrain.data import Example, Field
from lodtrain.data.segments import Offsets, Segments, segment
from lodtrain.errors import UserError
from lodtrain.model import Network
from lodtrain.model.heads import Head, Record
from lodtrain.model.heads.base import TAG_MISTAKES

_MOST_JOINED = 8  # pieces of one known word


def heads_in_spans(network: Network, top_k: int | None, layer: str | None, asked: bool) -> list[str]:
    """Those whose target is of type spans, and every tagger if spans are `asked` for."""
    targets = {} if layer else {name: head.field.options for name, head in network.heads.items()}
    taggers = [name for name in targets if network.heads[name].mistake_view is TAG_MISTAKES]
    names = [name for name in taggers if asked or targets[name].holds_spans]
    if asked and not names:
        raise UserError("only a tagger answers in spans: a crf, or a classifier of tags")
    if top_k and names and len(names) == len(targets):
        raise UserError("spans have no top-k. Each has its own probability")
    return names


@final
class SpanLocator:
    """For one head. `fields` are all that the model reads."""

    def __init__(self, head: Head, fields: Mapping[str, Field]) -> None:
        self._head = head.name
        along = [field for name, field in fields.items() if name in head.lineage.along]
        segmenters = [field.options.segmenter(field.name) for field in (head.field, *along)]
        if not any(segmenters):
            raise head.options.error("spans point into a text, and this head tags none. Ask for its tags")
        self._segmenter = next(filter(None, segmenters))
        # A tagger that learned from ready-made words needs the punctuation of a raw text cut off.
        is_alone = {found and found[:2] for found in segmenters[1:]} == {(self._segmenter.column, "words")}
        self._splits = is_alone and not head.field.options.holds_spans
        self._vocabularies = [
            (found.clean, field.vocabulary.ids)
            for field, found in zip(along, segmenters[1:], strict=True)
            if found
        ]

    def prepare(self, example: Example) -> tuple[Example, Segments]:
        """The example as the model should read it, and where its tokens lie."""
        column, segments = self._segmenter.column, self._segmenter(example)
        raw = example.layout.text if example.layout else example[column]
        is_raw = isinstance(raw, str) and (example.layout or raw == segments.text)  # and no written list
        if not (self._splits and is_raw):
            return example, segments
        segments = Segments(str(raw), self._join_known(segment(str(raw), "text")))
        cells = list(example.cells)
        cells[example.header.index(column, example.where)] = list(map(_straight, segments.tokens))
        example = copy(example)
        example.cells = cells
        return example, segments

    def _join_known(self, segments: Segments) -> Offsets:
        """Pieces stay together where train had them as one word, such as U.S. or e-mail."""
        text, pieces = segments
        offsets, first = [], 0
        while first < len(pieces):
            last = first
            for other in range(first + 1, min(first + _MOST_JOINED, len(pieces))):
                if pieces[other][0] != pieces[other - 1][1]:
                    break
                if self._is_known(_straight(text[pieces[first][0] : pieces[other][1]])):
                    last = other
            offsets.append((pieces[first][0], pieces[last][1]))
            first = last + 1
        return offsets

    def _is_known(self, word: str) -> bool:
        return any(clean(word) in known for clean, known in self._vocabularies)

    def locate(self, record: Record, segments: Segments) -> None:
        """Turn the record's spans of tokens into spans of characters."""
        text, offsets = segments
        located = []
        for first, stop, label, probability in map(dict.values, record[self._head]["spans"]):
            start, end = offsets[first][0], offsets[stop - 1][1]
            located.append(
                {
                    "start": start,
                    "end": end,
                    "text": text[start:end],
                    "label": label,
                    "probability": probability,
                }
            )
        record[self._head]["spans"] = located


def _straight(word: str) -> str:
    return word.replace("\u2019", "'")


def prepared(locators: Sequence[SpanLocator], example: Example) -> tuple[Example, list[Segments]]:
    """Heads that tag one column split it alike."""
    found = [locator.prepare(example) for locator in locators]
    return next((read for read, _ in found if read is not example), example), [where for _, where in found]
