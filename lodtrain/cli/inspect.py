"""lodtrain inspect"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from lodtrain.cli import options
from lodtrain.cli.output import as_text, bars, shape_text, table
from lodtrain.strict_json import as_json

if TYPE_CHECKING:
    from lodtrain.lod import Array

_STATISTICS = ("count", "mean", "std", "min", "max", "norm", "non_finite")
_BAR_WIDTH = 50


@click.command()
@click.argument("model")
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@click.option("--histogram", is_flag=True, help="Add each parameter's histogram.")
@click.option("--values", is_flag=True, help="Print one parameter's values, a row a line.")
@click.option("--vocabulary", "field", metavar="FIELD", help="List a field's tokens or classes.")
@click.option(
    "--data", metavar="FILE", help="Show activations, saturated gates and gradient norms on this file."
)
@options.input_format
@options.encoding
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
@options.plugin
def inspect(
    model: str,
    patterns: tuple[str, ...],
    histogram: bool,
    values: bool,
    field: str | None,
    data: str | None,
    input_format: str | None,
    encoding: str | None,
    json_wanted: bool,
) -> None:
    """Show a model's parameters, config and training state.

    A PATTERN such as 'encoder_*' shows only the parameters, or with --data the layers, that fit it.
    """
    from lodtrain import checkpoint
    from lodtrain.checkpoint import inspection

    if sum((values, histogram, field is not None, data is not None)) > 1 or (field is not None and patterns):
        raise click.UsageError(
            "Ask for one of --data, --histogram, --values and --vocabulary, which takes no PATTERN."
        )
    if data is not None:
        from lodtrain.data.readers import FileForm
        from lodtrain.inference.diagnosis import diagnose

        found = diagnose(model, data, FileForm(input_format, encoding), patterns)
        print(as_json(found) if json_wanted else "\n\n".join(_diagnosis(found)))
        return
    if input_format or encoding:
        raise click.UsageError("--input-format and --encoding describe the file of --data.")
    stored = checkpoint.load(model)
    if field is not None:
        entries = inspection.vocabulary(stored, field)
        print(
            as_json({"vocabulary": entries}) if json_wanted else table(["id", field], [*enumerate(entries)])
        )
        return
    description = checkpoint.describe(stored, patterns)
    parameters = description["parameters"]
    if values and len(parameters) > 1:
        raise click.UsageError(f"--values takes one parameter. Name one, such as {parameters[0]['name']}.")
    for parameter in parameters:
        array = stored.parameters[parameter["name"]]
        if histogram:
            parameter["histogram"] = inspection.histogram(array)
        if values and json_wanted:
            parameter["values"] = array.tolist()
    if json_wanted:
        print(as_json(description))
    elif values:
        _print_rows(stored.parameters[parameters[0]["name"]])
    else:
        print(*_sections(description, whole=not (patterns or histogram)), sep="\n\n")


def _diagnosis(found: dict[str, Any]) -> Iterator[str]:
    yield f"{found['examples']:,} example(s), loss {as_text(found['loss'])}"
    for key, title in (("activations", "layer"), ("gates", "gate"), ("parameters", "parameter")):
        if rows := found[key]:
            yield table([title, *list(rows[0])[1:]], [list(row.values()) for row in rows])


def _print_rows(array: Array) -> None:
    for row in array if array.ndim > 1 else array.reshape(-1, 1):
        print(*row.ravel())


def _sections(description: dict[str, Any], whole: bool) -> Iterator[str]:
    from lodtrain.config.writer import block_yaml

    yield "{path}: format {format}, {parameter_count:,} parameters".format_map(description)
    rows = [
        [entry["name"], shape_text(entry["shape"]), entry["dtype"], *(entry[key] for key in _STATISTICS)]
        for entry in description["parameters"]
    ]
    yield table(["parameter", "shape", "dtype", *_STATISTICS], rows)
    for parameter in description["parameters"]:
        if buckets := parameter.get("histogram"):
            drawn = zip(buckets, bars([bucket["count"] for bucket in buckets], _BAR_WIDTH), strict=True)
            rows = [[*bucket.values(), bar] for bucket, bar in drawn]
            yield table(["from", "to", "count", parameter["name"]], rows)
    if whole:
        # The statistics hold a count for each token, which would fill the screen.
        training = {key: value for key, value in description["training"].items() if key != "statistics"}
        for part in (
            {"fields": description["fields"]},
            {"training": training},
            {"config": description["config"]},
        ):
            yield block_yaml(part, flow=None, width=110).rstrip()
