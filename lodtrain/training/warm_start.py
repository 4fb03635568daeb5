"""Starting from another model's parameters, and keeping some as they are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from lodtrain import checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.checkpoint.patterns import matching, renamed
from lodtrain.errors import UserError, log, raise_together, suggest
from lodtrain.graph import Scope
from lodtrain.lod import Array
from lodtrain.model import Network
from lodtrain.training.options import InitFrom, TrainOptions

# For each axis that runs along a vocabulary, what its places stand for. Numbers mark those that are no
# token or class: CTC's blank, a CRF's start and end, the row for the classes that train lacks.
Axes: TypeAlias = dict[int, list[str | int]]


def freeze(network: Network, options: TrainOptions) -> None:
    """Call before the backward pass is planned."""
    patterns = [options.freeze] if isinstance(options.freeze, str) else options.freeze or []
    parameters = {parameter.name: parameter for parameter in network.parameters()}
    names = matching(patterns, parameters, options.where("freeze"))
    for name in names:
        parameters[name].stop_gradient = True
    if names and all(parameter.stop_gradient for parameter in parameters.values()):
        raise options.error("this leaves no parameter to train. Freeze fewer.", "freeze")
    if names:
        log.info(f"Frozen: {', '.join(names)}")


def start_from(options: InitFrom, network: Network, scope: Scope) -> None:
    """Write what fits over the initial values in `scope`, and say what did and did not."""
    try:
        stored = checkpoint.load(options.path)
        old_axes, new_axes = _axes(rebuild(stored)), _axes(network)
    except UserError as error:
        raise options.error(str(error), "path") from None
    origins = _origins(options, stored.parameters, scope)
    loaded, fresh, lines = [], [], []
    for name in (parameter.name for parameter in network.parameters()):
        if (origin := origins.get(name)) is None:
            fresh.append(name)
            continue
        values, source = scope[name].copy(), stored.parameters.pop(origin)
        if not np.isfinite(source).all():
            raise options.error(f"{origin!r} is not finite in {stored.path}. Put it under `ignore`.", "path")
        try:
            extent = _copy(source, old_axes.get(origin, {}), values, new_axes.get(name, {}))
        except ValueError as error:
            lines.append(f"  not loaded: {name}, {error}")
            continue
        scope[name] = values
        loaded.append(name + f" from {origin}" * (origin != name) + extent)
    if not loaded:
        message = f"no parameter of {stored.path} fits this model. `rename` matches other names."
        raise options.error("\n".join([message, *lines]), "path")
    groups = {"loaded": loaded, "new": fresh, "not used": stored.parameters}
    listed = [f"  {label}: {', '.join(names)}" for label, names in groups.items() if names]
    (log.warning if lines else log.info)("\n".join([f"Starting from {stored.path}:", *listed, *lines]))
    if idle := [name for name in fresh if network.program.variables[name].stop_gradient]:
        log.warning(f"Frozen but not loaded, so left at their initial values: {', '.join(idle)}")


def _origins(options: InitFrom, stored: Mapping[str, Array], wanted: Scope) -> dict[str, str]:
    """The stored names, by the name that each has in the new model."""
    ignored = matching(options.ignore, stored, options.where("ignore"))
    names = [name for name in matching(options.only, stored, options.where("only")) if name not in ignored]
    moved = matching(list(options.rename), names, options.where("rename"))
    origins = {name: name for name in names if name not in moved}
    targets: dict[str, str] = {}
    errors = []
    for name in moved:
        target = renamed(name, options.rename)
        if target not in list(wanted):
            errors.append(f"{name!r} would be {target!r}, which the model lacks. {suggest(target, wanted)}")
        elif targets.setdefault(target, name) != name:
            errors.append(f"{targets[target]!r} and {name!r} would both be {target!r}.")
    raise_together(options.error(message, "rename") for message in errors)
    return origins | targets


def _copy(source: Array, old: Axes, target: Array, new: Axes) -> str:
    """Copy the entries that mean the same, and return words on how many they are."""
    if (
        source.ndim != target.ndim
        or old.keys() != new.keys()
        or any(source.shape[axis] != size for axis, size in enumerate(target.shape) if axis not in new)
    ):
        if source.shape == target.shape:
            raise ValueError("which follows a vocabulary in only one of the models")
        raise ValueError(f"which is {source.shape} there and {target.shape} here")
    if old == new:
        target[...] = source
        return ""
    reads, writes = list(map(np.arange, source.shape)), list(map(np.arange, target.shape))
    for axis, keys in new.items():
        places = {key: at for at, key in enumerate(old[axis])}
        entries = [key for key in keys if isinstance(key, str)]
        if not (shared := sum(key in places for key in entries)):
            raise ValueError("whose vocabularies share no entry")
        writes[axis] = np.flatnonzero([key in places for key in keys])
        reads[axis] = np.array([places[key] for key in keys if key in places])
    target[np.ix_(*writes)] = source[np.ix_(*reads)]
    return f" ({shared:,} of {len(entries):,} entries)"


def _axes(network: Network) -> dict[str, Axes]:
    found: dict[str, Axes] = {}
    for parameter, axis, entries in network.vocabulary_axes():
        extra = parameter.shape[axis] - len(entries)
        found.setdefault(parameter.name, {})[axis] = [*entries, *range(-1, -1 - extra, -1)]
    return found
