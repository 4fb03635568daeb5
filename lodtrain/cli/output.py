"""Results as text and tables."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any


def as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= math.fabs(value) < 1e6 else f"{value:.2e}"
    if value is None:
        return "-"
    text = f"{value:,}" if type(value) is int else str(value)
    return text if text.isprintable() else repr(text)  # a label must not steer the terminal


def shape_text(sizes: Sequence[int]) -> str:
    return " x ".join("rows" if size < 0 else str(size) for size in sizes)


def bars(counts: Sequence[int], width: int) -> list[str]:
    """A histogram's bars, of which the longest is `width`. Only a count of 0 gets none."""
    most = max(counts)
    return ["#" * math.ceil(width * count / most) for count in counts]


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, with numbers to the right."""
    columns = []
    for column in zip(header, *rows, strict=True):
        cells = list(map(as_text, column))
        align = str.rjust if any(isinstance(cell, int | float) for cell in column) else str.ljust
        width = max(map(len, cells))
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def score_table(result: Mapping[str, Any]) -> str:
    """Each head's metrics, and beside them those of its shortcut and any baselines in `details`."""
    details = result.get("details", {})
    baselines = {head: details.get(head, {}).get("baselines", {}) for head in result["metrics"]}
    for head, alone in result.get("shortcut", {}).items():
        baselines[head] = {"shortcut": alone} | baselines[head]
    names = list(dict.fromkeys(name for found in baselines.values() for name in found))
    rows = [
        [f"{head}.{metric}", value, *(baselines[head].get(name, {}).get(metric) for name in names)]
        for head, metrics in result["metrics"].items()
        for metric, value in metrics.items()
    ]
    summary = f"{result['examples']:,} example(s), loss {as_text(result['loss'])}"
    return f"{summary}\n{table(['metric', 'model', *names], rows)}"
