"""lodtrain train"""

from __future__ import annotations

import click

from lodtrain.cli import options
from lodtrain.cli.output import as_text, score_table


@click.command()
@click.argument("config")
@click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--output", metavar="DIR", help="The run folder. Default: runs/ and the config's name.")
@click.option("--resume", is_flag=True, help="Continue the folder's run from its last checkpoint.")
@click.option("--overwrite", is_flag=True, help="Replace the folder's run.")
@options.further_plugins
def train(
    config: str,
    overrides: tuple[str, ...],
    output: str | None,
    resume: bool,
    overwrite: bool,
    plugins: tuple[str, ...],
) -> None:
    """Train a model, and score test once with the best checkpoint."""
    from lodtrain import training
    from lodtrain.training.distributed.launcher import launched

    result = training.train(config, overrides, output, resume=resume, overwrite=overwrite, plugins=plugins)
    if not launched().is_first:
        return
    best = result["best"]
    score = "" if best["score"] is None else f", valid {best['monitor']} {as_text(best['score'])}"
    print(f"{result['output']}: the best model is from epoch {best['epoch']}, step {best['step']:,}{score}")
    if result["test"]:
        print(f"test: {score_table(result['test'])}")
