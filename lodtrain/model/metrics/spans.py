"""Reading spans from tags, leniently or strictly, and counting those that match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from lodtrain.lod import Level
from lodtrain.model.metrics.matches import Matches
from lodtrain.model.metrics.schemes import OUTSIDE, Scheme, Span, Tag


def spans_in(tags: Sequence[Tag], strict: Scheme | None = None) -> list[Span]:
    """As the CoNLL script reads them, in any scheme or none: a tag that cannot continue a span begins one.

    With `strict`, only the spans that are tagged just as that scheme would tag them.
    """
    spans: list[Span] = []
    before = OUTSIDE
    for position, tag in enumerate(tags):
        if tag.continues(before):
            spans[-1] = Span(tag.kind, spans[-1].start, position + 1)
        elif tag != OUTSIDE:
            spans.append(Span(tag.kind, position, position + 1))
        before = tag
    if strict is None:
        return spans
    right = strict.write(spans, len(tags))
    return [span for span in spans if tags[span.start : span.end] == right[span.start : span.end]]


def tally_spans(
    true: list[Tag],
    predicted: list[Tag],
    level: Level,
    strict: Scheme | None = None,
    untagged: Mapping[int, Sequence[tuple[str, int]]] = MappingProxyType({}),
) -> Counter[tuple[str, str]]:
    """Counts by (a field of Matches, kind). A right span has the true kind, start and end.

    `untagged` overrules the true tags, as `Field.untagged_spans` says.
    """
    counts = Counter[tuple[str, str]]()
    for rows in level.spans():
        truths, guesses = set(spans_in(true[rows], strict)), set(spans_in(predicted[rows], strict))
        for row in untagged.keys() & range(rows.start, rows.stop) if untagged else ():
            start = row - rows.start
            truths = {span for span in truths if span.start != start}
            # No prediction ends below 0, so a span that cuts a token stays unmatched, and distinct.
            truths.update(
                Span(kind, start, start + length if length else ~place)
                for place, (kind, length) in enumerate(untagged[row])
            )
        for role, spans in zip(Matches._fields, (truths & guesses, guesses, truths), strict=True):
            counts.update((role, span.kind or "span") for span in spans)
    return counts


def span_matches(counts: Counter[tuple[str, str]]) -> Matches:
    return Matches(
        *({kind: n for (counted, kind), n in counts.items() if counted == role} for role in Matches._fields)
    )
