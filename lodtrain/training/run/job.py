"""A whole run: from a config file to a folder of checkpoints and a test score."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lodtrain import checkpoint
from lodtrain.backends import Backend
from lodtrain.checkpoint import Checkpoint
from lodtrain.config import dump
from lodtrain.data import Splits, load_splits
from lodtrain.errors import UserError, log
from lodtrain.reports.events import require_extra
from lodtrain.training.distributed.ranks import Ranks, launched
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.options import Config, load_config
from lodtrain.training.run import resume as resuming
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.interrupts import Interrupts
from lodtrain.training.run.loop import Loop
from lodtrain.training.run.report import write_report
from lodtrain.training.trainer import Trainer


def train(
    config: str | Path,
    overrides: Sequence[str] = (),
    output: str | Path | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train a config's model in the folder `output`, by default runs/<the config's name>.

    A folder that holds a run needs `resume` to continue it, or `overwrite` to replace it. The result has
    `output`, `epochs`, `steps`, `best` (`epoch`, `step`, `monitor`, `score`) and `test`, as `evaluate` gives.
    Ctrl-C raises KeyboardInterrupt and SIGTERM raises SystemExit, once `last` is saved.
    Under an MPI launcher every rank makes this call, and gets the result.
    """
    if isinstance(overrides, str):
        raise TypeError(f"train: overrides is a list, as in [{overrides!r}]")
    ranks = launched()
    with ranks.together():
        return _train(config, overrides, output, resume, overwrite, ranks)


def _train(
    config: str | Path,
    overrides: Sequence[str],
    output: str | Path | None,
    resume: bool,
    overwrite: bool,
    ranks: Ranks,
) -> dict[str, Any]:
    if resume and overwrite:
        raise UserError("--resume continues a run and --overwrite replaces it. Give only one.")
    options = load_config(config, overrides)
    if options.train.tensorboard:
        require_extra(options.train.where("tensorboard"))
    backend = ranks.backend(options.device, options.threads, tf32=options.train.tf32)
    folder = RunFolder(Path("runs", Path(config).stem) if output is None else Path(output))
    command = ["lodtrain", "train", str(config), *overrides, "--output", str(folder.path), "--resume"]
    with ExitStack() as held, _naming_what_to_lower(options, backend):
        ranks.from_first(lambda: held.enter_context(folder.claimed(resume, overwrite)))
        trainer, splits, data = _prepare(options, backend, folder, resume, ranks)
        loop = Loop(trainer, splits.valid, folder, data)
        _announce(trainer, splits, folder, resume)
        if overwrite and ranks.is_first:
            folder.clear()
        _run(loop, folder, shlex.join(command), ranks)
        test = None if splits.test is None else loop.score_best(splits.test)
        if ranks.is_first:
            write_report(folder, trainer, loop, splits, test)
        progress = trainer.progress
        return {
            "output": str(folder.path),
            "epochs": progress.epoch,
            "steps": progress.step,
            "best": {
                "epoch": progress.best_epoch,
                "step": progress.best_step,
                "monitor": None if splits.valid is None else loop.monitor,
                "score": progress.best_score,
            },
            "test": test,
        }


@contextmanager
def _naming_what_to_lower(config: Config, backend: Backend) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        if backend.device == "cpu":
            raise
        sizes = [f"train.{it}" for it in ("batch_size", "batch_tokens", "bptt") if getattr(config.train, it)]
        raise UserError(
            f"out of memory ({error}). Lower {' or '.join(sizes)}, make the largest layer smaller, "
            "raise train.accumulate, or set device=cpu.",
            f"device {backend.device!r}",
        ) from None


def _prepare(
    config: Config, backend: Backend, folder: RunFolder, resume: bool, ranks: Ranks
) -> tuple[Trainer, Splits, dict[str, Any]]:
    stored = ranks.from_first(
        lambda: checkpoint.load(folder.last, resume=True) if resume and folder.last.exists() else None
    )
    log.info(backend if ranks.count == 1 else f"{ranks.count} ranks, the first on {backend}")
    if stored:
        resuming.check_config(stored, config)
    splits = ranks.led_by_first(lambda: load_splits(config.data, config.seed))
    data = resuming.summarise(splits)
    _check_alike(config, data, ranks)
    if stored is None:
        return Trainer(config, splits, backend, ranks=ranks), splits, data
    resuming.check_data(stored, data)
    return _restored(stored, config, splits, backend, ranks), splits, data


def _check_alike(config: Config, data: dict[str, Any], ranks: Ranks) -> None:
    own = {key: it for key, it in dump(config).items() if key in ("seed", "model", "train")} | {"data": data}
    first, *others = ranks.gather(own)
    for index, theirs in enumerate(others, 1):
        if odd := [key for key in first if theirs[key] != first[key]]:
            raise UserError(
                f"ranks 0 and {index} differ in {' and '.join(odd)}, but ranks train one model together. "
                "Give all the same config and files."
            )


def _restored(stored: Checkpoint, config: Config, splits: Splits, backend: Backend, ranks: Ranks) -> Trainer:
    scope = stored.move_to_scope()
    names = set(scope)
    try:
        trainer = Trainer(config, splits, backend, scope, ranks)
        if odd := names ^ {it.name for it in trainer.network.parameters()}:
            raise ValueError(f"only one of it and the model has the parameter {min(odd)!r}")
        trainer.restore(resuming.stored_progress(stored), stored.resume)
    except ValueError as error:
        raise resuming.unusable(stored, error) from None
    return trainer


def _announce(trainer: Trainer, splits: Splits, folder: RunFolder, resume: bool) -> None:
    datasets = {"train": trainer.dataset, "valid": splits.valid, "test": splits.test}
    sizes = [
        f"{name} {it.lengths().sum():,} tokens" if it.stream else f"{name} {len(it):,} examples"
        for name, it in datasets.items()
        if it is not None
    ]
    log.info(f"{', '.join(sizes)}; {trainer.network.assembly.parameter_count():,} parameters")
    if trainer.progress.step:
        log.info(f"Resuming {folder.path} after step {trainer.progress.step:,}.")
    elif resume:
        log.warning(f"{folder.path} has no checkpoint to resume, so training starts from the beginning.")
    else:
        log.info(f"Writing to {folder.path}.")


def _run(loop: Loop, folder: RunFolder, resume_command: str, ranks: Ranks) -> None:
    def what_stays() -> str:
        return f"{folder.last} holds step {loop.saved_step:,}." if loop.saved_step else "No step is saved."

    with Interrupts(ranks) as interrupts:
        try:
            loop.run(interrupts)
        except NotFinite as error:
            advice = "Lower train.optimizer.lr or set train.clip_norm"
            raise UserError(
                f"training diverged at {error}. {what_stays()} {advice}, and run again with --resume.",
                folder.path,
            ) from None
        except UserError as error:
            if not loop.saved_step:
                raise
            raise UserError(f"{error}\n{what_stays()} Continue with: {resume_command}") from None
    if interrupts.pending:
        log.warning(f"Interrupted. {what_stays()} Continue with: {resume_command}")
        interrupts.deliver()
