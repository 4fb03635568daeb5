"""Plain text: a line an example, a file an example, or the same line of several files."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import PurePosixPath

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.request import Request, is_blank
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source, read_lines


def read_text(source: Source, request: Request) -> Iterator[Example]:
    return split_lines(request.lines(source), request)


def split_lines(lines: Iterable[tuple[Where, str]], request: Request) -> Iterator[Example]:
    options = request.options
    pattern = re.compile(options.pattern) if options.pattern else None
    names = list(pattern.groupindex) if pattern else ["text"]
    header = Header(names, len(names))
    whole = header if request.only_input is None else Header([str(request.only_input)])
    for where, line in lines:
        if is_blank(line) and not options.stream and request.only_input is None:
            continue
        if pattern is None:
            yield Example(header if header.matches(request.only_input or 0) else whole, [line], where)
        elif match := _match(pattern, line):
            yield Example(header, list(match.groupdict("").values()), where)
        elif request.only_input is not None:
            yield Example(whole, [line], where)
        else:
            raise UserError(f"{line[:60]!r} does not match data.pattern, {options.pattern}", where)


def _match(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    # Editors add spaces at a line's ends, and remove the one before an empty text.
    return pattern.fullmatch(line.strip(" \t")) or pattern.fullmatch(line) or pattern.fullmatch(line + " ")


def noting_no_break_spaces(examples: Iterator[Example], request: Request) -> Iterator[Example]:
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


def read_document(source: Source, request: Request) -> Iterator[Example]:
    text = "\n".join(read_lines(source, request.options.encoding))
    path = source.path.absolute() / source.member
    cells = [text, path.parent.name, source.name]
    yield Example(Header(["text", "label", "path"], 2), cells, Where(str(source)))


def without_notes(sources: Sequence[Source]) -> Sequence[Source]:
    """Leave out the files that lie beside the class folders, such as a README."""
    folders = [PurePosixPath(source.name).parent for source in sources]
    top = min(folders, key=lambda folder: len(folder.parts))
    below = set(folders) - {top}
    if not below or not all(top in folder.parents for folder in below):
        return sources
    kept = [source for source, folder in zip(sources, folders, strict=True) if folder != top]
    log.info(f"{top}: left out {len(sources) - len(kept)} file(s) that lie in no class's folder")
    return kept


def read_aligned(sources: Sequence[Source], request: Request) -> Iterator[Example]:
    """The files of one folder."""
    folder = Where(str(PurePosixPath(sources[0].name).parent))
    names = Header([PurePosixPath(source.name).name for source in sources])
    if request.only_input is not None and len(sources) == 1 == len(request.columns):
        names = Header([str(request.only_input)])
    files = [sources[names.index(column, folder)] for column in request.columns]
    header = Header([str(column) for column in request.columns])
    for number, cells in enumerate(
        zip_longest(*(read_lines(it, request.options.encoding) for it in files)), 1
    ):
        if None not in cells and request.predicting:
            yield Example(header, cells, Where(str(files[0]), number))
        elif all(is_blank(cell or "") for cell in cells):
            continue
        elif None in cells:
            longer = next(file for file, cell in zip(files, cells, strict=True) if cell)
            raise UserError(
                f"{files[cells.index(None)]} has ended before this line. The files need a line an example",
                Where(str(longer), number),
            )
        else:
            yield Example(header, cells, Where(str(files[0]), number))
