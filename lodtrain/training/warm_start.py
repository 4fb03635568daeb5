"""Starting from another model's parameters, and keeping some as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from lodtrain import checkpoint
from lodtrain.checkpoint.network import rebuild
from lodtrain.checkpoint.patterns import matching, renamed
from lodtrain.errors import UserError, log, raise_together, suggest
from lodtrain.graph import Scope
from lodtrain.lod import Array
from lodtrain.model import Network
from lodtrain.model.heads.crf import Crf
from lodtrain.ops.embedding import Embedding
from lodtrain.training.options import InitFrom, TrainOptions

# For each axis that runs along a vocabulary, what its places stand for. Numbers mark those that are no
# token or class: CTC's blank, a CRF's start and end, the row for the classes that train lacks.
Axes: TypeAlias = dict[int, list[str | int]]


def freeze(network: Network, options: TrainOptions) -> None:
    """Call before the backward pass is planned."""
    patterns = [options.freeze] if isinstance(options.freeze, str) else options.freeze or []
    parameters = {it.name: it for it in network.parameters()}
    names = matching(patterns, parameters, options.where("freeze"))
    for name in names:
        parameters[name].stop_gradient = True
    if names and all(it.stop_gradient for it in parameters.values()):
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
    for name in (it.name for it in network.parameters()):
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
    if idle := [it.name for it in network.parameters() if it.stop_gradient and it.name in fresh]:
        log.warning(f"Frozen but not loaded, so left at their initial values: {', '.join(idle)}")


def _origins(options: InitFrom, stored: Mapping[str, Array], wanted: Scope) -> dict[str, str]:
    """The stored names, by the name that each has in the new model."""
    ignored = matching(options.ignore, stored, options.where("ignore"))
    names = [it for it in matching(options.only, stored, options.where("only")) if it not in ignored]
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
    raise_together(options.error(it, "rename") for it in errors)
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
    reads, writes = [np.arange(it) for it in source.shape], [np.arange(it) for it in target.shape]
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
    for name, axis, keys in _along_vocabularies(network):
        size = network.program.variables[name].shape[axis]
        found.setdefault(name, {})[axis] = [*keys, *range(-1, len(keys) - size - 1, -1)]
    return found


def _along_vocabularies(network: Network) -> Iterator[tuple[str, int, list[str | int]]]:
    tables = network.assembly.tables
    for table, field in tables.items():
        yield table.name, 0, [*field.vocabulary]
    projected = {head.scores: head.field for head in network.heads.values() if head.field.vocabulary}
    for node in network.program.nodes:
        own = [it for it in node.inputs if it and it.is_parameter and it not in tables]
        read = [
            network.fields.get(it.name.partition("@")[0]) for it in node.inputs if it and not it.is_parameter
        ]
        only = read[0] if len(read) == 1 else None
        if only and (only.kind == "labels" or isinstance(node.op, Embedding)):  # a decoder has its own table
            yield from (
                (it.name, 0, [*only.vocabulary]) for it in own if _has_rows(it.shape, len(only.vocabulary))
            )
        if target := projected.get(node.outputs[0]):
            yield from ((it.name, len(it.shape) - 1, [*target.vocabulary]) for it in own)
    for head in network.heads.values():
        if isinstance(head, Crf):
            _, transition = head.outputs
            yield transition.name, 0, [0, 1, *head.field.vocabulary]
            yield transition.name, 1, [*head.field.vocabulary]


def _has_rows(shape: tuple[int, ...], count: int) -> bool:
    return len(shape) == 2 and shape[0] == count
