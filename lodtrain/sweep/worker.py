"""One trial, in a process of its own: it inherits the data, and whatever kills it spares the sweep."""

from __future__ import annotations

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

from lodtrain.data.splits.loader import ReadTables
from lodtrain.errors import UserError, log
from lodtrain.model import flat_scores
from lodtrain.training import Config
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.job import run_job
from lodtrain.training.splits import load_data

LOG = "train.log"


class Progress(NamedTuple):
    """The sweep answers whether the trial is hopeless. Steps rise, and mean the same in every trial."""

    step: int
    score: float


class End(NamedTuple):
    scores: list[float]
    is_pruned: bool = False
    error: str = ""


_STEPS_A_FOLD = 10**6
_WARM_UP = 0.3  # of a run's epochs, in which a slow starter is safe


def run_folders(trial: Path, folds: int | None) -> list[Path]:
    return [trial / f"fold-{fold}" for fold in range(folds)] if folds else [trial]


def run_trial(
    runs: Sequence[tuple[Config, Path]], shared: ReadTables, folder: Path, sweep: Connection
) -> None:
    """Runs that were cut off go on from their checkpoints. The messages are any Progress, then one End."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep passes Ctrl-C on as SIGTERM
    log.handlers[:], log.propagate = [logging.FileHandler(folder / LOG, encoding="utf-8")], False
    try:
        sweep.send(_train(runs, shared, sweep))
    except UserError as error:
        log.error(str(error))
        is_diverged = isinstance(error.__context__, NotFinite)  # the advice for that is a lone run's
        sweep.send(End([], error=f"it diverged at {error.__context__}" if is_diverged else str(error)))
    except Exception as error:
        log.error("The trial failed.", exc_info=error)
        sweep.send(End([], error=f"{type(error).__name__}: {error}"))


def _train(runs: Sequence[tuple[Config, Path]], shared: ReadTables, sweep: Connection) -> End:
    scores: list[float] = []
    is_pruned = False

    def ask(step: int, score: float) -> bool:
        nonlocal is_pruned
        sweep.send(Progress(step, score))
        is_pruned = bool(sweep.recv())
        return is_pruned

    def on_epoch(config: Config, record: dict[str, Any]) -> None:
        """Folds differ in difficulty, so only the first is judged by its epochs, and the rest by the mean."""
        epoch, epochs = record["epoch"], config.train.epochs or 0
        is_judged = not scores and epoch >= _WARM_UP * epochs and epoch != epochs
        if is_judged and ask(epoch, flat_scores(record["valid"])[str(config.train.monitor)]):
            raise StopIteration

    for config, folder in runs:
        if scores and (is_pruned or ask(_STEPS_A_FOLD * len(scores), sum(scores) / len(scores))):
            break
        splits = load_data(config, shared=shared)._replace(test=None)
        resume = RunFolder(folder).last.exists()
        result = run_job(
            config,
            splits,
            folder,
            partial(on_epoch, config),
            resume=resume,
            overwrite=not resume,
            report=False,
            how_to_resume="the sweep's command, and --resume",
        )
        scores.append(result["best"]["score"])
    return End(scores, is_pruned)


def _end_with_parent() -> None:
    """After a kill of the sweep, the trial must be free to be taken over."""
    parent = multiprocessing.parent_process()
    assert parent
    wait([parent.sentinel])
    os._exit(1)
