"""A source's numbering of tokens and classes, and moving its rows to lodtrain's."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lodtrain.data import Field, Vocabulary, load_splits, restore_fields, store_fields
from lodtrain.data.vocabulary import BOUNDARY, UNKNOWN
from lodtrain.errors import UserError, log, suggest
from lodtrain.files import Source, read_lines
from lodtrain.interop.weights.recipes import Shape
from lodtrain.lod import Array
from lodtrain.model import ModelConfig, Network

_NEVER = -1e4  # the bias of a token that the source cannot predict
_SMALLEST_VOCABULARY = {"vocabulary": [UNKNOWN, BOUNDARY]}  # a field that restores from it takes a file


class Renumbering(NamedTuple):
    """How one axis of a parameter follows from the source's."""

    axis: int
    places: Array  # for each entry, its place in the source, or -1 if the source lacks it

    def source_shape(self, shape: Shape) -> Shape:
        return (*shape[: self.axis], int(self.places.max()) + 1, *shape[self.axis + 1 :])

    def unpredictable(self) -> Array:
        """The entries that must get no probability: those that the source lacks, and a second copy of one."""
        ruled_out: Array = self.places < 0
        # If one token is both <unk> and </s>, the latter gets its probability.
        ruled_out[0] |= self.places[0] in self.places[1:]
        return ruled_out

    def apply(self, array: Array) -> Array:
        moved = array.take(self.places, self.axis)
        if array.ndim == 1:  # a bias
            moved[self.unpredictable()] = _NEVER
        else:
            moved.swapaxes(0, self.axis)[self.places < 0] = 0
        return moved


def fields_from(
    config: ModelConfig, files: Mapping[str, str], unknown: str | None, boundary: str | None
) -> tuple[dict[str, Field], dict[str, Array]]:
    """The fields, and for each file of tokens the place in it of each of the field's ids."""
    declared = config.data.fields
    owners = [name for name, field in declared.items() if field.owner(name) == name]
    symbols = [name for name in owners if declared[name].restore(_SMALLEST_VOCABULARY) is not None]
    state, places, listed = {}, {}, set()
    for name, file in files.items():
        if name not in symbols:
            message = f"{name!r} is no field with a vocabulary of its own. {suggest(name, symbols)}"
            raise UserError(message, "--vocabulary")
        entries = _entries(Path(file))
        if declared[name].is_text:
            listed.update(entries)
            entries, places[name] = _with_specials(entries, {UNKNOWN: unknown, BOUNDARY: boundary}, file)
        state[name] = {"vocabulary": entries}
    for option, token in (("--unknown", unknown), ("--boundary", boundary)):
        if token is not None and token not in listed:
            raise UserError(f"no vocabulary file of a tokens field has {token!r}.", option)
    if others := [name for name in owners if name not in files]:
        try:
            fitted = load_splits(config.data, config.seed).fields
        except UserError as error:
            reason = f"The data is read to fit {', '.join(others)}. A field with a --vocabulary needs none."
            raise UserError(f"{error}\n{reason}") from None
        state = store_fields(fitted) | state
        for name in others:
            if name in symbols:
                log.warning(f"{name!r} is numbered from train, as the source must be. See --vocabulary.")
            elif fitted[name].is_standardised:
                log.warning(f"{name!r} is standardised by train, as the source's input must be. See `scale`.")
    return restore_fields(config.data, state), places


def renumberings(network: Network, places: Mapping[str, Array]) -> dict[str, list[Renumbering]]:
    """The renumberings of each parameter that has an axis along a vocabulary."""
    found: dict[str, list[Renumbering]] = {}
    axes = {
        (axis.parameter, axis.axis): axis.field for axis in network.vocabulary_axes()
    }  # a shared one once
    for (parameter, axis), field in axes.items():
        if (listed := places.get(field.options.owner(field.name))) is not None:
            after = listed.max() + 1 + np.arange(parameter.shape[axis] - len(listed))  # CTC's blank
            found.setdefault(parameter.name, []).append(Renumbering(axis, np.concatenate([listed, after])))
    for table, field in network.assembly.tables.items():
        if not field.has_unknown_token:  # its last row stands for the classes that train lacks
            found[table.name] = [Renumbering(0, np.append(np.arange(len(field.vocabulary)), -1))]
    return found


def _with_specials(
    entries: list[str], specials: Mapping[str, str | None], file: str
) -> tuple[list[str], Array]:
    """`<unk>` and `</s>` come first, from wherever the file has them."""
    ids = Vocabulary(entries).ids
    first = [
        ids.get(special if alias is None else alias, ids.get(special, -1))
        for special, alias in specials.items()
    ]
    for special, place, option in zip(specials, first, ("--unknown", "--boundary"), strict=True):
        if special in ids and ids[special] not in first:
            raise UserError(f"it has {special} already. Leave out {option}, or rename that entry.", file)
        if place < 0:
            log.warning(f"{file} has no {special}, so that gets zeros. If it has another name, use {option}.")
    rest = [place for place in range(len(entries)) if place not in first]
    return [*specials, *(entries[place] for place in rest)], np.array(first + rest)


def _entries(file: Path) -> list[str]:
    """A file's entries. It has one a line, with or without a tab and an id, or it is JSON."""
    entries = list(read_lines(Source(file)))
    if file.suffix.lower() == ".json":
        entries = _from_json("\n".join(entries), file)
    elif any(entries) and all(line.count("\t") == 1 for line in entries if line):
        left, right = zip(*(line.split("\t") for line in entries if line), strict=True)
        entries = _in_order(left, right) or _in_order(right, left)
        if not entries:
            raise UserError("of two columns, one must hold each id from 0 up once.", file)
    if not entries:
        raise UserError("this vocabulary is empty.", file)
    if twice := [entry for entry, count in Counter(entries).items() if count > 1]:
        raise UserError(f"{twice[0]!r} is listed twice. Rename one of the two.", file)
    return entries


def _from_json(text: str, file: Path) -> list[str]:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"this is not JSON: {error}.", file) from None
    if isinstance(stored, dict):
        stored = _in_order(tuple(stored), tuple(map(str, stored.values()))) or None
    if not isinstance(stored, list) or not all(isinstance(entry, str) for entry in stored):
        raise UserError("expected a list of strings, or a mapping from each to its id, from 0 up.", file)
    return stored


def _in_order(entries: tuple[str, ...], ids: tuple[str, ...]) -> list[str]:
    """The entries by their ids. The list is empty unless those are 0, 1, 2 and so on, in some order."""
    by_id = dict(zip(ids, entries, strict=True))
    wanted = [str(number) for number in range(len(ids))]
    return [by_id[number] for number in wanted] if by_id.keys() == set(wanted) else []
