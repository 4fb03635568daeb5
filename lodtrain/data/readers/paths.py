"""From paths to examples: find the files, read each one, and add columns from its path."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from lodtrain.data.example import Example, Header
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.base import File, Reader, Request
from lodtrain.data.readers.frames import memory_rows
from lodtrain.data.readers.recognition import reader_for
from lodtrain.data.readers.wide import in_file, lengthened
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source, find
from lodtrain.files.places import expand_home


def locate(options: DataOptions, paths: str | list[str]) -> list[Path]:
    listed = [paths] if isinstance(paths, str) else paths
    return [Path(path) if path == "-" else options.root / expand_home(path) for path in listed]


def read_files(paths: Sequence[Path], request: Request, where: Where | str = "") -> Iterator[Example]:
    """The examples, or rows, of every file that the paths name. `where` is who named them."""
    own = request._replace(columns=in_file(request.columns, request.options))
    return _as_requested(_read_files(paths, own, where), request)


def read_memory(data: object, request: Request, name: str) -> Iterator[Example]:
    """Likewise those of a frame, an array or records, which messages call `name`."""
    examples = memory_rows(data, request, name)
    if (first := next(examples, None)) is not None:
        yield from _as_requested(chain([first], examples), request)
    elif not request.predicting:
        raise UserError("this holds no examples", name)


def _as_requested(examples: Iterator[Example], request: Request) -> Iterator[Example]:
    if request.options.wide is not None:
        examples = lengthened(examples, request.options, request.columns)
    return _noting_no_break_spaces(examples, request)


def from_path(options: DataOptions, source: Source) -> str:
    """What the examples of a file take from the folder that it lies in."""
    return _arranger(options.format).from_path(source)


def _arranger(format: str | None) -> Reader:
    """Only a stated format can give meaning to the way files are arranged."""
    return Reader() if format is None else Reader.by_name[format]


def _read_files(paths: Sequence[Path], request: Request, where: Where | str) -> Iterator[Example]:
    options = request.options
    pattern = re.compile(options.path_pattern) if options.path_pattern else None
    in_path = Header(list(pattern.groupindex) if pattern else [])
    own = request._replace(columns=[column for column in request.columns if not in_path.matches(column)])
    for path in paths:
        for sources in _arranger(request.format or options.format).parts(find(path, where)):
            file = File(sources[0], request.encoding or options.encoding, sources)
            examples = reader_for(file, own).read(file, own)
            if pattern is not None and (not request.predicting or own.columns != request.columns):
                examples = _with_path_columns(examples, pattern, file.source, options.root)
            first = next(examples, None)
            if first is not None:
                yield first
                yield from examples
            elif not request.predicting:
                raise UserError("this file holds no examples", file.source)


def _with_path_columns(
    examples: Iterator[Example], pattern: re.Pattern[str], source: Source, root: Path
) -> Iterator[Example]:
    # The folders above root must not match, or moving the data would change it.
    path = Path(source.name).absolute()
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else source.name
    match = pattern.search(name)
    if match is None:
        raise UserError(f"{name!r} does not match data.path_pattern, {pattern.pattern}", source)
    added = match.groupdict("")
    own, header = None, Header([])
    for example in examples:
        if example.header is not own:
            own = example.header
            names = ["" if column in added else column for column in own.names]
            header = Header([*names, *added], own.positional, own.decimal)
        example.header, example.cells = header, [*example.cells[: len(own.names)], *added.values()]
        yield example


def _noting_no_break_spaces(examples: Iterator[Example], request: Request) -> Iterator[Example]:
    """Text from a web page looks like separate words where it is read as one, so say that once."""
    columns = [
        column
        for name, field in request.options.fields.items()
        if field.splits_words and not request.options.gathers_rows
        for column in field.columns(name)
        if column in request.columns
    ]
    for example in examples:
        for column in columns:
            if isinstance(cell := example[column], str) and "\xa0" in cell:
                log.warning(
                    f"{example.where}: a no-break space (U+00A0) does not end a word, here or further on. "
                    "If it should, replace it with a space"
                )
                yield example
                yield from examples
                return
        yield example
