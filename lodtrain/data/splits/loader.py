"""Train, valid and test, from files to datasets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.config import dump, parse
from lodtrain.data.backtest import LENT
from lodtrain.data.conventions import Conventions, Reading
from lodtrain.data.dataset import Dataset, Table, windows_of
from lodtrain.data.fields import Field
from lodtrain.data.options import SPLITS, DataOptions
from lodtrain.data.readers import UNSTATED, FileForm
from lodtrain.data.schema import fit_fields, restore_fields, store_fields
from lodtrain.data.splits.holdout import held_examples, hold_out, is_drawn
from lodtrain.data.splits.tables import InMemory, read_split, read_splits, read_table
from lodtrain.data.storage.cache import cached, reading_settings, spilled
from lodtrain.data.storage.download import provide_files
from lodtrain.data.storage.entry import Entry
from lodtrain.errors import UserError, Where, log
from lodtrain.lod import Indices, Level

_MOST_MEMORISED = 4

# From the fields as train alone fits them, to those to encode with.
Refit: TypeAlias = Callable[[dict[str, Field]], dict[str, Field]]


class Splits(NamedTuple):
    fields: dict[str, Field]
    train: Dataset
    valid: Dataset | None
    test: Dataset | None
    conventions: Conventions


@final
class ReadTables(dict[str, Entry]):
    """What was last read, by the settings that shape it, for runs that differ in their splits or models."""


def load_splits(
    options: DataOptions,
    seed: int,
    refit: Refit | None = None,
    keep: bool = True,
    shared: ReadTables | None = None,
) -> Splits:
    """Read every split, and fit the fields to train alone. Without `keep`, the cache gains nothing.

    The cache holds the last stage that all runs on the data share, so that one copy serves every seed.
    """
    seed = _split_seed(options, seed)
    fits_alone = not refit and all(field.fits_to_data_alone for field in options.fields.values())
    if shared is not None or not fits_alone or any(_is_drawn(options, split) for split in SPLITS):
        entry = read_once(options, shared if shared is not None else ReadTables(), keep)
        entry = spilled(lambda: _encode_splits(entry, options, seed, refit))
    else:
        provide_files(options)
        entry = cached(options, "encoded", lambda: _encode_splits(_read(options), options, seed, None), keep)
    tables, notes = entry
    fields = restore_fields(options, notes["fields"])
    datasets = {
        split: Dataset.from_table(fields, table, options.window, options.stream, notes["fingerprints"][split])
        for split, table in tables.items()
    }
    conventions = parse(notes["conventions"], Conventions, "the cache")
    return Splits(fields, datasets["train"], datasets.get("valid"), datasets.get("test"), conventions)


def read_once(options: DataOptions, shared: ReadTables, keep: bool = True) -> Entry:
    key = repr([options.root, reading_settings(options)])
    if key not in shared:
        provide_files(options)
        for old in list(shared)[: 1 - _MOST_MEMORISED]:
            del shared[old]
        shared[key] = cached(options, "read", lambda: _read(options), keep)
    return shared[key]


def held_out(options: DataOptions, seed: int, shared: ReadTables) -> dict[str, Indices]:
    """As `held_examples`, of the config's own train."""
    return held_examples(read_once(options, shared).tables["train"], options, _split_seed(options, seed))


def _read(options: DataOptions) -> Entry:
    tables, conventions = read_splits(options)
    return Entry(tables, {"conventions": dump(conventions)})


def _split_seed(options: DataOptions, model_seed: int) -> int:
    return model_seed if options.split_seed is None else options.split_seed


def _is_drawn(options: DataOptions, split: str) -> bool:
    return is_drawn(getattr(options, split), options)


def _encode_splits(read: Entry, options: DataOptions, seed: int, refit: Refit | None) -> Entry:
    tables = read.tables | hold_out(read.tables["train"], options, seed)
    tables["train"] = _within_max_length(tables["train"], options)
    _check_size(tables["train"], options, "train", options.where("train"))
    fields = fit_fields(options, tables["train"])
    fields = refit(fields) if refit else fields
    encoded, fingerprints = {}, {}
    for split in filter(tables.__contains__, SPLITS):
        dataset = _encode(tables.pop(split), options, fields, split, options.where(split))
        encoded[split], fingerprints[split] = dataset.table, dataset.fingerprint()
    for name, field in fields.items():
        valid = encoded["valid"][name].values if "valid" in encoded else None
        if warning := field.warning(encoded["train"][name].values, valid):
            log.warning(warning)
    return Entry(encoded, read.notes | {"fields": store_fields(fields), "fingerprints": fingerprints})


def describe(dataset: Dataset) -> dict[str, Any]:
    """What identifies a split, for a checkpoint."""
    return {"examples": len(dataset), "rows": int(dataset.lengths().sum()), "sha256": dataset.fingerprint()}


def load_split(
    options: DataOptions,
    fields: Mapping[str, Field],
    seed: int,
    split: str,
    trained_on: Mapping[str, Any] | None = None,
) -> Dataset:
    """One split, as training had it, under fields that are already fitted.

    `trained_on` is what `describe` said of train. A share of other data might hold its examples.
    """
    source = getattr(options, split)
    if source is None:
        raise UserError(f"the config has no {split} split. Name a file with --data")
    widths = {name: field.width for name, field in fields.items()}

    def encode() -> Dataset:
        if split != "train" and isinstance(source, str | list):
            return _encode(read_split(options, split, widths), options, fields, split, options.where(split))
        tables = hold_out(read_split(options, "train", widths), options, _split_seed(options, seed))
        tables["train"] = _within_max_length(tables["train"], options)
        if trained_on:
            train = _encode(tables["train"], options, fields, "train", options.where("train"))
            _check_unchanged(describe(train), trained_on, options, split)
        return _encode(tables[split], options, fields, split, options.where(split))

    return spilled(encode)


def _check_unchanged(
    now: Mapping[str, Any], then: Mapping[str, Any], options: DataOptions, split: str
) -> None:
    if now == then:
        return
    problem = f"{options.train} has changed since training, so {split} may hold examples that were trained on"
    # Another draw of valid leaves train with more rows as often as not, but with as many examples.
    size = "examples" if any(_is_drawn(options, other) for other in SPLITS) else "rows"
    if _is_drawn(options, split) or now[size] <= then.get(size, 0):
        raise UserError(f"{problem}. Restore the data, or name a file with --data")
    log.warning(f"{problem}, unless rows were only added at its end.")


def load_file(
    options: DataOptions, fields: Mapping[str, Field], data: object, form: FileForm = UNSTATED
) -> Dataset:
    """A path or glob, relative to the current folder, or data in memory, under fields that are fitted."""
    widths = {name: field.width for name, field in fields.items()}
    reading = Reading(options.decimal, options.conventions, is_train=False)
    source = [Path(data)] if isinstance(data, str | Path) else InMemory(data, "data")
    table = read_table(source, options, widths, reading, Where(), form)
    return _encode(table, options, fields, str(data) if isinstance(source, list) else "data", Where())


def _sequences(table: Table, options: DataOptions) -> dict[str, Level]:
    return {name: table[name].values.levels[0] for name, field in options.fields.items() if field.has_steps}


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
    window = options.window
    if len(windows_of(table, series, window).origins):
        return
    own, needed = _own_steps(table, series).max(), window.shortest + window.horizon
    if LENT in table and own < window.horizon:
        problem = f"{split} has {own} step(s) of a series, and the horizon is {window.horizon}"
        raise UserError(f"{problem}. Give it more rows", where)
    raise UserError(
        f"a window takes {needed} steps, but the longest series in {split} has {series.lengths.max()}. "
        f"Shorten data.window, set its min_length, or give {split} more rows",
        where,
    )


def _own_steps(table: Table, series: Level) -> Indices:
    return series.lengths - (table[LENT].values.rows[:, 0] if LENT in table else 0)


def _encode(
    table: Table, options: DataOptions, fields: Mapping[str, Field], split: str, where: Where
) -> Dataset:
    _check_size(table, options, split, where)
    if options.window is not None:
        series = next(iter(_sequences(table, options).values()))
        present = np.count_nonzero(_own_steps(table, series))
        if short := present - len(np.unique(windows_of(table, series, options.window).owners)):
            advice = "" if options.window.min_length else ". data.window.min_length admits shorter ones"
            log.warning(
                f"{split}: left out {short} of {present} series that are shorter than a window{advice}"
            )
    # Train's own classes may be spelt otherwise than those that it inherits.
    table = table | {
        name: field.conform(table[name], split, lambda _: True)
        for name, field in fields.items()
        if split != "train" or not field.options.is_text
    }
    return Dataset.encode(fields, table, options.window, options.stream)
