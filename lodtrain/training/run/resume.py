"""Continuing from a checkpoint, or saying what in the config or the data forbids it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lodtrain.backends import Backend
from lodtrain.checkpoint import Checkpoint
from lodtrain.config import differences, dump, parse
from lodtrain.data import Splits, describe
from lodtrain.errors import UserError, log
from lodtrain.training.distributed.ranks import Ranks
from lodtrain.training.options import DEFAULT_BATCH_SIZE, DEFAULT_EPOCHS, Config, TrainOptions
from lodtrain.training.progress import Progress
from lodtrain.training.trainer import Trainer

# An option that neither list covers must stay as it was, or the stored place, slots or scores would mean
# something else. A name covers the options below it.
_LOCATIONS = (  # Files may move, since their content is compared or is not read again.
    "data.root",
    "data.download",
    "data.train",
    "data.valid",
    "data.test",
    "train.init_from.path",
)
_ADJUSTABLE = (
    "device",
    "threads",
    "plugins",
    "train.epochs",
    "train.max_steps",
    "train.patience",
    "train.optimizer",  # except its type, which the slots belong to
    "train.schedule",
    "train.clip_norm",
    "train.accumulate",
    "train.precision",
    "train.tf32",
    "train.checkpoint_every",
    "train.keep",
    "train.tensorboard",
)
_WAYS_OUT = "Undo that, start again with --overwrite, or choose another --output."


def describe_data(splits: Splits) -> dict[str, Any]:
    """What identifies train and valid. Test is left out, since it does not shape a run."""
    datasets = {"train": splits.train, "valid": splits.valid}
    return {name: describe(dataset) for name, dataset in datasets.items() if dataset is not None}


def keep_former_limits(stored: Checkpoint, config: Config) -> Config:
    """Version 0.1 kept the default epochs beside max_steps, and batch_size beside batch_tokens.

    A run that began so goes on so, unless the config now names the option.
    """
    former, train = parse(stored.config, Config, str(stored.path)).train, config.train
    if former.max_steps and former.epochs == DEFAULT_EPOCHS and _is_left_out("epochs", train):
        log.info(f"train.epochs stays {former.epochs}, as this run began. train.epochs=null lifts that.")
        train = replace(train, epochs=former.epochs)
    if former.batch_tokens and former.batch_size == DEFAULT_BATCH_SIZE and _is_left_out("batch_size", train):
        log.info(f"train.batch_size stays {former.batch_size}, as this run began.")
        train = replace(train, batch_size=former.batch_size)
    return replace(config, train=train)


def _is_left_out(name: str, train: TrainOptions) -> bool:
    return getattr(train, name) is None and name not in train.places


def check_config(stored: Checkpoint, config: Config) -> None:
    """Refuse the changes that a run cannot continue under, and print the others."""
    refused: list[str] = []
    allowed: list[str] = []
    # Parsing fills in the options that were added after the checkpoint was written.
    former = parse(stored.config, Config, str(stored.path))
    for key, was, now in differences(dump(former), dump(config)):
        if _only_moves_files(key, was, now):
            continue
        change = f"{key} was {json.dumps(was)} and is {json.dumps(now)}"
        if _is_covered(key, _ADJUSTABLE) and key != "train.optimizer.type":
            allowed.append(change)
        else:
            refused.append(change)
    _refuse(stored, "config", refused)
    for change in allowed:
        log.info(change)


def _only_moves_files(key: str, was: object, now: object) -> bool:
    keeps_vectors = key.endswith(".vectors") and was is not None and now is not None
    return keeps_vectors or _is_covered(key, _LOCATIONS)


def _is_covered(key: str, names: Sequence[str]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names)


def check_data(stored: Checkpoint, summary: dict[str, Any]) -> None:
    former = stored.training.get("data")
    if not isinstance(former, dict):
        raise _unusable(stored, "it does not describe its data")
    changes = []
    for name in ("train", "valid"):
        if former.get(name) != summary.get(name):
            was, now = _size(former.get(name)), _size(summary.get(name))
            detail = f"still has {now}, but with other content" if was == now else f"had {was} and has {now}"
            changes.append(f"{name} {detail}")
    _refuse(stored, "data", changes)


def restore_trainer(
    stored: Checkpoint, config: Config, splits: Splits, backend: Backend, ranks: Ranks
) -> Trainer:
    scope = stored.move_to_scope()
    names = set(scope)
    try:
        trainer = Trainer(config, splits, backend, scope, ranks, stored.training.get("statistics"))
        if unmatched := names ^ {parameter.name for parameter in trainer.network.parameters()}:
            raise ValueError(f"only one of it and the model has the parameter {min(unmatched)!r}")
        trainer.restore(Progress.from_stored(stored.training), stored.resume)
    except ValueError as error:
        raise _unusable(stored, error) from None
    return trainer


def _unusable(stored: Checkpoint, cause: object) -> UserError:
    return UserError(f"cannot be resumed: {cause}. Start again with --overwrite.", stored.path)


def _size(split: object) -> str:
    if not isinstance(split, dict):
        return "no examples"
    return f"{split.get('examples')} example(s) of {split.get('rows')} rows"


def _refuse(stored: Checkpoint, what: str, changes: list[str]) -> None:
    if changes:
        lines = [f"cannot be resumed, since the {what} has changed:", *(f"  {change}" for change in changes)]
        raise UserError("\n".join([*lines, _WAYS_OUT]), stored.path)
