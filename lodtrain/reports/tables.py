"""A head's confusion matrix and worst mistakes, as HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lodtrain.data import Field
from lodtrain.lod import Array
from lodtrain.reports.charts import key, traces
from lodtrain.reports.markup import Content, Markup, clipped, table, tag
from lodtrain.reports.mistakes import Findings, Mistake

_MOST_CLASSES, _MOST_STEPS, _MOST_LETTERS, _MOST_CHANNELS = 24, 60, 300, 3
_MOST_HEADER_LETTERS = 70  # with more, the names over a matrix stand upright


def _class_labels(pairs: Counter[tuple[str, str]]) -> dict[str | None, str]:
    """The heading of each class that is shown, in order. The rarest are gathered under None."""
    totals = Counter({predicted: 0 for _, predicted in pairs})
    for (true, _), count in pairs.items():
        totals[true] += count
    shown = sorted(totals, key=lambda name: (-totals[name], name))[:_MOST_CLASSES]
    shown.sort(key=lambda name: (len(name) if name.isdecimal() else 0, name))  # 9 comes before 10
    labels: dict[str | None, str] = {name: name for name in shown}
    if len(totals) > len(shown):
        labels[None] = f"({len(totals) - len(shown):,} rarer)"
    return labels


def confusion_matrix(pairs: Counter[tuple[str, str]]) -> Markup:
    """Rows are true classes, and a cell is shaded by its share of the row."""
    labels = _class_labels(pairs)
    counts = Counter[tuple[str | None, str | None]]()
    right = Counter[str | None]()
    for (true, predicted), count in pairs.items():
        row = true if true in labels else None
        counts[row, predicted if predicted in labels else None] += count
        right[row] += count * (true == predicted)

    def cells(true: str | None) -> Iterator[Markup]:
        total = sum(counts[true, predicted] for predicted in labels)
        yield tag("th", clipped(labels[true], 28), title=labels[true], scope="row")
        for predicted, label in labels.items():
            if not (count := counts[true, predicted]):
                yield tag("td")
                continue
            kind = "mixed" if true is predicted is None else "right" if true == predicted else "wrong"
            hint = f"{labels[true]} taken for {label}: {count / total:.1%}"
            yield tag(f"td.{kind}", f"{count:,}", style=f"--share:{(count / total) ** 0.5:.2f}", title=hint)
        yield tag("td.recall", f"{right[true] / total:.1%}" if total else None)

    is_wide = sum(max(len(label), 4) for label in labels.values()) > _MOST_HEADER_LETTERS
    header = (
        tag("th.upright" if is_wide else "th", tag("span", clipped(label, 28)), title=label, scope="col")
        for label in labels.values()
    )
    top = tag("tr", tag("th.corner", "true ↓ predicted →"), header, tag("th.recall", "recall"))
    rows = (tag("tr", cells(true)) for true in labels)
    return tag("div.wide", tag("table.matrix.few" if len(labels) <= 10 else "table.matrix", top, rows))


def mistakes_table(findings: Findings, mistakes: Sequence[Mistake]) -> Markup:
    if not mistakes:
        return tag("p", "There are none.")
    header, cells = _LAYOUTS[findings.view.layout]
    rows: list[list[Content | float]] = [
        [mistake.example + 1, *cells(mistake, findings.field), mistake.severity] for mistake in mistakes
    ]
    return table(["example", *header, findings.measure], rows)


def _text_cells(mistake: Mistake, field: Field) -> list[Content]:
    return [_inputs(mistake), _answer(mistake.true, field), _answer(mistake.predicted, field)]


def _tag_cells(mistake: Mistake, field: Field) -> list[Content]:
    return [[_inputs(mistake), _tagged(mistake)]]


def _curve_cells(mistake: Mistake, field: Field) -> list[Content]:
    return [_inputs(mistake), _channels(mistake)]


class _Layout(NamedTuple):
    """The columns between an example's number and its severity."""

    header: list[Content]
    cells: Callable[[Mistake, Field], list[Content]]


_LAYOUTS = {
    "text": _Layout(["input", "true", "predicted"], _text_cells),
    "tags": _Layout(
        [["tokens, with the ", tag("ins", "true"), " and the ", tag("del", "predicted"), " tag"]], _tag_cells
    ),
    "curves": _Layout(["input", [key("true", 0), " ", key("predicted", 1)]], _curve_cells),
}


def _inputs(mistake: Mistake) -> Content:
    return [tag("div.text", clipped(caption, _MOST_LETTERS)) for caption in mistake.inputs]


def _channels(mistake: Mistake) -> Content:
    def channels(series: Sequence[Any]) -> Array:
        return np.array([np.ravel(step) for step in series], np.float64).T

    if not len(mistake.true):
        return None
    true, predicted = channels([*mistake.past, *mistake.true]), channels(mistake.predicted)
    band = list(map(channels, mistake.band))
    return [
        traces(true[channel], predicted[channel], [edge[channel] for edge in band])
        for channel in range(min(len(true), _MOST_CHANNELS))
    ]


def _answer(value: object, field: Field) -> Markup:
    return tag("bdi", clipped(field.written(value), 100))


def _tagged(mistake: Mistake) -> Markup:
    """A long sequence is shown from just before its first wrong tag."""
    tokens = mistake.steps or ["·"] * len(mistake.true)
    steps = list(zip(tokens, mistake.true, mistake.predicted, strict=True))
    first = next(place for place, (_, true, predicted) in enumerate(steps) if true != predicted)
    start = max(min(first - 5, len(steps) - _MOST_STEPS), 0)
    parts: list[Content] = ["… " if start else None]
    for token, true, predicted in steps[start : start + _MOST_STEPS]:
        word = tag("bdi", clipped(token, 40))
        tags = (tag(name, clipped(chosen, 40)) for name, chosen in (("ins", true), ("del", predicted)))
        parts += [word if true == predicted else tag("mark", word, tags), " "]
    return tag("div.tagged", parts, "…" if start + _MOST_STEPS < len(steps) else None)
