"""lodtrain init"""

from __future__ import annotations

import re
import shlex
from pathlib import Path

import click

from lodtrain.cli import options
from lodtrain.errors import log

# Spelt out, since --help should not wait for NumPy to load.
_TASKS = ("classify", "regress", "tag", "forecast", "next", "transcribe", "language")


@click.command()
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column to predict. Default: guessed.")
@click.option("--task", type=click.Choice(_TASKS), help="What to learn. Default: guessed.")
@click.option("--id", "ids", metavar="COLUMN", multiple=True, help="Rows that agree in it form a sequence.")
@click.option("--time", metavar="COLUMN", multiple=True, help="The dates or numbers that order its rows.")
@click.option("--horizon", metavar="N", type=click.IntRange(min=1), help="The rows to forecast. Default: 1.")
@click.option("--pretrained", metavar="NAME", help="Add a frozen text encoder, from the hub or a folder.")
@options.sheet
@click.option("--output", metavar="FILE", help="The config to write. Default: DATA's name, with .yaml.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def init(
    data: str,
    target: str | None,
    task: str | None,
    ids: tuple[str, ...],
    time: tuple[str, ...],
    horizon: int | None,
    pretrained: str | None,
    sheet: str | None,
    output: str | None,
    overwrite: bool,
) -> None:
    """Write a config for a data file, glob, folder or archive."""
    from lodtrain.advice.init import Flags
    from lodtrain.advice.init import init as write_config

    stem = re.sub(r"[^\w.-]+", "", Path(data.removesuffix(".gz")).stem).strip("._-") or "config"
    path = Path(output or f"{stem}.yaml")
    flags = Flags(target, task, ids, time, horizon, pretrained, sheet)
    print(write_config(data, path, flags, overwrite), end="", flush=True)
    log.info(
        f"Wrote {path}; its comments say what was guessed. Next: lodtrain train {shlex.quote(str(path))}"
    )
