"""The files of train, and how to read them. The readers find out the format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, final

from lodtrain.advice.init.class_files import find_class_files
from lodtrain.advice.init.flags import Flags
from lodtrain.config import parse
from lodtrain.data import DataOptions, Example
from lodtrain.data.example import Column
from lodtrain.data.readers import Request, by_extension, describe, read_files
from lodtrain.files import find


@final
class DataFiles:
    """`remarks` say what else the files might be."""

    def __init__(self, train: Path, flags: Flags) -> None:
        self.train = train
        sources = find(train)
        classes = find_class_files(sources, flags)
        self.remarks = [classes.remark] if classes.remark else []
        wanted = flags.columns or (["label"] if flags.task == "classify" else [])
        self.reader, self.description = describe(
            sources[:1] if classes.pattern else sources, wanted, flags.sheet
        )
        if classes.pattern:
            self.description = classes.added_to(self.description)

    @property
    def options(self) -> dict[str, Any]:
        """What `data:` needs in order to read them."""
        is_evident = by_extension(self.train.name) is self.reader
        return ({} if is_evident else {"format": self.reader.name}) | dict(self.description.options)

    def read_as(self, columns: list[Column], options: Mapping[str, Any]) -> None:
        """Under further `data:` options, which give these columns."""
        self.description = self.description._replace(
            columns=columns, options={**self.description.options, **options}
        )

    def read(self, path: Path, columns: Sequence[Column]) -> Iterator[Example]:
        """The rows, through the readers that training uses. Those tell only spans from other fields."""
        fields: dict[str, Any] = {"any": {"type": "tokens", "column": columns[0]}}
        for index, column in enumerate(columns):
            is_spans = self.description.types.get(column) == "spans"
            kind = {"type": "spans", "over": "any"} if is_spans else {"type": "tokens"}
            fields[f"f{index}"] = kind | {"column": column}
        plain = {"train": str(path), "format": self.reader.name, "fields": fields, **self.description.options}
        return read_files([path], Request(parse(plain, DataOptions, str(path)), list(columns)))
