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
from lodtrain.data.numbers import RECORDS
from lodtrain.data.options import DataOptions
from lodtrain.data.readers import UNSTATED, FileForm, Request, read_files
from lodtrain.data.readers.groups import gather
from lodtrain.data.readers.records import from_record
from lodtrain.data.schema import Collection
from lodtrain.errors import UserError, Where


@final
class Inputs:
    """Reads and encodes just the given fields. `keep` names further columns, for `kept`.

    The known tags of the model's `targets` tell a column file from short sentences.

    Examples are yielded as their lines arrive, in constant memory, unless rows must first be gathered.
    With a window, each series gives its last one. If one of the fields is `future`, the series' last
    `horizon` rows hold it, and may leave the other columns empty.
    """

    def __init__(
        self,
        options: DataOptions,
        fields: Mapping[str, Field],
        keep: Sequence[Column] = (),
        targets: Iterable[Field] = (),
    ) -> None:
        self._options = options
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
        self._steps = 0
        if window := options.window:
            horizon = window.horizon if any(field.options.in_future for field in fields.values()) else 0
            self._steps = window.length + horizon
            past, future = slice(-self._steps, -horizon or None), slice(-horizon, None)
            self._cuts = {
                name: future if field.options.in_future else past
                for name, field in fields.items()
                if field.steps
            }

    def read(self, path: str | Path, form: FileForm = UNSTATED) -> Iterator[Example]:
        """The examples of a path or glob, relative to the current folder, or of standard input for `-`."""
        return self._gathered(read_files([Path(path)], self._request.for_new_file(form)))

    def from_records(self, records: Iterable[object]) -> Iterator[Example]:
        """Examples from dicts keyed by column or field name, or from bare texts if there is one input.

        Under `group_by` or `window` a dict is a row, unless its cells are lists that hold a whole series.
        """
        places = map(Where, repeat(RECORDS), count(1))
        return self._gathered(map(from_record, records, places, repeat(self._request)))

    def encode(self, examples: Sequence[Example]) -> Batch:
        """One batch, whose `examples` count from 0."""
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
        if (window := self._options.window) and example.rows and self._cuts:
            return example[column][window.length - 1 - self._steps]
        return example.kept(column)

    def _gathered(self, rows: Iterable[Example]) -> Iterator[Example]:
        reading = Reading(self._options.decimal, self._options.conventions, is_train=False)
        checked = None
        for example in gather(rows, self._options, self._columns, reading):
            if example.header is not checked:
                for column in self._columns:
                    example.header.index(column, example.where)
                checked = example.header
            for name in self._cuts:
                for column in self._fields[name].options.columns(name):
                    self._check_window_fits(example, column)
            yield example

    def _check_window_fits(self, example: Example, column: Column) -> None:
        cell = example[column]
        steps = len(cell) if isinstance(cell, list | tuple | np.ndarray) else 1
        if steps < self._steps:
            series = f"the series of {dict(example.key)}" if example.key else "this series"
            raise UserError(
                f"{series} has {steps} step(s), but the window takes {self._steps}", example.where
            )
