"""Train the recipes and print their table: python recipes/run.py [NAME]... [--data DIR] [--output DIR]"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, TypeAlias

import click

import lodtrain as lt
from lodtrain.training import load_config

Metrics: TypeAlias = Mapping[str, Mapping[str, float]]


class Goal(NamedTuple):
    """A test metric of a head, and the bound that it should reach."""

    label: str
    head: str
    metric: str
    bound: float
    is_ceiling: bool = False
    convert: Callable[[float], float] = float

    def score(self, metrics: Metrics) -> float:
        return self.convert(metrics[self.head][self.metric])

    def verdict(self, score: float) -> str:
        is_met = score <= self.bound if self.is_ceiling else score >= self.bound
        return f"{'≤' if self.is_ceiling else '≥'} {self.bound:g}, {'met' if is_met else '**missed**'}"


class Recipe(NamedTuple):
    folder: str  # below --data
    goals: list[Goal]
    published: str
    seeds: int = 1
    score: Callable[[Path, Path], Metrics] | None = None  # of the run and the data's folder, in place of test


def accuracy(bound: float) -> Goal:
    return Goal("accuracy", "out", "accuracy", bound)


def error(label: str, bound: float) -> Goal:
    return Goal(label, "out", label.lower(), bound, is_ceiling=True)


def _last_cycles(run: Path, data: Path) -> Metrics:
    """C-MAPSS is scored at each test engine's last row."""
    answers = [record["out"]["value"] for record in lt.load(run).predict(data / "test_FD001.txt")]
    lives = [min(float(line), 125) for line in (data / "RUL_FD001.txt").read_text().split()]
    return {"out": {"rmse": math.dist(answers, lives) / math.sqrt(len(lives))}}


_WORD_ERROR = Goal("word error", "out", "sequence_error", 0.09, is_ceiling=True)

RECIPES = {
    "vowels": Recipe("japanese_vowels", [accuracy(0.98)], "0.99, with convolutions", seeds=3),
    "tecator": Recipe("tecator", [error("RMSE", 1.5)], "none found", seeds=3),
    "bike": Recipe(
        "bike", [error("MAE", 52), Goal("coverage", "out", "coverage", 0.75)], "none found", seeds=3
    ),
    "m4-hourly": Recipe("m4_hourly", [error("sMAPE", 9.5)], "9.33, the competition's winner", seeds=3),
    "cmapss": Recipe("cmapss", [error("RMSE", 12)], "none checked", seeds=3, score=_last_cycles),
    "helpdesk": Recipe("helpdesk", [accuracy(0.827)], "none checked", seeds=3),
    "trec": Recipe("trec", [accuracy(0.89)], "0.890, stopped on test", seeds=3),
    "sst2": Recipe("sst2", [accuracy(0.82)], "0.835, a CNN trained on phrases", seeds=3),
    "polarity": Recipe("polarity_v2", [accuracy(0.82)], "0.872, an SVM on ten folds (unverified)", seeds=3),
    "snips": Recipe("snips", [Goal("span F1", "tagger", "span_f1", 0.935), accuracy(0.97)], "0.888; 0.970"),
    "sequoia": Recipe("ud_french_sequoia", [accuracy(0.978)], "0.984, with pretrained vectors"),
    "conll2000": Recipe("conll2000", [Goal("span F1", "out", "span_f1", 0.94)], "0.941 (unverified)"),
    "g2p-decoder": Recipe("g2p_fre", [_WORD_ERROR], "0.062 (unverified)"),
    "g2p-ctc": Recipe("g2p_fre", [_WORD_ERROR], "0.062, a decoder (unverified)"),
    "shakespeare": Recipe(
        "tinyshakespeare",
        [Goal("nats a character", "out", "perplexity", 1.47, is_ceiling=True, convert=math.log)],
        "1.47, a Transformer",
    ),
    "ptb": Recipe("ptb", [Goal("perplexity", "out", "perplexity", 118, is_ceiling=True)], "115"),
}
HEADER = "| recipe | test score | target | published | CPU time of a run |\n| --- | --- | --- | --- | --- |"


def run(name: str, data: Path | None, output: Path) -> str:
    """Train each seed of a recipe, and return its row."""
    recipe, config = RECIPES[name], Path(__file__).with_name(f"{name}.yaml")
    # On one thread, CPU time is the wall time that an idle machine would take.
    overrides = ["device=cpu", "threads=1", *([f"data.root={data / recipe.folder}"] if data else [])]
    started, runs = time.process_time(), []
    for seed in range(1, recipe.seeds + 1):
        result = lt.train(config, [*overrides, f"seed={seed}"], output / f"{name}-{seed}", overwrite=True)
        if recipe.score:
            runs.append(recipe.score(Path(result["output"]), load_config(config, overrides).data.root))
        else:
            runs.append(result["test"]["metrics"])
    return row(name, runs, (time.process_time() - started) / recipe.seeds)


def row(name: str, runs: list[Metrics], seconds: float) -> str:
    recipe, scores, verdicts = RECIPES[name], [], []
    for goal in recipe.goals:
        found = [goal.score(metrics) for metrics in runs]
        each = f" ({', '.join(map(_figure, found))})" if len(found) > 1 else ""
        scores.append(f"{goal.label} {_figure(fmean(found))}{each}")
        verdicts.append(goal.verdict(fmean(found)))
    spent = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.1f} min"
    return f"| `{name}` | {'; '.join(scores)} | {'; '.join(verdicts)} | {recipe.published} | {spent} |"


def _figure(score: float) -> str:
    return f"{score:.4f}" if score < 10 else f"{score:.1f}"


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(RECIPES)), metavar="[NAME]...")
@click.option("--data", type=Path, help="Holds a folder for each data set, in place of downloading.")
@click.option(
    "--output", type=Path, default="runs/recipes", help="Where the runs go, replacing earlier ones."
)
def main(names: tuple[str, ...], data: Path | None, output: Path) -> None:
    """Train the recipes named, or all. Rows go to stdout and progress to stderr."""
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    rows, failures = [HEADER], []
    try:
        for name in names or RECIPES:
            try:
                rows.append(run(name, data, output))
                logging.info(rows[-1])
            except lt.UserError as error:  # one unreachable address should not cost the other rows
                failures.append(name)
                logging.error(error)
    finally:
        print("\n".join(rows))
    if failures:
        logging.error(f"Did not finish: {', '.join(failures)}")
        raise SystemExit(2)


if __name__ == "__main__":
    main()
