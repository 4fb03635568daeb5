"""The page: one run in full, or several side by side."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from lodtrain.config import differences
from lodtrain.errors import UserError
from lodtrain.files import write_bytes
from lodtrain.reports.charts import Series, chart, key
from lodtrain.reports.diagram import diagram
from lodtrain.reports.markup import Content, Markup, clipped, number, table, tag
from lodtrain.reports.runs import Epoch, RunSummary
from lodtrain.reports.tables import confusion_matrix, mistakes_table

REPORT = "report.html"
_TRAIN, _VALID = 0, 1  # their colours in a single run's charts
_START = b'<!doctype html><html lang="en"><meta charset="utf-8"><meta name="generator" content="lodtrain">'
_HEAD = (
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
)


def write(path: Path, runs: Sequence[RunSummary]) -> None:
    if len(runs) == 1:
        write_page(path, runs[0].folder.resolve().name, _single(runs[0]))
    else:
        write_page(path, f"{len(runs)} runs", _several(runs))


def write_page(path: Path, title: str, content: Content) -> None:
    check_replaceable(path)
    style = Markup(Path(__file__).with_name("style.css").read_text("utf-8"))
    body = tag("body", tag("h1", title), content)
    page = f"{_HEAD}{tag('title', f'{title} · lodtrain')}{tag('style', style)}{body}</html>\n"
    write_bytes(path, [_START, page.encode(errors="replace")])


def check_replaceable(path: Path) -> None:
    if path.is_file() and not _is_report(path):
        raise UserError("this file is not a report, so it stays. Move it, or choose another --output.", path)


def discard(path: Path) -> None:
    """Remove the file if it is a report."""
    if path.is_file() and _is_report(path):
        path.unlink()


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def figures(named: Mapping[str, float | None]) -> Markup:
    known = ((name, figure) for name, figure in named.items() if figure is not None)
    return tag("dl", (tag("div", tag("dt", name), tag("dd", number(figure))) for name, figure in known))


def _single(run: RunSummary) -> Iterator[Content]:
    best, valid, test = run.best, run.valid_scores, run.test_scores
    main = run.main_score
    headline = {
        f"valid {main}": valid.get(main),
        f"test {main}": test.get(main),
        f"best epoch, of {run.epoch_count:,}": best.number if best else None,
        "parameters": run.network.assembly.parameter_count(),
        "tokens a second": run.tokens_per_second,
    }
    yield figures(headline)
    yield _curves([run])
    if splits := run.scores:
        yield tag("h2", "Scores of the best model")
        names = list(valid | test)
        yield table(["split", *names], [[split, *map(scores.get, names)] for split, scores in splits.items()])
    yield _details(run)


def _several(runs: Sequence[RunSummary]) -> Iterator[Content]:
    keys = [key(str(run.folder), place) for place, run in enumerate(runs)]
    mains = list(dict.fromkeys(run.main_score for run in runs))
    columns: dict[str, list[float | None]] = {
        **{f"valid {name}": [run.valid_scores.get(name) for run in runs] for name in mains},
        **{f"test {name}": [run.test_scores.get(name) for run in runs] for name in mains},
        "best epoch": [run.best.number if run.best else None for run in runs],
        "epochs": [run.epoch_count for run in runs],
        "parameters": [run.network.assembly.parameter_count() for run in runs],
        "tokens a second": [run.tokens_per_second for run in runs],
    }
    columns = {name: column for name, column in columns.items() if any(cell is not None for cell in column)}
    yield table(["run", *columns], list(zip(keys, *columns.values(), strict=True)))
    yield _curves(runs)
    yield tag("h2", "Config differences")
    yield _differences(runs, keys)
    for name, run in zip(keys, runs, strict=True):
        yield tag("details.run", tag("summary", name), _details(run))


def _differences(runs: Sequence[RunSummary], keys: Sequence[Markup]) -> Markup:
    changes = [differences(runs[0].config, run.config) for run in runs]
    first = {option: was for found in changes for option, was, _ in found}
    columns = [first | {option: now for option, _, now in found} for found in changes]
    rows = [
        [
            option,
            *(
                tag("code", clipped(json.dumps(column[option], ensure_ascii=False), 120))
                for column in columns
            ),
        ]
        for option in first
    ]
    return table(["option", *keys], rows) if rows else tag("p", "There are none.")


def _curves(runs: Sequence[RunSummary]) -> Iterator[Content]:
    def lines(value: Callable[[Epoch], float | None], colour: int = _TRAIN, name: str = "") -> list[Series]:
        """A colour tells runs apart, or in a single run, valid from train."""
        return [
            Series(
                name if len(runs) == 1 else "",
                [(epoch.step, found) for epoch in run.epochs if (found := value(epoch)) is not None],
                colour if len(runs) == 1 else place,
                run.best_step if colour == _VALID else None,
            )
            for place, run in enumerate(runs)
        ]

    def valid(score: str, name: str = "") -> list[Series]:
        return lines(lambda epoch: epoch.valid.get(score), _VALID, name)

    train = lines(lambda epoch: epoch.train_loss, _TRAIN, "train")
    if len(runs) == 1:
        charts = [chart("loss", train + valid("loss", "valid"))]
    else:
        charts = [chart("train loss", train), chart("valid loss", valid("loss"))]
    names = dict.fromkeys(
        name for run in runs for epoch in run.epochs for name in epoch.valid if name != "loss"
    )
    charts += [chart(f"valid {name}", valid(name)) for name in names]
    charts.append(chart("learning rate", lines(lambda epoch: epoch.lr), from_zero=True))
    charts.append(chart("tokens a second", lines(lambda epoch: epoch.tokens_per_second), from_zero=True))
    yield tag("h2", "Learning curves", tag("small", "A ring marks the best model.") if names else None)
    yield tag("div.charts", charts) if any(charts) else tag("p", "No epoch has ended yet.")


def _details(run: RunSummary) -> Iterator[Content]:
    if run.notice:
        yield tag("p.notice", run.notice)
    for head, findings in run.findings.items():
        note = tag("small", f"{head}, on {findings.examples:,} examples of {run.examined}")
        if findings.pairs:
            yield tag("h2", "Confusion matrix", note), confusion_matrix(findings.pairs)
        if findings.forecasts:
            yield tag("h2", "Forecasts", note), mistakes_table(findings, findings.forecasts)
        yield tag("h2", findings.view.title, note)
        yield mistakes_table(findings, findings.mistakes)
    yield tag("h2", "Network"), diagram(run.network)
    yield tag("details", tag("summary", "Config"), tag("pre", "\n".join(_outline(run.config))))


def _outline(options: dict[str, object], indent: str = "") -> Iterator[str]:
    """The options that have a value."""
    for name, value in options.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        elif value is not None:
            yield f"{indent}{name}: {json.dumps(value, ensure_ascii=False)}"
