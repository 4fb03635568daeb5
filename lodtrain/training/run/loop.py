"""Epochs: stepping, scoring, saving and knowing when to stop.

Metrics are written before `last`, and its copies after it. So whenever a kill comes, resuming from `last` has
only to drop the lines past it and to make the copies again. Of several ranks, the first alone writes.
"""

from __future__ import annotations

import dataclasses
import math
import time
from pathlib import Path
from typing import Any, final

import numpy as np

from lodtrain import checkpoint
from lodtrain.config import dump, to_yaml
from lodtrain.data import Dataset, store_fields
from lodtrain.errors import log
from lodtrain.model import Scorer, flat_scores
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.run.display import epoch_line, ticker
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.interrupts import Interrupts
from lodtrain.training.trainer import Trainer

_RUNAWAY = 10  # times the untrained model's loss


@final
class Loop:
    """`data` describes the splits, for a later resume. `saved_step` is that of `last`, or 0."""

    def __init__(
        self, trainer: Trainer, valid: Dataset | None, folder: RunFolder, data: dict[str, Any]
    ) -> None:
        self._trainer = trainer
        self._valid = valid
        self._folder = folder
        self._data = data
        self._options = options = trainer.config.train
        self._progress = trainer.progress
        self._ranks = trainer.ranks
        self._scorer = Scorer(trainer.network, trainer.backend, trainer.ranks)
        self._monitor = trainer.network.monitor(options.monitor, options.where("monitor"))
        self.monitor = self._monitor.name
        self._holds_best = False
        self.saved_step = self._progress.step
        self._saved_at = time.monotonic()

    def run(self, interrupts: Interrupts) -> None:
        """Train until the config says stop, or a signal does. Either way `last` holds the latest step."""
        progress, folder = self._progress, self._folder
        if self._ranks.is_first:
            folder.begin(to_yaml(self._trainer.config), progress.lines, self._options.tensorboard)
        if 0 < progress.best_step < progress.step and not self._ranks.from_first(folder.best.exists):
            log.warning(f"{folder.best} is gone, so the best is chosen from here on.")
            progress.best_score, progress.best_step, progress.best_epoch = None, progress.step, progress.epoch
        if progress.step:
            self._copy_last()
        if progress.step and self._is_finished():
            log.info("This run is finished. To go on, raise train.epochs, max_steps or patience.")
            if progress.scored_step != progress.step:
                self._close_epoch(None)
        while not self._is_finished() and not interrupts.pending:
            speed = self._run_epoch(interrupts)
            if self._steps_left():
                self._save_last()
            else:
                self._close_epoch(speed)
        if self._has_stalled():
            log.info(f"Stopped early: {self.monitor} has not improved for {progress.stalls} epoch(s).")

    def restore_best(self) -> None:
        """Put the best parameters in place of the latest. No step may follow."""
        scope = self._trainer.scope
        if self._progress.best_step != self._progress.step and not self._holds_best:
            for name, values in checkpoint.load(self._folder.best).parameters.items():
                scope[name] = values
        self._holds_best = True

    def score_best(self, dataset: Dataset) -> dict[str, Any]:
        self._ranks.from_first(self.restore_best)
        if self._ranks.count > 1:
            for name, values in self._ranks.from_first(self._trainer.parameters).items():
                self._trainer.scope[name] = values
        return self._score(dataset)

    @np.errstate(all="ignore")
    def _score(self, dataset: Dataset) -> dict[str, Any]:
        """In batches the size of training's, which fit in the memory that is already in use."""
        options = self._options
        parts = options.accumulate * self._ranks.count
        size = options.batch_size and math.ceil(options.batch_size * (options.bptt or 1) / parts)
        return self._scorer(dataset, self._trainer.scope, None if options.batch_tokens else size)

    def _steps_left(self) -> int:
        """Until the next scoring."""
        in_epoch, limit = self._trainer.steps_left_in_epoch, self._options.max_steps
        return in_epoch if limit is None else max(min(in_epoch, limit - self._progress.step), 0)

    def _has_stalled(self) -> bool:
        return self._progress.stalls >= (self._options.patience or math.inf)

    def _is_finished(self) -> bool:
        progress, options = self._progress, self._options
        whole_epochs = progress.epoch - bool(self._trainer.steps_left_in_epoch)
        return (
            whole_epochs >= (options.epochs or math.inf)
            or progress.step >= (options.max_steps or math.inf)
            or self._has_stalled()
        )

    def _run_epoch(self, interrupts: Interrupts) -> float:
        """Step until the next scoring or a signal, and return the tokens a second."""
        trainer, progress = self._trainer, self._progress
        started, tokens, saving = time.perf_counter(), trainer.tokens, 0.0
        trainer.open_epoch()
        total = progress.batch + self._steps_left()
        with ticker(progress.epoch, progress.batch, total, lambda: trainer.epoch_loss) as tick:
            while True:
                try:
                    trainer.step()
                    stops = progress.batch == total or interrupts.pending
                    saves = self._options.checkpoint_is_due(progress.step, time.monotonic() - self._saved_at)
                    if stops or saves:
                        trainer.settle()
                except NotFinite as error:
                    raise NotFinite(f"step {progress.step + 1}: {error}") from None
                tick()
                if stops:
                    return (trainer.tokens - tokens) / (time.perf_counter() - started - saving)
                if saves:
                    paused = time.perf_counter()
                    self._save_last()
                    saving += time.perf_counter() - paused

    def _close_epoch(self, speed: float | None) -> None:
        trainer, progress = self._trainer, self._progress
        self._check_finite()  # before scoring, which would hide the cause
        valid = None if self._valid is None else self._validate(self._valid)
        is_best = self._judge(None if valid is None else flat_scores(valid)[self.monitor])
        record = {
            "epoch": progress.epoch,
            "step": progress.step,
            "train_loss": trainer.epoch_loss,
            "valid": valid,
            "lr": trainer.rate,
            "tokens_per_second": speed,
        }
        progress.scored_step = progress.step
        if self._ranks.is_first:
            progress.lines = self._folder.add_metrics(record)
        self._save_last()
        log.info(epoch_line(record, is_best))
        if trainer.epoch_loss > _RUNAWAY * progress.first_loss > 0:
            log.warning(
                f"The train loss has grown from {progress.first_loss:.4g} to {trainer.epoch_loss:.4g}, so "
                "training is diverging. Lower train.optimizer.lr or set train.clip_norm."
            )

    def _validate(self, valid: Dataset) -> dict[str, Any]:
        result = self._score(valid)
        for name, value in flat_scores(result).items():
            if not math.isfinite(value):
                suspect = self._trainer.updater.suspect()
                raise NotFinite(f"step {self._progress.step}: valid's {name} is {value}, and {suspect}")
        return result

    def _judge(self, score: float | None) -> bool:
        """Note a score, and return whether it is the best. Without scores, the latest model is."""

        def beats(record: float | None) -> bool:
            if score is None or record is None:
                return True
            return self._monitor.beats(score, record)

        progress = self._progress
        if not self._trainer.steps_left_in_epoch:
            if beats(progress.best_whole_score):
                progress.best_whole_score, progress.stalls = score, 0
            else:
                progress.stalls += 1
                progress.cuts += self._options.schedule.cuts_after(progress.stalls)
        if is_best := beats(progress.best_score):
            progress.best_score, progress.best_step, progress.best_epoch = (
                score,
                progress.step,
                progress.epoch,
            )
        return is_best

    def _check_finite(self) -> None:
        try:
            self._trainer.updater.check_finite()
        except NotFinite as error:
            raise NotFinite(f"step {self._progress.step}: {error}") from None

    def _save_last(self) -> None:
        self._check_finite()
        if self._ranks.is_first:
            self._write(self._folder.last, resumable=True)
        self.saved_step = self._progress.step
        self._copy_last()
        self._saved_at = time.monotonic()

    def _copy_last(self) -> None:
        if not self._ranks.is_first:
            return
        step, keep = self._progress.step, self._options.keep
        if self._progress.best_step == step:
            self._write(self._folder.best)
        if keep:
            self._write(self._folder.at_step(step), resumable=True)
            self._folder.prune(step, keep)

    def _write(self, path: Path, resumable: bool = False) -> None:
        trainer, network = self._trainer, self._trainer.network
        training = dataclasses.asdict(self._progress) | {
            "monitor": None if self._valid is None else self.monitor,
            "data": self._data,
            "statistics": network.statistics,
        }
        resume = trainer.resume_tensors() if resumable else {}
        contents = dump(trainer.config), store_fields(network.fields), trainer.parameters(), training, resume
        checkpoint.save(path, checkpoint.Checkpoint(*contents))
