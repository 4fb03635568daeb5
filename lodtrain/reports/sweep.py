"""A sweep's page: its trials by rank, and their scores against each option."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from lodtrain.model import flat_scores
from lodtrain.reports.charts import Dot, key, scatter
from lodtrain.reports.markup import Content, clipped, table, tag
from lodtrain.reports.page import figures, write_page

_COLOURS = {"complete": 0, "pruned": 1}


def write_sweep(path: Path, result: Mapping[str, Any], logarithmic: Collection[str]) -> None:
    """`result` is that of `sweep --json`. The `logarithmic` options are drawn on such a scale."""
    write_page(path, path.resolve().parent.name, _body(result, logarithmic))


def _body(result: Mapping[str, Any], logarithmic: Collection[str]) -> Iterator[Content]:
    monitor, best, ranking = result["monitor"], result["best"], result["ranking"]
    test = result["test"] and flat_scores(result["test"]).get(monitor)
    has_folds = len(best["scores"]) > 1
    spread = best["std"] if has_folds else None
    yield figures(
        {
            f"valid {monitor}": best["mean"],
            "std over folds": spread,
            f"test {monitor}": test,
            "trials": len(ranking),
        }
    )
    scored = [trial for trial in ranking if trial["state"] in _COLOURS]
    if options := list(best["values"]):
        legend = [key(state, _COLOURS[state]) for state in dict.fromkeys(trial["state"] for trial in scored)]
        yield tag("h2", f"{monitor} by option", tag("small", legend, " A ring marks the best."))
        yield tag("div.charts", (_plot(option, scored, option in logarithmic) for option in options))
    yield tag("h2", "Trials")
    rows = [
        [
            trial["trial"],
            trial["mean"],
            *[trial["std"], " ".join(f"{score:.4g}" for score in trial["scores"])] * has_folds,
            *trial["values"].values(),
            clipped(": ".join(filter(None, (trial["state"], trial.get("error")))), 300),
        ]
        for trial in ranking
    ]
    yield table(["trial", monitor, *["std", "folds"] * has_folds, *options, "state"], rows)


def _plot(option: str, trials: list[Any], is_log: bool) -> Content:
    dots = [
        Dot(
            f"trial {trial['trial']}",
            trial["values"][option],
            trial["mean"],
            _COLOURS[trial["state"]],
            not rank,
        )
        for rank, trial in enumerate(trials)
    ]
    return scatter(option, dots, is_log)
