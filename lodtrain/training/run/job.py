"""A whole run: from a config to a folder of checkpoints and a test score."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from lodtrain import checkpoint
from lodtrain.backends import Backend
from lodtrain.config import dump
from lodtrain.config.plugins import plugin_names
from lodtrain.data import Dataset, Splits
from lodtrain.data.options import IN_MEMORY, SPLITS
from lodtrain.errors import UserError, log
from lodtrain.reports.events import require_tensorboard
from lodtrain.training.distributed.launcher import launched
from lodtrain.training.distributed.ranks import Ranks
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.options import Config, ConfigSource, load_config
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.interrupts import Interrupts
from lodtrain.training.run.loop import Loop, OnEpoch
from lodtrain.training.run.report import write_report
from lodtrain.training.run.resume import (
    check_config,
    check_data,
    describe_data,
    keep_former_limits,
    restore_trainer,
)
from lodtrain.training.splits import load_data
from lodtrain.training.trainer import Trainer

_SAME_CALL = "the same call, and resume=True"
_TINY, _HUGE = 1e-30, 1e5  # a run that fails names the options beyond these


def train(
    config: ConfigSource,
    overrides: Sequence[str] = (),
    output: str | Path | None = None,
    *,
    data: Mapping[str, object] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_epoch: OnEpoch | None = None,
    plugins: Sequence[str | Path] = (),
) -> dict[str, Any]:
    """Train a config's model in the folder `output`, by default runs/<the config's name>.

    `config` is a YAML file, or a dict or an OmegaConf DictConfig, for which the default folder is runs/model.
    `data` replaces splits, as {"train": frame}: each a data frame, an array, a dict of columns, or records.
    A folder that holds a run needs `resume` to continue it, or `overwrite` to replace it. The result has
    `output`, `epochs`, `steps`, `best` (`epoch`, `step`, `monitor`, `score`) and `test`, as `evaluate` gives.
    `on_epoch` gets each line of metrics as a dict, once `last` is saved. It raises StopIteration to end the
    run early and still get the result.
    `plugins` are added to those that the config lists.
    Ctrl-C raises KeyboardInterrupt and SIGTERM raises SystemExit, once `last` is saved.
    Under an MPI launcher every rank makes this call and gets the result, and the first calls `on_epoch`.
    """
    if isinstance(overrides, str):
        raise TypeError(f"train: overrides is a list, as in [{overrides!r}]")
    names = plugin_names(plugins)
    with launched().together():
        options = _with_data(config, overrides, names, {} if data is None else data)
    stem = "model" if isinstance(config, Mapping) else Path(config).stem
    folder, how = Path("runs", stem) if output is None else Path(output), _SAME_CALL
    if not isinstance(config, Mapping) and not data:
        given = [*overrides, *(f"--plugin={name}" for name in names)]
        how = shlex.join(["lodtrain", "train", str(config), *given, "--output", str(folder), "--resume"])
    return run_job(options, None, folder, on_epoch, resume=resume, overwrite=overwrite, how_to_resume=how)


def _with_data(
    config: ConfigSource, overrides: Sequence[str], plugins: Sequence[str], data: Mapping[str, object]
) -> Config:
    if not isinstance(data, Mapping) or not data.keys() <= {*SPLITS}:
        raise UserError('data holds train, valid or test, as in data={"train": frame}')
    given = {split: own for split, own in data.items() if not isinstance(own, str | Path | None)}
    for split, own in data.items():
        written = IN_MEMORY if split in given else own and str(own)
        overrides = [*overrides, f"data.{split}={json.dumps(written, ensure_ascii=False)}"]
    options = load_config(config, overrides, plugins)
    return replace(options, data=replace(options.data, given=given))


def run_job(
    config: Config,
    splits: Splits | None,
    output: Path,
    on_epoch: OnEpoch | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    how_to_resume: str = _SAME_CALL,
    report: bool = True,
) -> dict[str, Any]:
    """As `train`, on splits that are already loaded. They are left unchanged, so many runs can share them.

    The checkpoints store `config`, from which `evaluate` and `report` cut the splits again. So runs that
    share splits need the same `data` section, with `split_seed` set if their seeds differ.
    Without `splits` the config's data is read, once the folder and its checkpoint have passed their checks.
    """
    if on_epoch is not None and not callable(on_epoch):
        raise TypeError(f"train: on_epoch is a function of an epoch's metrics, got {on_epoch!r}")
    ranks, folder = launched(), RunFolder(output)
    with ranks.together(), ExitStack() as held:
        if resume and overwrite:
            raise UserError("--resume continues a run and --overwrite replaces it. Give only one.")
        if config.train.tensorboard:
            require_tensorboard(config.train.where("tensorboard"))
        backend = ranks.backend(config.device, config.threads, tf32=config.train.tf32)
        with _naming_what_to_lower(config, backend):
            ranks.from_first(lambda: held.enter_context(folder.claimed(resume, overwrite)))
            trainer, splits, data = _prepare(config, splits, backend, folder, resume, ranks)
            loop = Loop(trainer, splits.valid, folder, data, on_epoch)
            _announce(trainer, splits, folder, resume)
        with (
            _saying_what_is_saved(config, loop, folder, how_to_resume),
            _naming_what_to_lower(config, backend),
        ):
            _run(loop, folder, how_to_resume, ranks)
            return _finish(trainer, loop, splits, folder, report)


@contextmanager
def _naming_what_to_lower(config: Config, backend: Backend) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        numbers = (number for layer in config.model.values() for number in layer.written_numbers(int))
        if huge := [str(number) for number in numbers if number.value >= _HUGE]:
            raise UserError(f"out of memory, and {', '.join(huge)}. Lower that.") from None
        sizes = [
            f"train.{name}" for name in ("batch_size", "batch_tokens", "bptt") if getattr(config.train, name)
        ]
        advice = f"Lower {' or '.join(sizes)}, make the largest layer smaller, raise train.accumulate"
        raise backend.memory_error(error, advice) from None


def _prepare(
    config: Config, splits: Splits | None, backend: Backend, folder: RunFolder, resume: bool, ranks: Ranks
) -> tuple[Trainer, Splits, dict[str, Any]]:
    stored = ranks.from_first(
        lambda: checkpoint.load(folder.last, resume=True) if resume and folder.last.exists() else None
    )
    log.info(backend if ranks.count == 1 else f"{ranks.count} ranks, the first on {backend}")
    if stored:
        config = keep_former_limits(stored, config)
        check_config(stored, config)
    if splits is None:
        splits = ranks.led_by_first(lambda: load_data(config, stored))
    data = describe_data(splits)
    _check_ranks_agree(config, data, ranks)
    if stored is None:
        return Trainer(config, splits, backend, ranks=ranks), splits, data
    check_data(stored, data)
    return restore_trainer(stored, config, splits, backend, ranks), splits, data


def _check_ranks_agree(config: Config, data: dict[str, Any], ranks: Ranks) -> None:
    sections = dump(config)
    own = {key: sections[key] for key in ("seed", "model", "train")} | {"data": data}
    first, *others = ranks.gather(own)
    for index, theirs in enumerate(others, 1):
        if differing := [key for key in first if theirs[key] != first[key]]:
            raise UserError(
                f"ranks 0 and {index} differ in {' and '.join(differing)}, but ranks train one model "
                "together. Give all the same config and files."
            )


def _announce(trainer: Trainer, splits: Splits, folder: RunFolder, resume: bool) -> None:
    datasets = {"train": trainer.dataset, "valid": splits.valid, "test": splits.test}
    sizes = [f"{name} {_size(dataset)}" for name, dataset in datasets.items() if dataset is not None]
    log.info(f"{', '.join(sizes)}; {trainer.network.assembly.parameter_count():,} parameters")
    if trainer.progress.step:
        log.info(f"Resuming {folder.path} after step {trainer.progress.step:,}.")
    elif resume:
        log.warning(f"{folder.path} has no checkpoint to resume, so training starts from the beginning.")
    else:
        log.info(f"Writing to {folder.path}.")
    if trainer.ranks.stop_notice:
        log.info(trainer.ranks.stop_notice)


def _size(dataset: Dataset) -> str:
    return f"{dataset.lengths().sum():,} tokens" if dataset.stream else f"{len(dataset):,} examples"


@contextmanager
def _saying_what_is_saved(
    config: Config, loop: Loop, folder: RunFolder, how_to_resume: str
) -> Iterator[None]:
    saver = loop.saver
    try:
        yield
    except NotFinite as error:
        # Resuming would take up the former run, or score the same parameters again.
        is_stuck = folder.holds_former_run or (saver.is_up_to_date() and loop.awaits_scoring())
        flag = "--overwrite" if is_stuck else "--resume"
        advice = f"Lower train.optimizer.lr or set train.clip_norm, and run again with {flag}."
        numbers = config.written_numbers(float)
        if extreme := [
            str(number) for number in numbers if number.value and not _TINY < abs(number.value) < _HUGE
        ]:
            advice += f" The cause may be that {', '.join(extreme)}."
        raise UserError(f"training diverged at {error}. {saver.describe()} {advice}", folder.path) from None
    except UserError as error:
        if not (saver.saved_step or folder.holds_former_run):
            raise
        raise UserError(f"{error}\n{_way_on(loop, folder, how_to_resume)}") from None
    except MemoryError:
        log.warning(_way_on(loop, folder, how_to_resume))
        raise


def _way_on(loop: Loop, folder: RunFolder, how_to_resume: str) -> str:
    saved = loop.saver.describe()
    return saved if folder.holds_former_run else f"{saved} Continue with: {how_to_resume}"


def _run(loop: Loop, folder: RunFolder, how_to_resume: str, ranks: Ranks) -> None:
    loop.prepare()
    with Interrupts(ranks) as interrupts:
        loop.run(interrupts)
    if interrupts.poll_ranks():
        log.warning(f"Interrupted. {_way_on(loop, folder, how_to_resume)}")
        interrupts.deliver()


def _finish(trainer: Trainer, loop: Loop, splits: Splits, folder: RunFolder, report: bool) -> dict[str, Any]:
    test = None if splits.test is None else loop.score_best(splits.test)
    if trainer.ranks.is_first and report:
        write_report(folder, trainer, loop, splits, test)
        for head in trainer.network.heads.values():
            if head.options.tuned_option:
                loop.restore_best()
                head.announce_tuning()
    progress = trainer.progress
    return {
        "output": str(folder.path),
        "epochs": progress.epoch,
        "steps": progress.step,
        "best": {
            "epoch": progress.best_epoch,
            "step": progress.best_step,
            "monitor": loop.monitor,
            "score": progress.best_score,
        },
        "test": test,
    }
