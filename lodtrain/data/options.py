"""The `data:` section of a config."""

from __future__ import annotations

import codecs
import dataclasses
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from lodtrain.config import from_override
from lodtrain.data.conventions import Conventions
from lodtrain.data.example import Column, listed
from lodtrain.data.fields import FieldOptions
from lodtrain.data.windows import Window
from lodtrain.errors import suggest
from lodtrain.files.places import cache_home, expand_home
from lodtrain.options import Count, Options, Range, Share, Size, option

# The values of `format`, with a line about each. Readers import this file, so each enters its own here.
FORMATS: dict[str, str] = {}

SPLITS = ("train", "valid", "test")
IN_MEMORY = "<memory>"  # in place of a split's files
SPACES = "spaces"  # as a delimiter


class Last(Options):
    """The tail of train."""

    last: Size | Share = option("So many rows from the end of each series, or examples; or a share.")


class From(Options):
    """The part of train from a time on."""

    from_: str = option("A date as 2024-10-01, with or without a time; or a number, if order_by has those.")


class Groups(Options):
    """Whole series, where a window would otherwise have each cut by time."""

    groups: Share = option("The share of train's series to draw.")


class Fold(Options):
    """One part of a cross-validation."""

    fold: Count = option("Which part, from 0.")
    of: Annotated[int, Range(2)] = option("How many there are.")

    def check(self) -> None:
        if self.fold >= self.of:
            raise self.error(f"folds count from 0, so the last is {self.of - 1}", "fold")


Split: TypeAlias = Share | str | list[str] | Last | From | Groups | Fold | None


class Wide(Options):
    """A series across a row. It gives the columns `value`, `time` (its columns' names) and `row`."""

    first: int | str = option("The column of its first step.")
    last: int | str | None = option("That of its last. Default: the row's last.", default=None)

    @property
    def columns(self) -> list[Column]:
        return [self.first] if self.last is None else [self.first, self.last]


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
    valid: Split = option(
        "Files, a share of train, null, or {last: 168}, {from: 2024-10-01}, {groups: 0.2}, {fold: 0, of: 5}.",
        default=0.1,
    )
    test: Split = option("Like valid.", default=None)
    split_seed: Count | None = option("Decides which examples a share holds. Default: seed.", default=None)
    format: str | None = option("One of the formats below. Default: from the file's extension.", default=None)
    encoding: str | None = option(
        "Default: UTF-8 or UTF-16; stray bytes are cp1252, with a notice.", default=None
    )
    sheet: str | None = option("The sheet of a workbook. Default: the first that has cells.", default=None)
    header: bool = option("Whether a table names its columns.", default=True)
    delimiter: str | None = option(
        "The character between a table's columns, or `spaces` for any run of them. Default: detected.",
        default=None,
    )
    decimal: Literal[".", ","] | None = option("The decimal mark. Default: detected.", default=None)
    pattern: str | None = option("A regular expression whose named groups split a line.", default=None)
    path_pattern: str | None = option("Its named groups add columns from a file's path.", default=None)
    stream: bool = option("Read text as one long sequence whose line ends are tokens.", default=False)
    group_by: int | str | list[int | str] | None = option(
        "Rows that agree in these columns form one example.", default=None
    )
    order_by: int | str | list[int | str] | None = option(
        "The column of numbers or dates that sorts them, or a time's parts, as [date, hour].", default=None
    )
    date_format: str | None = option(
        "How order_by writes dates, as in '%d/%m/%Y'; unix or unix_ms for a count since 1970.", default=None
    )
    wide: Wide | None = option("Read a series from the columns of each row.", default=None)
    window: Window | None = option("Cut each series into examples.", default=None)
    max_length: Size | None = option("Leave longer sequences out of training.", default=None)
    fields: dict[str, FieldOptions] = option("The fields, by name.")
    # No option: reading train settles it, and a checkpoint keeps it beside the config.
    conventions: Conventions = dataclasses.field(default_factory=Conventions)
    given: Mapping[str, object] = dataclasses.field(default_factory=dict)  # the splits that are IN_MEMORY

    def __post_init__(self) -> None:
        if self.download and "root" not in self.places:
            object.__setattr__(self, "root", cache_folder(self.download))
        fields = {name: field.beside(name, self.fields, self.root) for name, field in self.fields.items()}
        for name, field in fields.items():
            if field.is_timed:  # it reads order_by, so each is the other's default
                if self.order_by is None:
                    object.__setattr__(self, "order_by", name if field.column is None else field.column)
                if field.column is None:
                    fields[name] = dataclasses.replace(field, column=self.order_by)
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
    def time_columns(self) -> list[Column]:
        return [] if self.order_by is None else listed(self.order_by)

    @property
    def reads_times(self) -> bool:
        """Whether times matter beyond the order that they give."""
        is_dated = any(isinstance(split, From) for split in (self.valid, self.test))
        is_timed = any(field.is_timed for field in self.fields.values())
        return is_dated or is_timed or bool(self.window and self.window.grid)

    @property
    def structural_columns(self) -> dict[Column, str]:
        """The columns that gathering itself reads, each with the option that names it."""
        ordering = dict.fromkeys(self.time_columns, "data.order_by")
        return dict.fromkeys(self.group_columns, "data.group_by") | ordering

    def check(self) -> None:
        self._check_reading()
        self._check_fields()
        self._check_sequences()
        self._check_times()

    def _check_reading(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise self.error(
                f"unknown format {self.format!r}. {suggest(self.format, sorted(FORMATS))}", "format"
            )
        for name, remote in (self.download or {}).items():
            if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
                raise remote.error("name the file by a path below root, as in train/text.txt")
        for key in (*SPLITS, "group_by", "order_by"):
            if getattr(self, key) in ([], ""):
                raise self.error("this is empty. Give it a value, or leave it out", key)
        shares = (size_of(split) for split in (self.valid, self.test))
        if sum(share for share in shares if isinstance(share, float)) >= 1:
            raise self.error("valid and test together leave nothing to train on", "valid")
        for key, pattern in (("pattern", self.pattern), ("path_pattern", self.path_pattern)):
            try:
                if pattern is not None and not re.compile(pattern).groupindex:
                    raise self.error("name a group for each column, as in (?P<label>\\w+)", key)
            except re.error as error:
                raise self.error(f"not a regular expression: {error}", key) from None
        if self.delimiter not in (None, SPACES) and not re.fullmatch('[^"\r\n]', self.delimiter or ""):
            raise self.error('give one character other than a quote, or spaces. A tab is "\\t"', "delimiter")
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
            field.check_window(self.window is not None)

    def _check_sequences(self) -> None:
        fields = list(self.fields.values())
        if self.order_by is not None and not self.gathers_rows and not self.reads_times:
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

    def _check_times(self) -> None:
        for name, field in self.fields.items():
            if field.is_timed and field.columns(name) != self.time_columns:
                message = f"this field reads the times of data.order_by, {self.order_by!r}. Remove this"
                raise field.error(message, "column")
        if self.window and self.window.grid and self.order_by is None:
            raise self.window.error("only times show which steps are missing. Set data.order_by", "grid")
        for key in SPLITS:
            if isinstance(getattr(self, key), From) and self.order_by is None:
                raise self.error("this needs the times of data.order_by, under group_by or window", key)
            if isinstance(getattr(self, key), Groups) and self.stream:
                raise self.error("a stream is one sequence. Give a share, as in 0.1", key)


def size_of(split: Split) -> float | None:
    """The share or the count that a split takes from train, if it states one."""
    if isinstance(split, Last | Groups):
        return split.last if isinstance(split, Last) else split.groups
    return split if isinstance(split, float) else None


def cache_folder(files: Mapping[str, Remote]) -> Path:
    """Named after the files' content, so that configs share it and a changed file gets another."""
    listing = sorted((name, remote.sha256) for name, remote in files.items())
    return cache_home() / hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def _absolute(path: str) -> str:
    return str(Path(expand_home(path)).absolute()) if path not in ("", "-", IN_MEMORY) else path
