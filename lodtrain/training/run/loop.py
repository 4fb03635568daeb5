"""Epochs: stepping, scoring, and knowing when to save and when to stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias, final

import numpy as np

from lodtrain import checkpoint
from lodtrain.config import to_yaml
from lodtrain.data import Dataset
from lodtrain.errors import log
from lodtrain.model import Scorer, flat_scores
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.run.display import epoch_line, progress_bar
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.interrupts import Interrupts
from lodtrain.training.run.limits import check_limits
from lodtrain.training.run.saver import Saver
from lodtrain.training.shortcuts import Shortcuts
from lodtrain.training.trainer import Trainer

_RUNAWAY = 10  # times the untrained model's loss

OnEpoch: TypeAlias = Callable[[dict[str, Any]], object]


@final
class Loop:
    """`data` describes the splits, for a later resume. `monitor` names the score on valid, if any."""

    def __init__(
        self,
        trainer: Trainer,
        valid: Dataset | None,
        folder: RunFolder,
        data: dict[str, Any],
        on_epoch: OnEpoch | None,
    ) -> None:
        self._trainer = trainer
        self._valid = valid
        self._folder = folder
        self._on_epoch = on_epoch
        self._options = options = trainer.config.train
        self._progress = trainer.progress
        self._ranks = trainer.ranks
        self._scorer = Scorer(trainer.network, trainer.backend, trainer.ranks, options.monitor)
        self._shortcuts = Shortcuts(trainer, 0 if valid is None else len(valid))
        self._valid_scorer = self._scorer
        if memo := self._shortcuts.memo:
            self._valid_scorer = Scorer(trainer.network, trainer.backend, self._ranks, options.monitor, memo)
        self._monitor = trainer.network.monitor(options.monitor, options.where("monitor"))
        self.monitor = None if valid is None else self._monitor.name
        self.saver = Saver(trainer, folder, {"monitor": self.monitor, "data": data})
        self._holds_best = False
        self._told_to_stop = False

    def prepare(self) -> None:
        """The work before the first step. It saves nothing, so a signal may end it at once."""
        if not self._is_finished():
            self._ranks.from_first(lambda: self.saver.check_room(check_limits(self._trainer)))
        if not self._progress.step:
            self._shortcuts.fit()
            if self._valid is None:
                self._shortcuts.note_idle_networks()

    def run(self, interrupts: Interrupts) -> None:
        """Train until the config, `on_epoch` or a signal says stop. `last` then holds the latest step."""
        progress = self._progress
        if self._ranks.is_first:
            self._folder.begin(to_yaml(self._trainer.config), progress.lines, self._options.tensorboard)
        if progress.step:
            self._catch_up(interrupts)
        while not self._is_finished() and not interrupts.poll_ranks():
            speed = self._run_epoch(interrupts)
            if self._steps_left():
                self._save()
            else:
                self._close_epoch(speed, interrupts)
        if self._has_stalled():
            log.info(f"Stopped early: {self.monitor} has not improved for {progress.stalls} epoch(s).")
        elif self._told_to_stop:
            log.info(f"Stopped by on_epoch after epoch {progress.epoch}.")

    def _catch_up(self, interrupts: Interrupts) -> None:
        """Make a resumed run's folder agree with `last`."""
        progress, best = self._progress, self._folder.best
        if 0 < progress.best_step < progress.step and not self._ranks.from_first(best.exists):
            log.warning(f"{best} is gone, so the best is chosen from here on.")
            progress.mark_best(None)
        self.saver.write_copies()
        if self.awaits_scoring():
            self._close_epoch(None, interrupts)
        elif self._is_finished():
            log.info("This run is finished. To go on, raise train.epochs, max_steps or patience.")

    def awaits_scoring(self) -> bool:
        """Whether the latest step ends an epoch or the run, and has no line of metrics yet."""
        progress = self._progress
        return progress.scored_step != progress.step and (not self._steps_left() or self._is_finished())

    def restore_best(self) -> None:
        """Put the best parameters in place of the latest. No step may follow."""
        scope = self._trainer.scope
        if self._progress.best_step != self._progress.step and not self._holds_best:
            best = checkpoint.load(self._folder.best)
            for name, values in best.parameters.items():
                scope[name] = values
            self._trainer.network.statistics = best.training["statistics"]
        self._holds_best = True

    def score_best(self, dataset: Dataset) -> dict[str, Any]:
        self._ranks.from_first(self.restore_best)
        if self._ranks.count > 1:
            for name, values in self._ranks.from_first(self._trainer.parameters).items():
                self._trainer.scope[name] = values
            network = self._trainer.network
            network.statistics = self._ranks.from_first(lambda: network.statistics)
        return self._score(dataset)

    @np.errstate(all="ignore")
    def _score(self, dataset: Dataset, tunes: bool = False) -> dict[str, Any]:
        """Score in batches the size of training's, which fit in the memory that is already in use."""
        options, size = self._options, None
        if options.batch_size and not options.batch_tokens:
            parts = options.accumulate * self._ranks.count
            size = min(math.ceil(options.batch_size * (options.bptt or 1) / parts), 2**31)  # fits in int64
        scorer = self._valid_scorer if dataset is self._valid else self._scorer
        if tunes:
            scorer.tune(dataset, self._trainer.scope, size)
        return scorer(dataset, self._trainer.scope, size)

    def _steps_left(self) -> int:
        """The steps until the next scoring."""
        in_epoch, limit = self._trainer.steps_left_in_epoch, self._options.max_steps
        return in_epoch if limit is None else max(min(in_epoch, limit - self._progress.step), 0)

    def _has_stalled(self) -> bool:
        return self._progress.stalls >= (self._options.patience or math.inf)

    def _is_finished(self) -> bool:
        progress, options = self._progress, self._options
        whole_epochs = progress.epoch - 1 if self._trainer.steps_left_in_epoch else progress.epoch
        return (
            whole_epochs >= (options.epochs or math.inf)
            or progress.step >= (options.max_steps or math.inf)
            or self._has_stalled()
            or self._told_to_stop
        )

    def _run_epoch(self, interrupts: Interrupts) -> float:
        """Step until the next scoring or a signal, and return the tokens a second."""
        trainer, progress = self._trainer, self._progress
        started, tokens, saving = time.perf_counter(), trainer.tokens, 0.0
        trainer.open_epoch()
        total = progress.batch + self._steps_left()
        with progress_bar(progress.epoch, progress.batch, total, lambda: trainer.epoch_loss) as tick:
            while True:
                try:
                    trainer.step()
                    stops = progress.batch == total or interrupts.poll_ranks()
                    saves = self.saver.is_due()
                    if stops or saves:
                        trainer.settle()
                except NotFinite as error:
                    raise NotFinite(f"step {progress.step + 1}: {error}") from None
                tick()
                if stops:
                    return (trainer.tokens - tokens) / (time.perf_counter() - started - saving)
                if saves:
                    paused = time.perf_counter()
                    self._save()
                    saving += time.perf_counter() - paused

    def _close_epoch(self, speed: float | None, interrupts: Interrupts) -> None:
        trainer, progress = self._trainer, self._progress
        self._check_finite()  # before scoring, which would hide the cause
        # Running out of memory can be a kill. Valid never changes, so only its first scoring is in doubt.
        if not progress.scored_step:
            self.saver.secure()
        valid = None if self._valid is None else self._validate(self._valid, interrupts)
        is_best = self._record_score(None if valid is None else flat_scores(valid)[self._monitor.name])
        record = {
            "epoch": progress.epoch,
            "step": progress.step,
            "train_loss": trainer.epoch_loss,
            "valid": valid,
            "lr": trainer.rate,
            "tokens_per_second": speed,
        }
        if mixes := self._shortcuts.mixes():
            record["mix"] = mixes
        progress.scored_step = progress.step
        if self._ranks.is_first:
            progress.lines = self._folder.add_metrics(record)
        self._save()
        log.info(epoch_line(record, is_best))
        if progress.first_loss > 0 and trainer.epoch_loss > _RUNAWAY * progress.first_loss:
            log.warning(
                f"The train loss has grown from {progress.first_loss:.4g} to {trainer.epoch_loss:.4g}, so "
                "training is diverging. Lower train.optimizer.lr or set train.clip_norm."
            )
        # Ranks without a callback take part too, since only the first may have been given one.
        self._told_to_stop = self._ranks.from_first(lambda: self._call_on_epoch(record))

    def _validate(self, valid: Dataset, interrupts: Interrupts) -> dict[str, Any]:
        try:
            with interrupts.calling_at_once(self.saver.secure):  # A kill may follow before scoring ends.
                self._shortcuts.mix(valid)
                result = self._score(valid, tunes=True)
        except Exception:
            self.saver.secure()
            raise
        for name, value in flat_scores(result).items():
            if not math.isfinite(value):
                suspect = self._trainer.updater.suspect()
                raise NotFinite(f"step {self._progress.step}: valid's {name} is {value}, and {suspect}")
        return result

    def _record_score(self, score: float | None) -> bool:
        """Count stalls and note the best. Returns whether this score is the best so far."""
        progress = self._progress
        if not self._trainer.steps_left_in_epoch:
            if self._beats(score, progress.best_whole_score):
                progress.best_whole_score, progress.stalls = score, 0
            else:
                progress.stalls += 1
                progress.cuts += self._options.schedule.cuts_after(progress.stalls)
        if is_best := self._beats(score, progress.best_score):
            progress.mark_best(score)
        return is_best

    def _beats(self, score: float | None, best: float | None) -> bool:
        """Without scores, the latest model is the best."""
        return score is None or best is None or self._monitor.beats(score, best)

    def _call_on_epoch(self, record: dict[str, Any]) -> bool:
        """Returns whether the callback ends the run."""
        try:
            if self._on_epoch is not None:
                self._on_epoch(record)
        except StopIteration:
            return True
        return False

    def _check_finite(self) -> None:
        try:
            self._trainer.updater.check_finite()
        except NotFinite as error:
            raise NotFinite(f"step {self._progress.step}: {error}") from None

    def _save(self) -> None:
        self._check_finite()
        self.saver.save()
