"""How two checkpoints differ, as plain data."""

from __future__ import annotations

from typing import Any

import numpy as np

from lodtrain.checkpoint.contents import Checkpoint
from lodtrain.checkpoint.inspection import entries_of
from lodtrain.config import differences
from lodtrain.lod import Array


def compare(a: Checkpoint, b: Checkpoint) -> dict[str, Any]:
    """What changed on the way from `a` to `b`. Parameters are compared entry by entry."""
    old, new = ({name: list(array.shape) for name, array in side.parameters.items()} for side in (a, b))
    shared = [name for name in old if name in new]
    return {
        "a": str(a.path),
        "b": str(b.path),
        "added": [{"name": name, "shape": shape} for name, shape in new.items() if name not in old],
        "removed": [{"name": name, "shape": shape} for name, shape in old.items() if name not in new],
        "reshaped": [
            {"name": name, "a": old[name], "b": new[name]} for name in shared if old[name] != new[name]
        ],
        "parameters": [
            {"name": name, **_movement(a.parameters[name], b.parameters[name])}
            for name in shared
            if old[name] == new[name]
        ],
        "fields": [{"name": name, "change": change} for name, change in field_changes(a, b).items()],
        "config": [{"key": key, "a": was, "b": now} for key, was, now in differences(a.config, b.config)],
    }


def field_changes(a: Checkpoint, b: Checkpoint) -> dict[str, str]:
    """Words on each field that was fitted differently."""
    pairs = {name: (a.fields.get(name), b.fields.get(name)) for name in a.fields | b.fields}
    return {name: _field_change(was, now) for name, (was, now) in pairs.items() if was != now}


def _field_change(was: object, now: object) -> str:
    if was is None or now is None:
        return "added" if was is None else "removed"
    old, new = ({entry: at for at, entry in enumerate(entries_of(state))} for state in (was, now))
    if not old and not new:
        return "another encoder" if isinstance(now, dict) and "sha256" in now else "another mean or deviation"
    moved = sum(new.get(entry, at) != at for entry, at in old.items())
    return f"{len(new.keys() - old):,} entries added, {len(old.keys() - new):,} removed, {moved:,} renumbered"


@np.errstate(all="ignore")
def _movement(old: Array, new: Array) -> dict[str, float | None]:
    step = new.astype(np.float64) - old
    distance, size = float(np.linalg.norm(step)), float(np.linalg.norm(old.astype(np.float64)))
    return {
        "distance": distance,
        "relative": distance / size if size else None,
        "largest": float(np.abs(step).max(initial=0)),
    }
