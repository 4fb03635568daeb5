"""From files to tables of fields that are not yet fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lodtrain.data.backtest import LINES, TIMES
from lodtrain.data.blocks import Pile, pieces, stacked
from lodtrain.data.conventions import Conventions, Reading
from lodtrain.data.dataset import Table
from lodtrain.data.fields import Raw
from lodtrain.data.fields.time import TimeCollector
from lodtrain.data.horizons import forecast_columns, without_future_rows
from lodtrain.data.options import IN_MEMORY, SPLITS, DataOptions
from lodtrain.data.readers import FileForm, Request, locate, read_files, read_memory
from lodtrain.data.readers.groups import gather
from lodtrain.data.schema import Collection
from lodtrain.data.times import make_times
from lodtrain.data.vocabulary import BOUNDARY
from lodtrain.errors import UserError, Where
from lodtrain.lod import Level, tensor


class InMemory(NamedTuple):
    data: object
    name: str  # for messages


def read_splits(options: DataOptions) -> tuple[dict[str, Table], Conventions]:
    """Each split that has files of its own. Train settles the conventions, and the others follow them."""
    reading = Reading(options.decimal, options.conventions, is_train=True)
    tables = {"train": read_split(options, "train", {}, reading)}
    options = replace(options, conventions=reading.settle())
    widths = {name: raw.values.shape[-1] for name, raw in tables["train"].items()}
    for split in SPLITS[1:]:
        if isinstance(getattr(options, split), str | list):
            tables[split] = read_split(options, split, widths)
    return tables, options.conventions


def read_split(
    options: DataOptions, split: str, widths: Mapping[str, int], reading: Reading | None = None
) -> Table:
    reading = reading or Reading(options.decimal, options.conventions, is_train=split == "train")
    if getattr(options, split) != IN_MEMORY:
        source: Sequence[Path] | InMemory = locate(options, getattr(options, split))
    elif split in options.given:
        source = InMemory(options.given[split], f"data[{split!r}]")
    else:
        raise UserError(f"{split} was given in memory, and no file holds it. Give the data again")
    return read_table(source, options, widths, reading, options.where(split))


def read_table(
    data: Sequence[Path] | InMemory,
    options: DataOptions,
    widths: Mapping[str, int],
    reading: Reading,
    where: Where,
    form: FileForm | None = None,
) -> Table:
    """`where` is who named the paths. A `form` comes with files that the config does not name."""
    columns = list(
        dict.fromkeys(own for name, field in options.fields.items() for own in field.columns(name))
    )
    request = Request(options, list(dict.fromkeys([*columns, *options.structural_columns])))
    if form is not None:
        request = request.for_new_file(form)
    collection, lines, names = Collection(options.fields, widths), Pile("q"), dict[str, int]()
    times = TimeCollector(TIMES, options.time_columns, 1, "d") if options.time_columns else None
    forecast = forecast_columns(options)
    rows = (
        read_memory(data.data, request, data.name)
        if isinstance(data, InMemory)
        else read_files(data, request, where)
    )
    for example in gather(rows, options, columns, reading):
        example = without_future_rows(example, forecast) if forecast else example
        collection.add(example)
        if not options.stream:  # which cuts its examples anew
            source, line, _ = example.where
            group = ", ".join(map(str, example.key.values())) if example.key else ""
            lines.tail.extend(
                (names.setdefault(source, len(names)), line or 0, names.setdefault(group, len(names)))
            )
            lines.spill()
        if times and example.times is not None:
            times.add(example)
            times.spill()
        else:
            times = None
    table = collection.finish()
    if options.stream:
        return {name: _as_stream(raw) for name, raw in table.items()}
    table[LINES] = Raw(tensor(lines.whole().reshape(-1, 3)), list(names))
    if times:
        table[TIMES] = times.finish()
    elif options.window:  # without times, rows count from 1
        (series, *_) = next(
            table[name] for name, field in options.fields.items() if field.has_steps
        ).values.levels
        table[TIMES] = Raw(tensor(make_times(series.positions + 1.0, np.zeros(series.total), 0), (series,)))
    return table


def _as_stream(lines: Raw) -> Raw:
    symbols = list(dict.fromkeys([*lines.symbols, BOUNDARY]))
    end = symbols.index(BOUNDARY)
    rows = stacked(np.insert(piece.rows, piece.levels[0].offsets[1:], end) for piece in pieces(lines.values))
    return Raw(tensor(rows, (Level.from_lengths([len(rows)]),)), symbols)
