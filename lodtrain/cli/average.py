"""lodtrain average"""

from __future__ import annotations

from pathlib import Path

import click

from lodtrain.cli import options
from lodtrain.errors import UserError
from lodtrain.strict_json import as_json


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL MODEL...")
@click.option("--output", metavar="FILE", required=True, help="The checkpoint to write.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
@options.plugin
def average(models: tuple[str, ...], output: str, overwrite: bool, json_wanted: bool) -> None:
    """Write the mean of several checkpoints of one model."""
    from lodtrain import checkpoint
    from lodtrain.checkpoint.average import average as mean_of

    if len(models) < 2:
        raise UserError("name two checkpoints or more. With train.keep, a run keeps step-*.safetensors.")
    if Path(output).is_file() and not overwrite:
        raise UserError("already exists. Replace it with --overwrite, or choose another --output.", output)
    mean = mean_of(models)
    checkpoint.save(output, mean)
    result = {"output": output, "averaged": mean.training["averaged"]}
    print(as_json(result) if json_wanted else f"{output}: the mean of {len(models)} checkpoints")
