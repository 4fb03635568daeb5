"""Deciding whether a checkpoint can be continued under a config, and saying what differs if not."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from lodtrain.checkpoint import Checkpoint
from lodtrain.config import differences, dump, parse
from lodtrain.data import Splits
from lodtrain.errors import UserError, log
from lodtrain.training.options import Config
from lodtrain.training.progress import Progress

# Files may move, since their content is compared.
_PLACES = ("data.root", "data.download", "data.train", "data.valid", "data.test")
_MACHINE = ("device", "threads")
# The rest of `train` may change. These would make the stored place, slots or scores mean something else.
_FIXED_IN_TRAIN = (
    "batch_size",
    "batch_tokens",
    "bptt",
    "monitor",
    "initializer",
    "init_from",
    "freeze",
    "optimizer.type",
)
_WAYS_OUT = "Undo that, start again with --overwrite, or choose another --output."


def summarise(splits: Splits) -> dict[str, Any]:
    """What identifies the data that shapes a run. Test does not."""
    return {
        name: {"examples": len(it), "rows": int(it.lengths().sum()), "sha256": it.fingerprint()}
        for name, it in (("train", splits.train), ("valid", splits.valid))
        if it is not None
    }


def check_config(stored: Checkpoint, config: Config) -> None:
    refused: list[str] = []
    allowed: list[str] = []
    # Parsing fills in the options that were added after the checkpoint was written.
    for key, was, now in differences(dump(parse(stored.config, Config, str(stored.path))), dump(config)):
        change = f"{key} was {json.dumps(was)} and is {json.dumps(now)}"
        if key == "train.init_from.path":
            continue  # it is not read again, and may have moved
        if key.startswith("train."):
            is_fixed = key.removeprefix("train.").startswith(_FIXED_IN_TRAIN)
            (refused if is_fixed else allowed).append(change)
        elif key in _MACHINE:
            allowed.append(change)
        elif not key.startswith(_PLACES) and not (key.endswith(".vectors") and was and now):
            refused.append(change)
    _refuse(stored, "config", refused)
    for change in allowed:
        log.info(change)


def check_data(stored: Checkpoint, summary: dict[str, Any]) -> None:
    former = stored.training.get("data")
    if not isinstance(former, dict):
        raise unusable(stored, "it does not describe its data")
    changes = []
    for name in ("train", "valid"):
        if former.get(name) != summary.get(name):
            was, now = _size(former.get(name)), _size(summary.get(name))
            detail = f"still has {now}, but with other content" if was == now else f"had {was} and has {now}"
            changes.append(f"{name} {detail}")
    _refuse(stored, "data", changes)


def stored_progress(stored: Checkpoint) -> Progress:
    values = {}
    for name, default in dataclasses.asdict(Progress()).items():
        values[name] = stored.training.get(name)
        if not isinstance(values[name], float | None if default is None else type(default)):
            raise unusable(stored, f"{name!r} is missing from its training state")
    return Progress(**values)  # type: ignore[arg-type]


def unusable(stored: Checkpoint, cause: object) -> UserError:
    return UserError(f"cannot be resumed: {cause}. Start again with --overwrite.", stored.path)


def _size(split: object) -> str:
    if not isinstance(split, dict):
        return "no examples"
    return f"{split.get('examples')} example(s) of {split.get('rows')} rows"


def _refuse(stored: Checkpoint, what: str, changes: list[str]) -> None:
    if changes:
        lines = [f"cannot be resumed, since the {what} has changed:", *(f"  {it}" for it in changes)]
        raise UserError("\n".join([*lines, _WAYS_OUT]), stored.path)
