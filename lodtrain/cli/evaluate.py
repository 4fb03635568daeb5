"""lodtrain evaluate"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import click

from lodtrain.cli import options
from lodtrain.cli.output import score_table, table
from lodtrain.errors import UserError
from lodtrain.strict_json import as_json

_MOST_CLASSES = 50
_MOST_SERIES, _MOST_STEPS = 10, 12


@click.command()
@click.argument("model")
@click.option("--data", metavar="FILE", help="A file or glob to score. Default: the config's test split.")
@click.option("--predictions", metavar="FILE", help="Write each truth and answer, or the backtest, as CSV.")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
@options.input_format
@options.encoding
@options.sheet
@options.backend
@options.plugin
def evaluate(
    model: str,
    data: str | None,
    predictions: str | None,
    json_wanted: bool,
    input_format: str | None,
    encoding: str | None,
    sheet: str | None,
    **backend: Any,
) -> None:
    """Score a file, beside the trivial baseline."""
    from lodtrain import inference

    result = inference.load(model, **backend).evaluate(
        data, predictions=predictions, input_format=input_format, encoding=encoding, sheet=sheet
    )
    print(as_json(result) if json_wanted else "\n\n".join(_sections(result)))
    if unscored := result.get("unscored"):
        raise UserError(f"the scores leave out {len(unscored):,} example(s), named above.")


def _sections(result: dict[str, Any]) -> Iterator[str]:
    yield score_table(result)
    for head, details in result["details"].items():
        if spans := details.get("spans"):
            note = f"{head}: span_f1 and the classes are in {spans['mode']} mode, like the CoNLL script."
            strict = f" strict_span_f1 counts only spans that are valid in the {spans['scheme']} scheme."
            yield note + (strict if spans["scheme"] else "")
        if classes := details.get("classes"):
            keys = ["precision", "recall", "f1", "count"]
            rows = [[name, *(scores[key] for key in keys)] for name, scores in classes.items()]
            rest = len(rows) - _MOST_CLASSES
            note = f"\nand {rest:,} rarer classes, which --json lists" if rest > 0 else ""
            yield table([f"{head}: class", *keys], rows[:_MOST_CLASSES]) + note
        if confusions := details.get("confusions"):
            rows = [[pair["true"], pair["predicted"], pair["count"]] for pair in confusions]
            yield table([f"{head}: true", "mistaken for", "count"], rows)
        if mistakes := details.get("mistakes"):
            rows = [list(mistake.values()) for mistake in mistakes]
            yield table([f"{head}: input", "true", "predicted", "edits"], rows)
        if "steps" in details:
            yield from _forecast_sections(head, details)
        if (error := details.get("calibration_error")) is not None:
            yield f"{head}: probabilities differ from the share of right answers by {error:.3f} on average."


def _forecast_sections(head: str, details: dict[str, Any]) -> Iterator[str]:
    def scores(key: str, parts: list[dict[str, Any]], note: str) -> str:
        names = ["mae", "mase", "smape"]
        rows = [
            [part[key], *(own[name] for own in (part, part["naive"]) for name in names)] for part in parts
        ]
        return table([f"{head}: {key}", *names, *(f"naive {name}" for name in names)], rows) + note

    steps, series = details["steps"], sorted(details["series"], key=lambda part: -part["mase"])
    stride = -(-len(steps) // _MOST_STEPS)
    yield scores("step", steps[:-1:stride] + steps[-1:], "\n--json lists every step" * (stride > 1))
    if len(series) > 1:
        rest = len(series) - _MOST_SERIES
        note = f"\nand {rest:,} series with a lower mase, which --json lists" if rest > 0 else ""
        yield scores("id", series[:_MOST_SERIES], note)
    yield (
        f"{head}: naive repeats the last {details['season']} step(s). mase divides an error by "
        "the mean change over so many in the series' past."
    )
