"""lodtrain sweep"""

from __future__ import annotations

from pathlib import Path

import click

from lodtrain.cli import options
from lodtrain.cli.output import as_text, score_table, table
from lodtrain.errors import require_extra
from lodtrain.strict_json import as_json

_MOST_SHOWN = 20


@click.command()
@click.argument("config")
@click.argument("axes", nargs=-1, metavar="[KEY=VALUES]...")
@click.option(
    "--trials", metavar="N", type=click.IntRange(min=1), help="Default: the grid, or 20 with a range."
)
@click.option(
    "--folds", metavar="K", type=click.IntRange(min=2), help="Score each trial by cross-validation."
)
@click.option(
    "--jobs", metavar="N", type=click.IntRange(min=1), default=1, help="Trials that share the cores."
)
@click.option(
    "--output", metavar="DIR", help="The sweep's folder. Default: runs/, the config's name and -sweep."
)
@click.option("--resume", is_flag=True, help="Continue the folder's sweep, or join it from another machine.")
@click.option("--json", "json_wanted", is_flag=True, help="Print one JSON object.")
@options.further_plugins
def sweep(
    config: str,
    axes: tuple[str, ...],
    trials: int | None,
    folds: int | None,
    jobs: int,
    output: str | None,
    resume: bool,
    json_wanted: bool,
    plugins: tuple[str, ...],
) -> None:
    """Try options on valid, then train the best and score it on test.

    VALUES is a list such as 32,64, or uniform(0,0.5), or loguniform(1e-4,1e-2), or one value.
    """
    require_extra("sweep", ["optuna"])
    from lodtrain.sweep import Search, run_sweep

    folder = Path(output or f"runs/{Path(config).stem}-sweep")
    result = run_sweep(Search(config, axes, folds, plugins), folder, trials, jobs, resume)
    if json_wanted:
        print(as_json(result))
        return
    ranking, best = result["ranking"], result["best"]
    rows = [
        [
            trial["trial"],
            trial["mean"],
            *[trial["std"]] * bool(folds),
            *trial["values"].values(),
            trial["state"],
        ]
        for trial in ranking[:_MOST_SHOWN]
    ]
    print(table(["trial", result["monitor"], *["std"] * bool(folds), *ranking[0]["values"], "state"], rows))
    if len(ranking) > _MOST_SHOWN:
        print(f"and {len(ranking) - _MOST_SHOWN:,} more, which the report lists")
    print(f"\n{folder / 'best.yaml'}: valid {result['monitor']} {as_text(best['mean'])}")
    print(f"{folder / 'best'}: that config, trained once more")
    if result["test"]:
        print(f"test: {score_table(result['test'])}")
