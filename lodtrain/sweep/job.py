"""A whole sweep: from a config and some values to the best config, its model and a report."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from lodtrain import backends, checkpoint, reports
from lodtrain.checkpoint.network import rebuild
from lodtrain.config import dump, to_yaml
from lodtrain.data import describe
from lodtrain.data.splits.loader import ReadTables
from lodtrain.errors import UserError, log
from lodtrain.files import write_bytes
from lodtrain.inference.predictions import prediction_lines
from lodtrain.model import Network
from lodtrain.model.network import Monitor
from lodtrain.reports.sweep import write_sweep
from lodtrain.sweep.fairness import check_fairness
from lodtrain.sweep.search import Search
from lodtrain.sweep.study import JOURNAL, Outcome, Study
from lodtrain.sweep.trials import Trials
from lodtrain.sweep.worker import run_folders
from lodtrain.training import Config
from lodtrain.training.distributed.launcher import launched
from lodtrain.training.run.display import shows_bars
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.job import run_job
from lodtrain.training.splits import load_data

_USUAL_TRIALS = 20


def run_sweep(search: Search, folder: Path, trials: int | None, jobs: int, resume: bool) -> dict[str, Any]:
    """The result of `sweep --json`."""
    if launched().count > 1:
        raise UserError("a sweep takes no MPI launcher. Give --jobs, or run it with --resume on each machine")
    _check_folder(folder, resume)
    shared = ReadTables()
    monitor, identity = search.begin(partial(_survey, search, shared))
    check_fairness(search, monitor.name, shared)
    if search.folds and isinstance(search.base.data.valid, str | list):
        log.info("The folds are parts of train. The files of valid serve only the best config's own run.")
    size = search.grid_size
    if size and trials and trials > size:
        log.info(f"The grid has only {size:,} point(s), so there are no more trials than that.")
    folder.mkdir(parents=True, exist_ok=True)
    study = Study(
        folder, search, monitor, min(trials or size, size) if size else trials or _USUAL_TRIALS, identity
    )
    try:
        with _progress(study, monitor) as tell:
            Trials(study, search, monitor.name, shared, jobs, tell).run()
    except KeyboardInterrupt:
        log.warning("Interrupted. The same command with --resume goes on.")
        raise
    outcomes = study.outcomes()
    if (best := outcomes[0]).state != "complete":
        raise UserError(f"no trial is complete. Trial {best.number}: {best.error or best.state}", folder)
    with FileLock(folder / ".best.lock"):  # another machine may be at it
        result = {
            "trials": len(outcomes),
            "best": _described(best) | {"overrides": search.overrides(best.point)},
            "monitor": monitor.name,
            "test": _train_best(study, search, best, shared, folder),
            "ranking": list(map(_described, outcomes)),
            "output": str(folder),
        }
        logs = [axis.key for axis in search.axes if axis.range and axis.range.is_log]
        write_sweep(folder / reports.REPORT, result, logs)
    return result


def _check_folder(folder: Path, resume: bool) -> None:
    if (folder / JOURNAL).exists():
        if not resume:
            raise UserError(
                "already holds a sweep. Continue it with --resume, or choose another --output", folder
            )
    elif folder.exists() and (
        folder.is_file() or any(not path.name.startswith(".") for path in folder.iterdir())
    ):
        raise UserError("this holds other files than a sweep's. Choose another --output", folder)


def _survey(search: Search, shared: ReadTables, base: Config) -> tuple[Monitor, dict[str, Any]]:
    """Reads the data, for all trials. Returns the score that ranks them, and what defines the sweep."""
    config = search.by_fold(base)[0]
    splits = load_data(config, shared=shared)
    network = Network(config, splits.fields)
    network.statistics = {name: head.fit(splits.train) for name, head in network.heads.items()}
    settings = dump(base)
    # Machines may differ in these.
    settings |= {"device": None, "threads": None, "plugins": None}
    settings["data"] |= {"root": None, "train": None}
    identity = {
        "config": settings,
        "the values": {axis.key: repr(axis.choices or axis.range) for axis in search.axes},
        "--folds": search.folds,
        "the data": [describe(dataset) for dataset in (splits.train, splits.valid, splits.test) if dataset],
    }
    return network.monitor(config.train.monitor, config.train.where("monitor")), identity


@contextmanager
def _progress(study: Study, monitor: Monitor) -> Iterator[Callable[[Outcome], None]]:
    """A line for each trial, and on a terminal a bar."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would not survive a fork
    with tqdm(
        initial=len(study.outcomes()), total=study.wanted, unit="trial", leave=False, disable=not shows_bars()
    ) as bar:

        def tell(trial: Outcome) -> None:
            values = " ".join(f"{key}={_short(value)}" for key, value in trial.point.items())
            score = trial.error or f"{monitor.name} {trial.mean:.4g}"
            ended = len(study.outcomes())
            parts = f"{ended} of {study.wanted}", f"trial {trial.number} {trial.state}", values, score
            with bar.external_write_mode(sys.stderr):
                log.info(" | ".join(filter(None, parts)))
            bar.update(ended - bar.n)

        yield tell


def _short(value: str | float) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _described(trial: Outcome) -> dict[str, Any]:
    scores = {"mean": trial.mean, "std": trial.std, "scores": trial.scores}
    error = {"error": trial.error} if trial.error else {}
    return {"trial": trial.number, "state": trial.state, "values": dict(trial.point), **scores, **error}


def _train_best(study: Study, search: Search, best: Outcome, shared: ReadTables, folder: Path) -> Any:
    """Its scores on test. The study keeps them, so that test is scored once however often this runs."""
    run, former = RunFolder(folder / "best"), study.recall("best") or {}
    is_same = former.get("trial") == best.number and run.last.exists()
    config = search.config(best.point)
    write_bytes(folder / "best.yaml", to_yaml(config).encode())
    if is_same and "test" in former:
        return former["test"]
    if search.folds and not config.data.stream:
        lines = _out_of_fold(search, best, run_folders(study.folder_of(best.number), search.folds), shared)
        write_bytes(folder / "predictions.csv", (line.encode(errors="backslashreplace") for line in lines))
    log.info(f"Training trial {best.number}, the best, once more.")
    if not is_same:
        run.last.unlink(missing_ok=True)  # another trial's, which a resumed sweep must not go on from
    study.remember("best", {"trial": best.number})
    splits, again = load_data(config, shared=shared), "the same command, and --resume"
    result = run_job(config, splits, run.path, resume=is_same, overwrite=not is_same, how_to_resume=again)
    study.remember("best", {"trial": best.number, "test": result["test"]})
    return result["test"]


def _out_of_fold(search: Search, best: Outcome, runs: Sequence[Path], shared: ReadTables) -> Iterator[str]:
    """Each fold's valid, as the model that did not train on it answers."""
    for fold, (config, run) in enumerate(zip(search.by_fold(search.config(best.point)), runs, strict=True)):
        stored, valid = checkpoint.load(run), load_data(config, shared=shared).valid
        assert valid
        backend = backends.select(config.device, config.threads)
        header, *lines = prediction_lines(
            rebuild(stored), stored.move_to_scope(), backend, valid, None, {"fold": fold}
        )
        yield from [header] * (not fold) + lines
