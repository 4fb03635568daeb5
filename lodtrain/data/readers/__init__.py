"""From paths to examples: find the files, choose each one's format, and add columns from its path."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath

from lodtrain.data.example import Example, Header
from lodtrain.data.options import DataOptions, Format
from lodtrain.data.readers import conll, records, tables, text, ts
from lodtrain.data.readers.request import Request
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source, find
from lodtrain.files.places import expand_home

__all__ = ["Request", "by_extension", "locate", "read_files"]

_TABLES = ("csv", "tsv", "jsonl")
_EXTENSIONS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".txt": "text",
    ".conll": "conll",
    ".conllu": "conllu",
    ".ts": "ts",
}


def locate(options: DataOptions, paths: str | list[str]) -> list[Path]:
    listed = [paths] if isinstance(paths, str) else paths
    return [Path(it) if it == "-" else options.root / expand_home(it) for it in listed]


def read_files(paths: Sequence[Path], request: Request, where: Where | str = "") -> Iterator[Example]:
    """The examples, or rows, of every file that the paths name. `where` is who named them."""
    return text.noting_no_break_spaces(_read_files(paths, request, where), request)


def _read_files(paths: Sequence[Path], request: Request, where: Where | str) -> Iterator[Example]:
    options = request.options
    pattern = re.compile(options.path_pattern) if options.path_pattern else None
    from_path = Header(list(pattern.groupindex) if pattern else [])
    inner = request._replace(columns=[it for it in request.columns if not from_path.matches(it)])
    for path in paths:
        for files in _parts(find(path, where), options):
            aligned = options.format == "aligned"
            examples = text.read_aligned(files, inner) if aligned else _read(files[0], inner)
            if pattern is not None and (not request.predicting or inner.columns != request.columns):
                examples = _with_path_columns(examples, pattern, files[0], options.root)
            first = next(examples, None)
            if first is not None:
                yield first
                yield from examples
            elif not request.predicting:
                raise UserError("this file holds no examples", files[0])


def _parts(sources: Sequence[Source], options: DataOptions) -> list[list[Source]]:
    """The files, in the groups that are read together."""
    if options.format == "folders":
        sources = text.without_notes(sources)
    if options.format != "aligned":
        return [[source] for source in sources]
    folders: dict[PurePosixPath, list[Source]] = {}
    for source in sources:
        folders.setdefault(PurePosixPath(source.name).parent, []).append(source)
    return list(folders.values())


def by_extension(name: str) -> Format | None:
    return _EXTENSIONS.get(PurePosixPath(name.lower().removesuffix(".gz")).suffix)


def _format(source: Source, request: Request) -> Format:
    options = request.options
    own = by_extension(source.name)
    trains = by_extension(options.train if isinstance(options.train, str) else options.train[0])
    if options.format is not None:
        # A model may be given another kind of table than it was trained on.
        exchanged = own in _TABLES and trains != own and request.predicting and options.format != "folders"
        return own if own and exchanged else options.format
    if options.stream or (options.pattern and not (request.predicting and own in _TABLES)):
        return "text"
    if own == "text" and request.predicting and trains in (*_TABLES, "conll", "conllu"):
        return trains
    if chosen := own or trains or ("text" if request.predicting else None):
        return chosen
    raise options.error(
        f"cannot tell the format of {source} from its name. Set data.format to one of csv, tsv, jsonl, "
        "text, conll, conllu, ts, folders, aligned",
        "format",
    )


def _check_applicable(kind: Format, options: DataOptions) -> None:
    for key, given, kinds in (
        ("pattern", options.pattern, ("text",)),
        ("stream", options.stream, ("text",)),
        ("delimiter", options.delimiter, ("csv", "tsv")),
        ("header", not options.header, _TABLES),
        ("group_by", options.group_by is not None, (*_TABLES, "text", "folders", "aligned")),
        ("order_by", options.order_by is not None, (*_TABLES, "text", "folders", "aligned")),
    ):
        if given and kind not in kinds:
            raise options.error(f"format {kind} has no use for this. Remove it, or set data.format", key)


def _read(source: Source, request: Request) -> Iterator[Example]:
    kind = _format(source, request)
    if not request.predicting:
        _check_applicable(kind, request.options)
    if kind in _TABLES:
        return _read_table(source, request, kind)
    if kind in ("conll", "conllu"):
        return conll.read_columns(source, request, conllu=kind == "conllu")
    return {"ts": ts.read_ts, "folders": text.read_document, "text": text.read_text}[kind](source, request)


def _read_table(source: Source, request: Request, kind: Format) -> Iterator[Example]:
    lines = request.lines(source)
    if request.predicting and by_extension(source.name) not in _TABLES:
        # A pipe has no extension, so its first line tells what it holds.
        first = next(lines, None)
        if first is None:
            return iter(())
        lines = chain([first], lines)
        if re.match(r'\s*\{\s*"', first[1]):
            kind = "jsonl"
        elif request.options.header and tables.is_header(first[1], request):
            kind = "csv" if kind == "jsonl" else kind
        elif request.options.header and request.only_input is not None and len(request.columns) == 1:
            log.info(f"{source}: no header names {request.only_input!r}, so each line is read as one text")
            return text.split_lines(lines, request)
    if kind == "jsonl":
        return records.read_jsonl(lines, request)
    return tables.read_table(lines, request, "," if kind == "csv" else "\t")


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
            names = ["" if it in added else it for it in own.names]
            header = Header([*names, *added], own.positional, own.decimal)
        example.header, example.cells = header, [*example.cells[: len(own.names)], *added.values()]
        yield example
