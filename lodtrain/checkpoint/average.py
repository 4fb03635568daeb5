"""The mean of several checkpoints of one model."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lodtrain.checkpoint.comparison import field_changes
from lodtrain.checkpoint.contents import Checkpoint
from lodtrain.checkpoint.network import model_config
from lodtrain.checkpoint.reader import load
from lodtrain.config import differences, dump
from lodtrain.errors import UserError, log, raise_together
from lodtrain.options import Options, declarations

_DEFINES_MODEL = ("model", "data.fields")


def average(paths: Sequence[str | Path]) -> Checkpoint:
    """With the first one's config and statistics, and nothing to resume from. They are read one at a time."""
    first = load(paths[0])
    sums = {name: np.zeros(array.shape, np.float64) for name, array in first.parameters.items()}
    sources = []
    for index, path in enumerate(paths):
        other = load(path) if index else first
        raise_together(UserError(obstacle, other.path) for obstacle in _obstacles(first, other))
        if other.config.get("seed") != first.config.get("seed") and not _share_a_start(first, other):
            log.warning(f"{other.path}: has another seed than {first.path}. Such a mean is seldom any good.")
        for name, total in sums.items():
            total += other.parameters[name]
        sources.append({"path": str(other.path), "step": other.training.get("step")})
    means = {
        name: (sums.pop(name) / len(paths)).astype(array.dtype) for name, array in first.parameters.items()
    }
    training = {key: first.training.get(key) for key in ("statistics", "data")} | {"averaged": sources}
    return dataclasses.replace(first, parameters=means, training=training)


def _share_a_start(a: Checkpoint, b: Checkpoint) -> bool:
    start, other = ((stored.config.get("train") or {}).get("init_from") for stored in (a, b))
    return bool(start) and start == other


def _only_affects_training(options: object, key: str) -> bool:
    """Whether the option at a dotted key, or one that holds it, is declared so."""
    for name in key.split("."):
        if isinstance(options, Options) and (declared := declarations(type(options)).get(name)):
            if declared.training_only:
                return True
            options = getattr(options, declared.attribute)
        else:
            options = options.get(name) if isinstance(options, dict) else None
    return False


def _obstacles(first: Checkpoint, other: Checkpoint) -> Iterator[str]:
    there = f"in {first.path}. Average checkpoints of one model."
    # Parsing fills in the options that were added after a checkpoint was written.
    config = model_config(first)
    for key, was, now in differences(dump(config), dump(model_config(other))):
        if key.startswith(_DEFINES_MODEL) and not _only_affects_training(config, key):
            yield f"{key} is {json.dumps(now)}, and {json.dumps(was)} {there}"
    for name, change in field_changes(first, other).items():
        yield f"the field {name!r} was fitted to other data ({change}) than {there}"
    for name in first.parameters | other.parameters:
        was, now = (getattr(stored.parameters.get(name), "shape", "absent") for stored in (first, other))
        if was != now:
            yield f"parameter {name!r} is {now}, and {was} {there}"
        elif not np.isfinite(other.parameters[name]).all():
            yield f"parameter {name!r} is not finite. Leave this checkpoint out."
