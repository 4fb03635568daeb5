"""The `data:` section of a config."""

from __future__ import annotations

import codecs
import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from lodtrain.config import from_override
from lodtrain.data.conventions import Conventions
from lodtrain.data.example import Column, listed
from lodtrain.data.fields import FieldOptions
from lodtrain.errors import suggest
from lodtrain.files.places import cache_home, expand_home
from lodtrain.options import Count, Options, Share, Size, option

# The values of `format`, with a line about each. Readers import this file, so each enters its own here.
FORMATS: dict[str, str] = {}

SPLITS = ("train", "valid", "test")


class Last(Options):
    """The tail of train."""

    last: Share = option("The share of train to take from its end.")


class Window(Options):
    """How a long series is cut into examples."""

    length: Size = option("Steps that the model sees.")
    horizon: Count = option("Steps after them, held by the fields with `future: true`.", default=0)
    stride: Size = option("Steps from one window to the next.", default=1)


class Remote(Options):
    """A file to download."""

    url: str = option("Its http or https address.")
    member: str | None = option("If the address gives a zip archive, the file's path in it.", default=None)
    sha256: str = option("The file's SHA-256, as sha256sum prints it.")

    def check(self) -> None:
        if not self.url.startswith(("https://", "http://")):
            raise self.error("an address starts with https:// or http://. For a folder, set data.root", "url")
        if not re.fullmatch("[0-9a-f]{64}", self.sha256):
            raise self.error("expected 64 digits from 0-9 and a-f, as sha256sum prints them", "sha256")


class DataOptions(Options):
    """Where the examples are, and how they become fields."""

    root: Path = option("The folder that data paths start from.", default=Path())
    download: dict[str, Remote] | None = option(
        "Files by their path below root. Unless root is set, they are fetched into a cache.", default=None
    )
    train: str | list[str] = option("A path, a glob or a list of these, also inside a zip.")
    valid: Share | str | list[str] | Last | None = option(
        "Files, a share of train, its tail as {last: 0.1}, or null.", default=0.1
    )
    test: Share | str | list[str] | Last | None = option("Like valid.", default=None)
    split_seed: Count | None = option("Decides which examples a share holds. Default: seed.", default=None)
    format: str | None = option("One of the formats below. Default: from the file's extension.", default=None)
    encoding: str | None = option(
        "Default: UTF-8 or UTF-16; stray bytes are cp1252, with a notice.", default=None
    )
    header: bool = option("Whether a table names its columns.", default=True)
    delimiter: str | None = option("What separates a table's columns. Default: detected.", default=None)
    decimal: Literal[".", ","] | None = option("The decimal mark. Default: detected.", default=None)
    pattern: str | None = option("A regular expression whose named groups split a line.", default=None)
    path_pattern: str | None = option("Its named groups add columns from a file's path.", default=None)
    stream: bool = option("Read text as one long sequence whose line ends are tokens.", default=False)
    group_by: int | str | list[int | str] | None = option(
        "Rows that agree in these columns form one example.", default=None
    )
    order_by: int | str | None = option("The column of numbers or dates that sorts them.", default=None)
    date_format: str | None = option("How order_by writes dates, as in '%d/%m/%Y'.", default=None)
    window: Window | None = option("Cut each series into examples.", default=None)
    max_length: Size | None = option("Leave longer sequences out of training.", default=None)
    fields: dict[str, FieldOptions] = option("The fields, by name.")
    # No option: reading train settles it, and a checkpoint keeps it beside the config.
    conventions: Conventions = dataclasses.field(default_factory=Conventions)

    def __post_init__(self) -> None:
        if self.download and "root" not in self.places:
            object.__setattr__(self, "root", cache_folder(self.download))
        fields = {name: field.beside(self.fields, self.root) for name, field in self.fields.items()}
        object.__setattr__(self, "fields", fields)
        # A path typed in an override starts from the current folder, which a stored config cannot know.
        for key in SPLITS:
            paths = getattr(self, key)
            if key in self.places and from_override(self.places[key]) and isinstance(paths, str | list):
                absolute = _absolute(paths) if isinstance(paths, str) else list(map(_absolute, paths))
                object.__setattr__(self, key, absolute)

    @property
    def first_train_path(self) -> str:
        return self.train if isinstance(self.train, str) else self.train[0]

    @property
    def gathers_rows(self) -> bool:
        return self.group_by is not None or self.window is not None

    @property
    def group_columns(self) -> list[Column]:
        return [] if self.group_by is None else listed(self.group_by)

    @property
    def structural_columns(self) -> dict[Column, str]:
        """The columns that gathering itself reads, each with the option that names it."""
        ordering = {} if self.order_by is None else {self.order_by: "data.order_by"}
        return dict.fromkeys(self.group_columns, "data.group_by") | ordering

    def check(self) -> None:
        self._check_reading()
        self._check_fields()
        self._check_sequences()

    def _check_reading(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise self.error(
                f"unknown format {self.format!r}. {suggest(self.format, sorted(FORMATS))}", "format"
            )
        for name, remote in (self.download or {}).items():
            if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
                raise remote.error("name the file by a path below root, as in train/text.txt")
        for key in (*SPLITS, "group_by"):
            if getattr(self, key) in ([], ""):
                raise self.error("this is empty. Give it a value, or leave it out", key)
        shares = (split.last if isinstance(split, Last) else split for split in (self.valid, self.test))
        if sum(share for share in shares if isinstance(share, float)) >= 1:
            raise self.error("valid and test together leave nothing to train on", "valid")
        for key, pattern in (("pattern", self.pattern), ("path_pattern", self.path_pattern)):
            try:
                if pattern is not None and not re.compile(pattern).groupindex:
                    raise self.error("name a group for each column, as in (?P<label>\\w+)", key)
            except re.error as error:
                raise self.error(f"not a regular expression: {error}", key) from None
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise self.error('give one character other than a quote. A tab is "\\t"', "delimiter")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise self.error(f"unknown encoding {self.encoding!r}. Try cp1252", "encoding") from None

    def _check_fields(self) -> None:
        if not self.fields:
            raise self.error("name at least one field, as in text: {type: tokens}", "fields")
        for name, field in self.fields.items():
            if not name or "." in name or "@" in name:
                raise field.error("a field's name holds no . or @. Put such a name under `column`")
            if field.in_future and (self.window is None or not self.window.horizon):
                raise field.error("this needs data.window, as in {length: 168, horizon: 24}", "future")
            field.check_beside(self.fields)

    def _check_sequences(self) -> None:
        fields = list(self.fields.values())
        if self.order_by is not None and not self.gathers_rows:
            raise self.error("order_by sorts the rows of a series. Add group_by or window", "order_by")
        if self.date_format is not None and self.order_by is None:
            raise self.error("date_format describes the column of order_by, which is not set", "date_format")
        if self.stream and (len(fields) > 1 or not fields[0].is_text or fields[0].lod_level > 1):
            raise self.error("a stream has one field, of type tokens, with one level of split", "stream")
        if self.stream and self.gathers_rows:
            raise self.error("a stream takes no group_by or window. train.bptt cuts it", "stream")
        if self.max_length is not None and (self.stream or self.window):
            raise self.error("a stream or a window already sets the length. Remove this", "max_length")
        if self.gathers_rows:
            for field in fields:
                field.check_as_steps()
        if self.window is None:
            return
        if not any(field.lod_level and not field.in_future for field in fields):
            raise self.error("a window needs a series, tokens or tags field to hold its past", "window")
        if self.window.horizon and not any(field.in_future for field in fields):
            raise self.error("no field holds the horizon. Give the target `future: true`", "window")


def cache_folder(files: Mapping[str, Remote]) -> Path:
    """Named after the files' content, so that configs share it and a changed file gets another."""
    listing = sorted((name, remote.sha256) for name, remote in files.items())
    return cache_home() / hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def _absolute(path: str) -> str:
    return str(Path(expand_home(path)).absolute()) if path not in ("", "-") else path
