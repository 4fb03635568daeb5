"""Starting from another model's parameters, and keeping some as they are."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np

from lodtrain import checkpoint
from lodtrain.checkpoint import Checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.checkpoint.patterns import matching, renamed
from lodtrain.data import Field
from lodtrain.data.schema import extend_fields
from lodtrain.errors import UserError, log, raise_together, suggest
from lodtrain.graph import Scope
from lodtrain.lod import Array
from lodtrain.model import Network
from lodtrain.training.options import Config, InitFrom, TrainOptions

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


def inherited_fields(config: Config, fields: dict[str, Field]) -> dict[str, Field]:
    """The fields with the vocabularies and normalisers that the loaded parameters were trained with.

    What train adds to a vocabulary comes after the former entries.
    """
    options = config.train.init_from
    assert isinstance(options, InitFrom)
    stored, former = _load(options)
    network = Network(config, fields)
    origins = _origins(options, stored.parameters, network)
    loaded = {name: origin for name, origin in origins.items() if name in network.program.variables}
    pairs = {
        name: former.fields[name]
        for name in _feeding(network, loaded)
        if name in former.fields and not fields[name].vocabulary
    }
    former_axes = _fields_along_axes(former)
    for (name, axis), field in _fields_along_axes(network).items():
        if earlier := former_axes.get((loaded.get(name, ""), axis)):
            pairs[field.name] = earlier
    targets = {head.field.name for head in network.heads.values()}
    inherited = extend_fields(config.data, fields, pairs, targets)
    kept = [
        f"{name} ({len(field.vocabulary) - len(pairs[name].vocabulary):,} entries added)"
        if field.vocabulary
        else name
        for name, field in inherited.items()
        if name in pairs and field.fitted is not fields[name].fitted
    ]
    if kept:
        log.info(f"Keeping the vocabularies and normalisers of {stored.path} for: {', '.join(kept)}")
    return inherited


def _load(options: InitFrom) -> tuple[Checkpoint, Network]:
    try:
        stored = checkpoint.load(options.path)
        return stored, rebuild(stored)
    except UserError as error:
        raise options.error(str(error), "path") from None


def _feeding(network: Network, parameters: Collection[str]) -> set[str]:
    """The fields that the layers with these parameters read or predict."""
    lineages, fields = network.assembly.lineages(), set[str]()
    for node in network.program.nodes:
        if any(variable and variable.name in parameters for variable in node.inputs):
            fields |= lineages[node.outputs[0]].fields
            if head := network.heads.get(node.layer.path[0]):
                fields.add(head.field.name)
    return fields


def _fields_along_axes(network: Network) -> dict[tuple[str, int], Field]:
    """By a parameter's name and axis, a field whose vocabulary runs along it."""
    return {(along.parameter.name, along.axis): along.field for along in network.vocabulary_axes()}


def start_from(options: InitFrom, network: Network, scope: Scope) -> None:
    """Write what fits over the initial values in `scope`, and say what did and did not."""
    stored, former = _load(options)
    old_axes, new_axes = _axes(former), _axes(network)
    origins = _origins(options, stored.parameters, network)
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


def _origins(options: InitFrom, stored: Mapping[str, Array], network: Network) -> dict[str, str]:
    """The stored names, by the name that each has in the new model."""
    wanted = [parameter.name for parameter in network.parameters()]
    ignored = matching(options.ignore, stored, options.where("ignore"))
    names = [name for name in matching(options.only, stored, options.where("only")) if name not in ignored]
    moved = matching(list(options.rename), names, options.where("rename"))
    origins = {name: name for name in names if name not in moved}
    targets: dict[str, str] = {}
    errors = []
    for name in moved:
        target = renamed(name, options.rename)
        if target not in wanted:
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
    for parameter, axis, field, start in network.vocabulary_axes():
        after = parameter.shape[axis] - start - len(field.vocabulary)
        found.setdefault(parameter.name, {})[axis] = [
            *range(start),
            *field.vocabulary,
            *range(-1, -1 - after, -1),
        ]
    return found
