"""A run's checkpoints: `last`, and its copies `best` and step-N.

Metrics are written before `last`, and the copies after it. So whenever a kill comes, resuming from `last` has
only to drop the lines past it and to make the copies again. Of several ranks, the first alone writes.
"""

from __future__ import annotations

import dataclasses
import time
from pathlib import Path
from typing import Any, final

from lodtrain import checkpoint
from lodtrain.config import dump
from lodtrain.data import store_fields
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.trainer import Trainer


@final
class Saver:
    """`notes` are stored in `training` beside the progress. `saved_step` is the step of `last`, or 0."""

    def __init__(self, trainer: Trainer, folder: RunFolder, notes: dict[str, Any]) -> None:
        self._trainer = trainer
        self._folder = folder
        self._notes = notes
        self.saved_step = trainer.progress.step
        self._saved_at = time.monotonic()

    def is_due(self) -> bool:
        options, step = self._trainer.config.train, self._trainer.progress.step
        return options.checkpoint_is_due(step, time.monotonic() - self._saved_at)

    def save(self) -> None:
        if self._trainer.ranks.is_first:
            self._write(self._folder.last, resumable=True)
        self.saved_step = self._trainer.progress.step
        self.write_copies()
        self._saved_at = time.monotonic()

    def write_copies(self) -> None:
        if not self._trainer.ranks.is_first:
            return
        progress, keep = self._trainer.progress, self._trainer.config.train.keep
        if progress.best_step == progress.step:
            self._write(self._folder.best, resumable=False)
        if keep:
            self._write(self._folder.at_step(progress.step), resumable=True)
            self._folder.prune(progress.step, keep)

    def describe(self) -> str:
        """A sentence that tells the user of a stopped run what is safe."""
        if not self.saved_step:
            return "No step is saved."
        return f"{self._folder.last} holds step {self.saved_step:,}."

    def _write(self, path: Path, resumable: bool) -> None:
        trainer, network = self._trainer, self._trainer.network
        training = dataclasses.asdict(trainer.progress) | self._notes | {"statistics": network.statistics}
        resume = trainer.resume_tensors() if resumable else {}
        config, fields = dump(trainer.config), store_fields(network.fields)
        stored = checkpoint.Checkpoint(
            config, fields, trainer.parameters(), training, resume, dump(trainer.conventions)
        )
        checkpoint.save(path, stored)
