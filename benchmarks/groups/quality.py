"""What `init` and `train` give, unedited, beside the quick method that a practised user would try first."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, require, run_process
from benchmarks.quality.events import NextEvent, RemainingLife
from benchmarks.quality.forecasts import Related, bike, ett
from benchmarks.quality.series import Series
from benchmarks.quality.text import Entities, Texts, holdout, labelled, messages, sentences
from benchmarks.table import Figure, Row

_SEEDS = (1, 2, 3)


class Contest(NamedTuple):
    folder: str
    task: Callable  # of that folder
    bound: Callable  # the score to reach, from the peer's
    seconds: int = 120
    flags: tuple = ()  # of init
    packages: tuple = ()
    is_error: bool = False  # if so the bound is a ceiling, and else the score is a share


def _sst2(folder):
    return Texts(labelled(folder / "stsa.binary.train"), labelled(folder / "stsa.binary.test"))


def _trec(folder):
    return Texts(*(labelled(folder / name, "latin-1") for name in ("train_5500.label", "TREC_10.label")))


def _spam(folder):
    return Texts(*holdout(messages(folder / "spam.csv")))


def _wikigold(folder):
    return Entities(*holdout(sentences(folder / "wikigold.conll.txt")))


def _series(folder, stem):
    """The test sets are small, so one may fall a point short."""
    return Contest(folder, lambda path: Series(path / stem), lambda peer: peer - 1)


def _below(peer):
    return 0.97 * peer


def _hours_ahead(horizon):
    return "--target", "y", "--horizon", str(horizon)


CONTESTS = {
    "sst2": Contest("sst2", _sst2, lambda peer: peer + 1),
    "trec": Contest("trec", _trec, lambda peer: peer + 1),
    "spam": Contest("sms_spam", _spam, lambda peer: peer),
    "wikigold": Contest("wikigold", _wikigold, lambda peer: peer),
    "wikigold-pretrained": Contest(
        "wikigold",
        _wikigold,
        lambda peer: 76,
        seconds=240,
        flags=("--pretrained", "Xenova/all-MiniLM-L6-v2"),
        packages=("huggingface_hub", "onnxruntime", "tokenizers"),
    ),
    "osuleaf": _series("osuleaf", "OSULeaf"),
    "arrowhead": _series("arrowhead", "ArrowHead"),
    "italy-power": _series("italy_power", "ItalyPowerDemand"),
    "bike": Contest("bike", bike, _below, flags=_hours_ahead(24), is_error=True),
    "etth2": Contest("ett", ett, _below, flags=_hours_ahead(24), is_error=True),
    "m4-hourly": Contest("m4_hourly", Related, _below, flags=_hours_ahead(48), is_error=True),
    "cmapss": Contest(
        "cmapss",
        RemainingLife,
        lambda peer: 12,
        flags=("--target", "rul", "--task", "regress", "--id", "unit", "--time", "cycle"),
        is_error=True,
    ),
    "helpdesk": Contest(
        "helpdesk", NextEvent, lambda peer: peer, flags=("--target", "ActivityID", "--task", "next")
    ),
}


def rows(bench):
    for name, contest in CONTESTS.items():
        yield from bench.measure(name, _compare, contest)


def _compare(bench, name, contest):
    require(*contest.packages)
    task = contest.task(workloads.data_folder(bench, contest.folder))
    factor, unit = (1, "") if contest.is_error else (100, "%")
    started = time.perf_counter()
    peer, peer_seconds = factor * task.score(task.peer()), time.perf_counter() - started
    attempts = [_attempt(bench, task, contest.flags, seed) for seed in _SEEDS[: 1 if bench.quick else None]]
    score, seconds = map(statistics.mean, zip(*attempts, strict=True))
    bound = contest.bound(peer)
    row = Row(f"{name}, {task.metric}", unit, Figure(factor * score), task.peer_name, Figure(peer))
    margin = round(factor * score - bound, 6)
    row.target, row.met = (
        (f"≤ {bound:.4g}", margin <= 0) if contest.is_error else (f"≥ {bound:.1f} %", margin >= 0)
    )
    yield row
    if coverages := getattr(task, "coverages", None):
        covered = 100 * statistics.mean(coverages)
        row = Row(f"{name}, covered by the 80% interval", "%", Figure(covered))
        row.target, row.met = "75 to 85 %", 75 <= covered <= 85
        yield row
    row = Row(f"{name}, time", "s", Figure(seconds), task.peer_name, Figure(peer_seconds))
    row.target, row.met = f"≤ {contest.seconds} s", seconds <= contest.seconds
    yield row


def _attempt(bench, task, flags, seed):
    """The score, and the seconds that init and train took."""
    import lodtrain

    # Each attempt encodes its texts anew, but keeps the encoder that was downloaded.
    hub = os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, XDG_CACHE_HOME=name, HF_HOME=hub):
        config, run = Path(name, "config.yaml"), Path(name, "run")
        commands = (
            ["init", task.write(Path(name)), *flags, "--output", config],
            ["train", config, f"seed={seed}", "device=cpu", f"threads={bench.threads}", "--output", run],
        )
        seconds = sum(run_process(*LODTRAIN, *command).seconds for command in commands)
        return task.score(task.answers(lodtrain.load(run))), seconds
