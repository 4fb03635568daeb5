"""What a checkpoint holds, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lodtrain.checkpoint.contents import FORMAT, Checkpoint
from lodtrain.checkpoint.patterns import matching
from lodtrain.errors import UserError, suggest
from lodtrain.lod import Array

_BINS = 20
_MEASURES: dict[str, Any] = {
    "mean": np.mean,
    "std": np.std,
    "min": np.min,
    "max": np.max,
    "norm": np.linalg.norm,
}


def describe(checkpoint: Checkpoint, patterns: Sequence[str] = ()) -> dict[str, Any]:
    """Named parameters with their statistics, the sizes of the fields, the config and the training state."""
    parameters = checkpoint.parameters
    names = matching(patterns or ["*"], parameters, checkpoint.path)
    return {
        "path": str(checkpoint.path),
        "format": FORMAT,
        "parameter_count": sum(array.size for array in parameters.values()),
        "parameters": [_parameter(name, parameters[name]) for name in names],
        "fields": {name: _field(state) for name, state in checkpoint.fields.items()},
        "config": checkpoint.config,
        "training": checkpoint.training,
    }


def histogram(array: Array) -> list[dict[str, Any]]:
    """Of the finite entries, in bins of equal width."""
    finite = _finite(array)
    if not finite.size:
        return []
    if finite.min() == finite.max():
        return [{"from": finite.item(0), "to": finite.item(0), "count": finite.size}]
    counts, edges = (part.tolist() for part in np.histogram(finite, _BINS))
    return [{"from": edges[at], "to": edges[at + 1], "count": count} for at, count in enumerate(counts)]


def vocabulary(checkpoint: Checkpoint, field: str) -> list[str]:
    """A field's tokens or classes, in the order of their ids."""
    found = {name: entries for name, state in checkpoint.fields.items() if (entries := entries_of(state))}
    if field not in found:
        raise UserError(f"no vocabulary is stored under {field!r}. {suggest(field, found)}", checkpoint.path)
    return found[field]


def entries_of(state: object) -> list[str]:
    """The vocabulary in what is stored for a field, if it has one."""
    entries = state.get("vocabulary") if isinstance(state, dict) else None
    return list(map(str, entries)) if isinstance(entries, list) else []


def _finite(array: Array) -> Array:
    finite: Array = array[np.isfinite(array)].astype(np.float64)
    return finite


def _parameter(name: str, array: Array) -> dict[str, Any]:
    """The statistics are of the finite entries, and null if there are none."""
    finite = _finite(array)
    return {
        "name": name,
        "shape": list(array.shape),
        "dtype": array.dtype.name,
        "count": array.size,
        **{key: float(measure(finite)) if finite.size else None for key, measure in _MEASURES.items()},
        "non_finite": array.size - finite.size,
    }


def _field(state: object) -> object:
    entries = entries_of(state)
    return {"vocabulary_size": len(entries)} if entries else state
