"""lodtrain init"""

from __future__ import annotations

import re
import shlex
from pathlib import Path

import click

from lodtrain.errors import log


@click.command()
@click.argument("data")
@click.option("--target", metavar="COLUMN", help="The column to predict. Default: guessed.")
@click.option("--output", metavar="FILE", help="The config to write. Default: DATA's name, with .yaml.")
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def init(data: str, target: str | None, output: str | None, overwrite: bool) -> None:
    """Write a config for a data file, glob, folder or archive."""
    from lodtrain.advice.init import init as write_config

    stem = re.sub(r"[^\w.-]+", "", Path(data.removesuffix(".gz")).stem).strip("._-") or "config"
    path = Path(output or f"{stem}.yaml")
    print(write_config(data, path, target, overwrite), end="", flush=True)
    log.info(
        f"Wrote {path}; its comments say what was guessed. Next: lodtrain train {shlex.quote(str(path))}"
    )
