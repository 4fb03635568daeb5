"""What a trained model is asked about: examples that arrive one by one, and need no target."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import final

import numpy as np

from lodtrain.data.batch import Batch
from lodtrain.data.conventions import Reading
from lodtrain.data.dataset import Dataset
from lodtrain.data.example import Column, Example
from lodtrain.data.fields import Field
from lodtrain.data.horizons import Horizons
from lodtrain.data.numbers import RECORDS
from lodtrain.data.options import DataOptions
from lodtrain.data.readers import UNSTATED, FileForm, Request, read_files, read_memory
from lodtrain.data.readers.frames import is_table, plain_records
from lodtrain.data.readers.groups import gather
from lodtrain.data.readers.records import from_record
from lodtrain.data.readers.wide import lengthened
from lodtrain.data.schema import Collection
from lodtrain.errors import Where
from lodtrain.lod import Array


@final
class Inputs:
    """Reads and encodes just the given fields. `keep` names further columns, for `kept`.

    The known tags of the model's `targets` tell a column file from short sentences.

    Examples are yielded as their lines arrive, in constant memory, unless rows must first be gathered.
    With a window, each series gives its last one, or every one if a target has a class for each.
    """

    def __init__(
        self,
        options: DataOptions,
        fields: Mapping[str, Field],
        keep: Sequence[Column] = (),
        targets: Iterable[Field] = (),
    ) -> None:
        self.options = options
        targets = list(targets)
        self._fields = fields
        self._field_options = {name: field.options for name, field in fields.items()}
        self._widths = {name: field.width for name, field in fields.items()}
        inputs = list(
            dict.fromkeys(column for name, field in fields.items() for column in field.options.columns(name))
        )
        self._columns = list(dict.fromkeys([*inputs, *keep]))
        bare = len(inputs) == 1 and not options.structural_columns
        needed = list(dict.fromkeys([*self._columns, *options.structural_columns]))
        tagged = [field for field in targets if field.lod_level and not field.options.is_text]
        tags = {field.options.columns(field.name)[0]: field.vocabulary.ids for field in tagged}
        only_input = inputs[0] if bare else None
        self._request = Request(options, needed, True, only_input, tags)
        self._cuts: dict[str, slice] = {}
        self._horizons = None
        self._each_window = any(field.steps and not field.lod_level for field in targets)
        if (window := options.window) and any(field.steps for field in fields.values()):
            self._horizons = Horizons(options, self._field_options)
            past, future = slice(-window.horizon or None), slice(-window.horizon, None)
            self._cuts = {
                name: future if field.options.in_future else past
                for name, field in fields.items()
                if field.steps
            }

    def read(self, path: str | Path, form: FileForm = UNSTATED) -> Iterator[Example]:
        """The examples of a path or glob, relative to the current folder, or of standard input for `-`."""
        return self._gathered(read_files([Path(path)], self._request.for_new_file(form)))

    def from_records(self, records: Iterable[object]) -> Iterator[Example]:
        """From a frame or an array, dicts keyed by column or field name, or bare texts if there is one input.

        Under `group_by` or `window` a dict is a row, unless its cells are lists that hold a whole series.
        """
        if is_table(records):
            return self._gathered(read_memory(records, self._request, RECORDS))
        places = map(Where, repeat(RECORDS), count(1))
        rows: Iterable[Example] = map(from_record, plain_records(records), places, repeat(self._request))
        if self.options.wide is not None:
            rows = lengthened(rows, self.options, self._request.columns)
        return self._gathered(rows)

    def encode(self, examples: Sequence[Example]) -> Batch:
        """One batch, whose `examples` count from 0."""
        if self._horizons:
            return self._collect(list(map(self._horizons.last_window, examples)))
        feed = {}
        for name, field in self._fields.items():
            if (values := field.encode_directly(examples)) is None:
                return self._collect(examples)
            feed[name] = values
        return Batch(feed, np.arange(len(examples)), dict.fromkeys(feed, ()))

    def _collect(self, examples: Sequence[Example]) -> Batch:
        collection = Collection(self._field_options, self._widths)
        for example in examples:
            collection.add(example, self._cuts)
        table = collection.finish()
        if examples:
            source, reading = examples[0].where.source, examples[0].reading
            for name, field in self._fields.items():
                table[name] = field.conform(table[name], source, partial(reading.is_news, name))
        return Dataset.encode(self._fields, table).take(np.arange(len(examples)))

    def kept(self, example: Example, column: Column) -> object:
        """A column to copy into an answer. With a window, that of the row which the horizon follows."""
        if self._horizons and example.rows:
            return example[column][-1 - self._horizons.rows_ahead(example)]
        return example.kept(column)

    def times_ahead(self, example: Example) -> Array | None:
        """Those of the example's horizon, if it has times."""
        return self._horizons.times_ahead(example) if self._horizons else None

    def _gathered(self, rows: Iterable[Example]) -> Iterator[Example]:
        reading = Reading(self.options.decimal, self.options.conventions, is_train=False)
        checked = None
        for example in gather(rows, self.options, self._columns, reading):
            if example.header is not checked:
                for column in self._columns:
                    example.header.index(column, example.where)
                checked = example.header
            if self._horizons:
                self._horizons.check(example)
            if self._horizons and self._each_window:
                yield from self._horizons.every_window(example)
            else:
                yield example
