"""The `spans` field: labelled stretches of a text, held as a BIO tag for each of its tokens.

Tags cannot show a span that overlaps another or cuts a token, but scores must count it. So a token at which
one starts carries a note after its tag, which lists the true spans that start there.
"""

from __future__ import annotations

import dataclasses
import json
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from lodtrain.data.annotations import Annotation, from_utf16, plausibility, read_annotations, submitted
from lodtrain.data.batch import Batch
from lodtrain.data.blocks import blocks, stacked
from lodtrain.data.example import Example
from lodtrain.data.fields.base import FieldOptions
from lodtrain.data.fields.symbols import SymbolCollector, SymbolField, SymbolOptions
from lodtrain.data.fields.tokens import find_over
from lodtrain.data.raw import Raw
from lodtrain.data.segments import Segmenter, Segments
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.errors import Where, log
from lodtrain.lod import Indices, LoDTensor, tensor
from lodtrain.options import option

_NOTICES = {
    "cut": "span(s) begin or end inside a token. Training widens them, and scores count them as missed",
    "overlap": "span(s) overlap a longer one. Training leaves them out, and scores still count them",
    "blank": "span(s) hold no token, and are left out",
    "utf16": "example(s) have offsets that count an emoji as two characters (see `offsets`)",
    "versions": "example(s) were annotated more than once. The ground truth is read, or else the last",
}


class Spans(SymbolOptions, type="spans"):
    """Labelled character spans of a text, as doccano, Label Studio and Prodigy export them."""

    tags_steps = True
    holds_spans = True

    over: str = option("The tokens field whose text the offsets point into.")
    offsets: Literal["auto", "characters", "utf16"] = option(
        "What they count. auto takes utf16 for a text whose spans fit better so.", default="auto"
    )
    tagged: Segmenter | None = None  # no option: `beside` looks `over` up

    @property
    def lod_level(self) -> int:
        return 1

    def beside(self, name: str, fields: Mapping[str, FieldOptions], root: Path) -> Spans:
        return dataclasses.replace(self, tagged=find_over(self, self.over, fields))

    def segmenter(self, name: str) -> Segmenter | None:
        return self.tagged

    def check_as_steps(self) -> None:
        raise self.error("spans point into one text, but each row is one step here. Use type tags")

    def collector(self, name: str, width: int | None) -> SymbolCollector:
        return _SpanCollector(name, self)

    def _numbered(self, counts: Mapping[str, int]) -> Vocabulary:
        labels = sorted({_tag(symbol)[2:] for symbol in counts} - {""})
        if not labels:
            raise self.error("no example of train has a span. Is its column the right one?")
        return Vocabulary(["O", *(f"{letter}-{label}" for label in labels for letter in "BI")])

    def field(self, name: str, fitted: Vocabulary, steps: int | None) -> SpansField:
        return SpansField(name, self, fitted, steps)


def _tag(symbol: str) -> str:
    return symbol.partition("\t")[0]


class _Placed(NamedTuple):
    """A span, and the tokens that it touches."""

    span: Annotation
    first: int
    stop: int
    is_exact: bool


class _SpanCollector(SymbolCollector):
    def __init__(self, name: str, options: Spans) -> None:
        super().__init__(name, options.columns(name), levels=1)
        assert options.tagged
        self._tagged = options.tagged
        self._counting = options.offsets
        self._noticed = Counter[str]()
        self._first: dict[str, tuple[Where, str]] = {}

    def add(self, example: Example) -> None:
        segments = self._tagged(example)
        placed = self._place(self._read(example, segments), segments, example)
        symbols = ["O"] * len(segments.offsets)
        noted = set()
        for span, first, stop, is_exact in sorted(
            placed, key=lambda one: (one.first - one.stop, not one.is_exact)
        ):
            self._places.setdefault(f"B-{span.label}", example.where)
            is_free = all(symbol == "O" for symbol in symbols[first:stop])
            if is_free:
                symbols[first:stop] = [f"B-{span.label}", *[f"I-{span.label}"] * (stop - first - 1)]
            if not (is_free and is_exact):
                self._notice("overlap" if is_exact else "cut", example, segments.text[span.start : span.end])
                noted.add(first)
        for first in noted:
            true = [
                (one.span.label, (one.stop - first) * one.is_exact) for one in placed if one.first == first
            ]
            symbols[first] += f"\t{json.dumps(true)}"
        self.lengths[0].append(len(symbols))
        self.extend(symbols)

    def _read(self, example: Example, segments: Segments) -> list[Annotation]:
        """With offsets in characters."""
        cell, text = example[self.columns[0]], segments.text
        spans = read_annotations(cell)
        if len(submitted(cell)) > 1:
            self._notice("versions", example, text)
        if (
            self._counting != "characters"
            and not text.isascii()
            and (moved := from_utf16(spans, text)) != spans
        ):
            if self._counting == "utf16":
                spans = moved
            elif plausibility(moved, segments) > plausibility(spans, segments):
                self._notice("utf16", example, text)
                spans = moved
        for span in spans:
            if not span.fits(text):
                raise ValueError(_misfit(span, text))
        return spans

    def _place(self, spans: Iterable[Annotation], segments: Segments, example: Example) -> list[_Placed]:
        """Space at a span's ends is a slip of the mouse, and a span that is listed twice is one."""
        starts, ends = [start for start, _ in segments.offsets], [end for _, end in segments.offsets]
        placed = set()
        for span in spans:
            first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
            if first >= stop or span.start == span.end:
                self._notice("blank", example, segments.text[span.start : span.end])
                continue
            start, end = max(span.start, starts[first]), min(span.end, ends[stop - 1])
            is_exact = (start, end) == (starts[first], ends[stop - 1])
            placed.add(_Placed(Annotation(start, end, span.label), first, stop, is_exact))
        return sorted(placed)

    def _notice(self, kind: str, example: Example, text: str) -> None:
        self._noticed[kind] += 1
        self._first.setdefault(kind, (example.where, text))

    def finish(self) -> Raw:
        for kind, count in self._noticed.items():
            where, text = self._first[kind]
            log.warning(
                f"{where}: {self.name!r}: {count:,} {_NOTICES[kind]}. The first is here: {text[:40]!r}"
            )
        return super().finish()


def _misfit(span: Annotation, text: str) -> str:
    named = f"the span from {span.start} to {span.end}"
    if span._replace(quoted=None).fits(text):
        problem = (
            f"{named} quotes {span.quoted!r:.60}, but the text has {text[span.start : span.end]!r:.60} there"
        )
    else:
        problem = f"{named} does not lie in its text of {len(text):,} characters"
    return (
        f"{problem}. Offsets count characters from 0, up to but not including the end. Was the text edited?"
    )


class SpansField(SymbolField):
    """A dataset has a second column, with the id of the token's note, or 0. Notes follow the unseen tags."""

    options: Spans
    is_packed = True

    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        tags, unseen = super().encode(raw._replace(symbols=list(map(_tag, raw.symbols))))
        notes = [symbol.partition("\t")[2] for symbol in raw.symbols]
        distinct = sorted(set(notes) - {""})
        ids = {note: id_ for id_, note in enumerate(distinct, len(self.vocabulary) + len(unseen))}
        table = np.array([ids.get(note, 0) for note in notes], tags.rows.dtype)
        pairs = zip(blocks(tags.rows), blocks(raw.values.rows), strict=True)
        rows = stacked(np.column_stack([block, table[symbols]]) for block, symbols in pairs)
        return tensor(rows, tags.levels), unseen + distinct

    def finish(self, taken: LoDTensor, unseen: Sequence[str] = ()) -> tuple[LoDTensor, Indices]:
        return tensor(taken.rows[:, :1].copy(), taken.levels), taken.rows[:, 1]

    def untagged_spans(self, batch: Batch) -> dict[int, list[tuple[str, int]]]:
        rows = np.flatnonzero(batch.missed[self.name])
        notes = self.names(batch.missed[self.name][rows], batch.unseen[self.name])
        return dict(zip(rows.tolist(), map(json.loads, notes), strict=True))

    def survey(self, batches: Iterable[Batch]) -> dict[str, Any]:
        """The spans of each label that the tags hold."""
        tags = super().survey(batches)["classes"]
        labels = {tag[2:]: count for tag, count in tags.items() if tag.startswith("B-")}
        new = [label for label in labels if f"B-{label}" not in self.vocabulary.ids]
        return {"classes": labels, "not_in_train": new}
