"""Train, valid and test, from files to datasets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lodtrain.data.blocks import pieces, stacked
from lodtrain.data.dataset import Dataset
from lodtrain.data.example import Column
from lodtrain.data.fields import Field, Raw
from lodtrain.data.options import SPLITS, DataOptions
from lodtrain.data.readers import Request, locate, read_files
from lodtrain.data.readers.groups import gather, structural_columns
from lodtrain.data.schema import Collection, fit_fields
from lodtrain.data.splits.holdout import Table, hold_out
from lodtrain.data.storage.cache import cached, uncached
from lodtrain.data.storage.download import provide_files
from lodtrain.data.vocabulary import BOUNDARY
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Encoding, Fallback
from lodtrain.lod import Level, tensor


class Splits(NamedTuple):
    fields: dict[str, Field]
    train: Dataset
    valid: Dataset | None
    test: Dataset | None


def load_splits(options: DataOptions, seed: int) -> Splits:
    """Read every split, and fit the fields to train alone."""
    provide_files(options)
    seed = _split_seed(options, seed)
    datasets = cached(options, seed, lambda: _encode_splits(options, seed))
    return Splits(
        dict(datasets["train"].fields), datasets["train"], datasets.get("valid"), datasets.get("test")
    )


def _split_seed(options: DataOptions, model_seed: int) -> int:
    return model_seed if options.split_seed is None else options.split_seed


def _encode_splits(options: DataOptions, seed: int) -> dict[str, Dataset]:
    tables = hold_out(_read_split(options, "train", {}), options, seed)
    tables["train"] = _within_max_length(tables["train"], options)
    _check_size(tables["train"], options, "train", options.where("train"))
    fields = fit_fields(options, tables["train"])
    datasets = {}
    for name in SPLITS:
        if name not in tables and getattr(options, name) is not None:
            tables[name] = _read_split(options, name, fields)
        if name in tables:
            datasets[name] = _encode(tables.pop(name), options, fields, name, options.where(name))
    tensors, _ = datasets["train"].contents
    for name, field in fields.items():
        if warning := field.warning(tensors[name]):
            log.warning(warning)
    return datasets


def load_split(options: DataOptions, fields: Mapping[str, Field], seed: int, name: str) -> Dataset:
    """One split, as training had it, under fields that are already fitted."""
    return uncached(lambda: _encode_split(options, fields, _split_seed(options, seed), name))


def _encode_split(options: DataOptions, fields: Mapping[str, Field], seed: int, name: str) -> Dataset:
    value = getattr(options, name)
    if value is None:
        raise UserError(f"the config has no {name} split. Name a file with --data")
    if name == "train" or not isinstance(value, str | list):
        table = hold_out(_read_split(options, "train", fields), options, seed)[name]
    else:
        table = _read_split(options, name, fields)
    if name == "train":
        table = _within_max_length(table, options)
    return _encode(table, options, fields, name, options.where(name))


def load_file(options: DataOptions, fields: Mapping[str, Field], path: str | Path) -> Dataset:
    """A path or glob, relative to the current folder, under fields that are already fitted."""
    table = _read([Path(path)], options, fields, Where(), Fallback(options.encoding))
    return _encode(table, options, fields, str(path), Where())


def _read_split(options: DataOptions, name: str, fields: Mapping[str, Field]) -> Table:
    return _read(locate(options, getattr(options, name)), options, fields, options.where(name))


def _read(
    paths: Sequence[Path],
    options: DataOptions,
    fields: Mapping[str, Field],
    where: Where,
    encoding: Encoding = None,
) -> Table:
    columns: list[Column] = [
        column for name, field in options.fields.items() for column in field.columns(name)
    ]
    request = Request(options, list(dict.fromkeys(columns + structural_columns(options))), encoding=encoding)
    collection = Collection(options.fields, options.decimal, fields)
    for example in gather(read_files(paths, request, where), options, list(dict.fromkeys(columns))):
        collection.add(example)
    table = collection.finish()
    return {name: _as_stream(raw) for name, raw in table.items()} if options.stream else table


def _as_stream(lines: Raw) -> Raw:
    symbols = list(dict.fromkeys([*lines.symbols, BOUNDARY]))
    end = symbols.index(BOUNDARY)
    rows = stacked(np.insert(piece.rows, piece.levels[0].offsets[1:], end) for piece in pieces(lines.values))
    return Raw(tensor(rows, (Level.from_lengths([len(rows)]),)), symbols)


def _sequences(table: Table, options: DataOptions) -> dict[str, Level]:
    return {name: table[name].values.levels[0] for name, field in options.fields.items() if field.lod_level}


def _within_max_length(table: Table, options: DataOptions) -> Table:
    if options.max_length is None:
        return table
    lengths = [
        options.fields[name].counted(table[name].values.levels).lengths for name in _sequences(table, options)
    ]
    if not lengths:
        raise options.error("no field is a sequence. Remove this", "max_length")
    longest = np.max(lengths, axis=0)
    kept = np.flatnonzero(longest <= options.max_length)
    if not len(kept):
        raise options.error(f"this drops all of train, whose shortest has {longest.min()}", "max_length")
    log.info(f"train: dropped {len(longest) - len(kept)} of {len(longest)} examples longer than max_length")
    return {name: raw.take(kept) for name, raw in table.items()}


def _check_size(table: Table, options: DataOptions, split: str, where: Where) -> None:
    sequences = _sequences(table, options)
    if options.stream and not all(level.total for level in sequences.values()):
        raise UserError(f"the stream is too short to leave {split} any tokens", where)
    if options.window is None:
        return
    (name, series), *others = sequences.items()
    for other, level in others:
        if not level.matches(series):
            raise UserError(f"{name!r} and {other!r} differ in length, so no window can cut both", where)
    needed = options.window.length + options.window.horizon
    if series.lengths.max() < needed:
        raise UserError(
            f"a window takes {needed} steps, but the longest series in {split} has {series.lengths.max()}. "
            f"Shorten data.window, or give {split} more rows",
            where,
        )


def _encode(
    table: Table, options: DataOptions, fields: Mapping[str, Field], split: str, where: Where
) -> Dataset:
    _check_size(table, options, split, where)
    if options.window is not None:
        lengths = next(iter(_sequences(table, options).values())).lengths
        if short := int((lengths < options.window.length + options.window.horizon).sum()):
            log.warning(f"{split}: left out {short} of {len(lengths)} series that are shorter than a window")
    dataset = Dataset.encode(fields, table, options.window, options.stream)
    for name, unseen in dataset.unseen.items():
        if unseen:
            shown = ", ".join(map(repr, unseen[:5])) + (" and more" if len(unseen) > 5 else "")
            log.warning(
                f"{split}: {name!r} has {len(unseen)} class(es) that train lacks: {shown}. "
                "As targets they count as wrong predictions"
            )
    return dataset
