"""What would end a run late, and can be known before its first step. `check` looks for the same."""

from __future__ import annotations

from lodtrain import checkpoint
from lodtrain.errors import UserError, log
from lodtrain.training.run.saver import snapshot
from lodtrain.training.trainer import Trainer


def check_limits(trainer: Trainer) -> int:
    """Refuse a model that no checkpoint can hold, and return the size of one in bytes."""
    config = trainer.config
    if config.train.max_steps:
        steps_per_epoch = trainer.progress.batch + trainer.steps_left_in_epoch
        try:
            config.train.schedule.check_fits(config.train.max_steps / steps_per_epoch)
        except UserError as error:  # A few steps of a long schedule are a fair trial.
            log.warning(str(error))
    return checkpoint.measure(snapshot(trainer, {}, resumable=True), config.data.where("fields"))
