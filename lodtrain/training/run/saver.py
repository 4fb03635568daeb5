"""A run's checkpoints: `last`, and its copies `best` and step-N.

Metrics are written before `last`, and the copies after it. So whenever a kill comes, resuming from `last` has
only to drop the lines past it and to make the copies again. Of several ranks, the first alone writes.
"""

from __future__ import annotations

import dataclasses
import math
import time
from pathlib import Path
from typing import Any, final

from lodtrain import checkpoint
from lodtrain.config import dump
from lodtrain.data import store_fields
from lodtrain.errors import log
from lodtrain.files import check_room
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

    def is_up_to_date(self) -> bool:
        return self.saved_step == self._trainer.progress.step

    def is_due(self) -> bool:
        options, step = self._trainer.config.train, self._trainer.progress.step
        return options.checkpoint_is_due(step, time.monotonic() - self._saved_at)

    def check_room(self, size: int) -> None:
        """Refuse a disk that cannot hold one checkpoint of this size, and warn if it cannot hold them all."""
        folder, trainer = self._folder, self._trainer
        free = check_room(folder.last, size)
        best = size - 4 * sum(math.prod(slot.shape) for slot in trainer.updater.slots().values())  # float32
        most = best + size * (2 + trainer.config.train.keep)  # A save lies beside the one that it replaces.
        if most > (room := free + folder.checkpoint_bytes()):
            log.warning(
                f"{folder.path}: this run's checkpoints may take {most:,} bytes, and there is room for "
                f"{room:,}. Free some space, or the run will stop when the disk is full."
            )

    def save(self) -> None:
        self._save_last()
        self.write_copies()
        self._saved_at = time.monotonic()

    def secure(self) -> None:
        """Make sure that `last` holds the latest step, which is yet to be scored. The copies can wait."""
        if not self.is_up_to_date():
            self._save_last()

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
        if self.saved_step:
            return f"{self._folder.last} holds step {self.saved_step:,}."
        if self._folder.holds_former_run:
            return f"No step is saved, and {self._folder.path} still holds the former run."
        return "No step is saved."

    def _save_last(self) -> None:
        if self._trainer.ranks.is_first:
            with self._folder.saving_last() as path:
                self._write(path, resumable=True)
        self.saved_step = self._trainer.progress.step

    def _write(self, path: Path, resumable: bool) -> None:
        checkpoint.save(path, snapshot(self._trainer, self._notes, resumable))


def snapshot(trainer: Trainer, notes: dict[str, Any], resumable: bool) -> checkpoint.Checkpoint:
    """Its arrays may be views, which the next step changes."""
    network = trainer.network
    training = dataclasses.asdict(trainer.progress) | notes | {"statistics": network.statistics}
    resume = trainer.resume_tensors() if resumable else {}
    config, fields = dump(trainer.config), store_fields(network.fields)
    return checkpoint.Checkpoint(
        config, fields, trainer.parameters(), training, resume, dump(trainer.conventions)
    )
