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
from benchmarks.quality.text import Entities, Texts, holdout, labelled, messages, sentences
from benchmarks.table import Figure, Row

_SEEDS = (1, 2, 3)


class Contest(NamedTuple):
    folder: str
    task: Callable  # of that folder
    least: Callable  # the score to reach, from the peer's
    seconds: int = 120
    flags: tuple = ()  # of init
    packages: tuple = ()


def _sst2(folder):
    return Texts(labelled(folder / "stsa.binary.train"), labelled(folder / "stsa.binary.test"))


def _trec(folder):
    return Texts(*(labelled(folder / name, "latin-1") for name in ("train_5500.label", "TREC_10.label")))


def _spam(folder):
    return Texts(*holdout(messages(folder / "spam.csv")))


def _wikigold(folder):
    return Entities(*holdout(sentences(folder / "wikigold.conll.txt")))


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
}


def rows(bench):
    for name, contest in CONTESTS.items():
        yield from bench.measure(name, _compare, contest)


def _compare(bench, name, contest):
    require(*contest.packages)
    task = contest.task(workloads.data_folder(bench, contest.folder))
    started = time.perf_counter()
    peer, peer_seconds = 100 * task.score(task.peer()), time.perf_counter() - started
    attempts = [_attempt(bench, task, contest.flags, seed) for seed in _SEEDS[: 1 if bench.quick else None]]
    score, seconds = map(statistics.mean, zip(*attempts, strict=True))
    least = contest.least(peer)
    row = Row(f"{name}, {task.metric}", "%", Figure(score), task.peer_name, Figure(peer))
    row.target, row.met = f"≥ {least:.1f} %", round(score - least, 6) >= 0
    yield row
    row = Row(f"{name}, time", "s", Figure(seconds), task.peer_name, Figure(peer_seconds))
    row.target, row.met = f"≤ {contest.seconds} s", seconds <= contest.seconds
    yield row


def _attempt(bench, task, flags, seed):
    """The score in percent, and the seconds that init and train took."""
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
        return 100 * task.score(task.answers(lodtrain.load(run))), seconds
