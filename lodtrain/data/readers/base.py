"""What a reader is, what it is given, and what it tells about a file."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain, count, islice
from pathlib import PurePosixPath
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, final

from lodtrain.data.example import Column, Example
from lodtrain.data.options import FORMATS, DataOptions
from lodtrain.errors import UserError, Where, suggest
from lodtrain.files import Encoding, Fallback, Source, read_lines

Lines: TypeAlias = Iterator[tuple[Where, str]]

_SAMPLE_LINES = 1000


class FileForm(NamedTuple):
    """What a user says of a new file: `--input-format`, `--encoding` and `--sheet`."""

    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None


UNSTATED = FileForm()


class Request(NamedTuple):
    """The columns that a file must hold. While `init` finds out which it has, those that the user named.

    When `predicting`, a blank line is an empty text. `only_input` is then the model's one input column,
    if it has just one and a bare line can stand for it. `tags` are the classes of each column that it tags.
    `encoding`, `format` and `sheet` overrule the options, for a file that `is_new` to the config.
    """

    options: DataOptions
    columns: list[Column]
    predicting: bool = False
    only_input: Column | None = None
    tags: Mapping[Column, Collection[str]] = MappingProxyType({})
    encoding: Encoding = None
    format: str | None = None
    sheet: str | None = None
    is_new: bool = False

    def for_new_file(self, form: FileForm) -> Request:
        if form.format is not None and form.format not in FORMATS:
            raise UserError(f"unknown input format {form.format!r}. {suggest(form.format, sorted(FORMATS))}")
        encoding = form.encoding or Fallback(self.options.encoding)
        return self._replace(encoding=encoding, format=form.format, sheet=form.sheet, is_new=True)


@final
class File:
    """A source to read once. Nothing is opened until its text is asked for.

    A pipe cannot be opened twice, so the lines that were looked at are kept for reading.
    `text` gives the lines of a source that does not hold them as such.
    """

    def __init__(
        self,
        source: Source,
        encoding: Encoding = None,
        together: Sequence[Source] = (),
        text: Iterable[str] | None = None,
    ) -> None:
        self.source = source
        self.encoding = encoding
        self.together = together or [source]  # the sources that are read side by side
        self._seen: list[str] = []
        self._text = text

    def lines(self) -> Lines:
        """Each line with its place."""
        name = str(self.source)
        return ((Where(name, number), line) for number, line in enumerate(self.text(), 1))

    def text(self) -> Iterator[str]:
        """The lines alone."""
        return chain(self._seen, self._unseen)

    def peek(self, skip: int = 0) -> Lines:
        """The lines after the first `skip`, without using them up. It waits for no more than are taken."""
        name = str(self.source)
        for index in count(skip):
            self._seen += islice(self._unseen, max(0, index + 1 - len(self._seen)))
            if index >= len(self._seen):
                return
            yield Where(name, index + 1), self._seen[index]

    def first_line(self) -> str:
        """The first that is not blank."""
        return next((line for _, line in self.peek() if not is_blank(line)), "")

    def sample(self) -> list[str]:
        """Enough lines to judge the file's shape by."""
        return [line for _, line in islice(self.peek(), _SAMPLE_LINES)]

    @cached_property
    def _unseen(self) -> Iterator[str]:
        return read_lines(self.source, self.encoding) if self._text is None else iter(self._text)


class Evidence(IntEnum):
    """How strongly a file suggests a format."""

    NONE = 0
    WEAK = 1  # any text would do
    SHAPE = 2  # its lines are alike
    BLOCKS = 3  # its lines are alike, and stand in groups
    EXTENSION = 4
    CONTENT = 5  # nothing else looks like this, whatever the file is called


class Description(NamedTuple):
    """A file's columns, the `data:` options that reading it takes, and what it states that they hold.

    `left_out` gives the reason for each column that the file has, but that is no use to a model.
    """

    columns: list[Column]
    options: Mapping[str, Any] = MappingProxyType({})
    types: Mapping[Column, Literal["label", "number", "spans", "text"]] = MappingProxyType({})
    left_out: Mapping[str, str] = MappingProxyType({})


class Reader:
    """A value of `data.format`. A subclass joins by its name, and needs only `read`:

    class Fasta(Reader, format="fasta"): ...
    """

    by_name: ClassVar[dict[str, Reader]] = {}

    name: ClassVar[str]
    extensions: ClassVar[tuple[str, ...]] = ()
    # Those of pattern, stream, delimiter, header, sheet, wide, group_by and order_by that it takes.
    options: ClassVar[tuple[str, ...]] = ("group_by", "order_by")
    is_table: ClassVar[bool] = False  # whether `predict` takes it for a model of another format
    is_binary: ClassVar[bool] = False  # whether it opens `file.source` itself, and takes no lines

    def __init_subclass__(cls, format: str | None = None) -> None:
        if format is not None:
            cls.name = format
            Reader.by_name[format] = cls()
            FORMATS[format] = cls.__doc__ or ""

    def read(self, file: File, request: Request) -> Iterator[Example]:
        """The file's examples, or its rows."""
        raise NotImplementedError(f"{type(self).__name__} has no `read` method")

    def recognise(self, file: File, request: Request) -> Evidence:
        """What the content shows. When predicting, only tables are asked, and a pipe may be waiting."""
        return Evidence.NONE

    def recognise_folder(self, sources: Sequence[Source]) -> bool:
        """Whether several files are one data set in this format."""
        return False

    def describe(self, file: File, request: Request) -> Description:
        """What `init` can choose from. By default, the columns of the first example."""
        for example in self.read(file, request):
            return Description([name or index for index, name in enumerate(example.header.names)])
        raise UserError("this file holds no examples", file.source)

    def parts(self, sources: Sequence[Source]) -> list[list[Source]]:
        """The sources to read, in the groups that are read side by side."""
        return [[source] for source in sources]

    def from_path(self, source: Source) -> str:
        """What examples take from the folder that a file lies in. A cache holds only while that stays."""
        return ""

    def for_prediction(self, file: File, request: Request) -> Reader:
        """The reader of a new file, for a model that was trained on this format."""
        options = request.options
        named = by_extension(file.source.name)
        if named is None or named is by_extension(options.first_train_path) or options.stream:
            return self
        return named if named.is_table or not (options.format or options.pattern) else self

    def for_stated(self, stated: Reader) -> Reader:
        """As `for_prediction`, for a file whose format the user has stated."""
        return stated


def by_extension(name: str) -> Reader | None:
    """Of several readers with one extension, the one declared last."""
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    return next((reader for reader in reversed(Reader.by_name.values()) if suffix in reader.extensions), None)


def is_blank(line: str) -> bool:
    return not line.strip(" \t\r")


def check_line_ends(first_line: str, where: Where) -> None:
    if "\r" in first_line.rstrip():
        raise UserError("its lines end in CR alone. Save it with LF or CRLF line ends", where)
