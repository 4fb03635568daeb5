"""A head's confusion matrix and worst mistakes, as HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lodtrain.data import Field
from lodtrain.reports.charts import key, traces
from lodtrain.reports.markup import Content, Markup, clipped, table, tag
from lodtrain.reports.mistakes import Findings, Mistake

_MOST_CLASSES, _MOST_STEPS, _MOST_LETTERS, _MOST_CHANNELS = 24, 60, 300, 3


def confusion_matrix(pairs: Counter[tuple[str, str]]) -> Markup:
    """Rows are true classes, shaded by their share of the row. The rarest are gathered under None."""
    totals = Counter[str]()
    for (true, predicted), count in pairs.items():
        totals.update({true: count, predicted: 0} if true != predicted else {true: count})
    names = sorted(totals, key=lambda name: (-totals[name], name))
    shown = set(names[:_MOST_CLASSES])
    labels: dict[str | None, str] = {
        name: name for name in sorted(shown, key=lambda name: (name.isdecimal() and len(name), name))
    }
    if len(names) > len(shown):
        labels[None] = f"({len(names) - len(shown):,} rarer)"
    counts = Counter[tuple[str | None, str | None]]()
    right = Counter[str | None]()
    for (true, predicted), count in pairs.items():
        row = true if true in shown else None
        counts[row, predicted if predicted in shown else None] += count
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

    upright = ".upright" * (sum(max(len(label), 4) for label in labels.values()) > 70)
    header = (
        tag(f"th{upright}", tag("span", clipped(label, 28)), title=label, scope="col")
        for label in labels.values()
    )
    top = tag("tr", tag("th.corner", "true ↓ predicted →"), header, tag("th.recall", "recall"))
    return tag(
        "div.wide",
        tag("table.matrix" + ".few" * (len(labels) <= 10), top, (tag("tr", cells(true)) for true in labels)),
    )


def mistakes_table(findings: Findings) -> Markup:
    if not findings.mistakes:
        return tag("p", "There are none.")
    field = findings.field
    if findings.view.layout == "curves":
        drawn: list[list[Content | float]] = [
            [mistake.example + 1, _inputs(mistake), _channels(mistake), mistake.severity]
            for mistake in findings.mistakes
        ]
        return table(["example", "input", [key("true", 0), " ", key("predicted", 1)], "loss"], drawn)
    if findings.view.layout == "tags":
        rows: list[list[Content | float]] = [
            [mistake.example + 1, [_inputs(mistake), _tagged(mistake)], mistake.severity]
            for mistake in findings.mistakes
        ]
        legend = ["tokens, with the ", tag("ins", "true"), " and the ", tag("del", "predicted"), " tag"]
        return table(["example", legend, findings.measure], rows)
    return table(
        ["example", "input", "true", "predicted", findings.measure],
        [
            [
                mistake.example + 1,
                _inputs(mistake),
                _answer(mistake.true, field),
                _answer(mistake.predicted, field),
                mistake.severity,
            ]
            for mistake in findings.mistakes
        ],
    )


def _inputs(mistake: Mistake) -> Content:
    return [tag("div.text", clipped(caption, _MOST_LETTERS)) for caption in mistake.inputs]


def _channels(mistake: Mistake) -> Content:
    true, predicted = (
        np.reshape(series, (len(series), -1)).T.tolist() for series in (mistake.true, mistake.predicted)
    )
    return list(map(traces, true[:_MOST_CHANNELS], predicted))


def _answer(value: object, field: Field) -> Markup:
    return tag("bdi", clipped(field.written(value), 100))


def _tagged(mistake: Mistake) -> Markup:
    """A long sequence is shown from just before its first wrong tag."""
    tokens = mistake.steps or ["·"] * len(mistake.true)
    steps = list(zip(tokens, mistake.true, mistake.predicted, strict=True))
    first = next(at for at, (_, true, predicted) in enumerate(steps) if true != predicted)
    start = max(min(first - 5, len(steps) - _MOST_STEPS), 0)
    parts: list[Content] = ["… " * bool(start)]
    for token, true, predicted in steps[start : start + _MOST_STEPS]:
        word = tag("bdi", clipped(token, 40))
        tags = (tag(name, clipped(chosen, 40)) for name, chosen in (("ins", true), ("del", predicted)))
        parts += [word if true == predicted else tag("mark", word, tags), " "]
    return tag("div.tagged", parts, "…" * (start + _MOST_STEPS < len(steps)))
