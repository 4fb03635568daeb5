"""Which reader a file gets: by the config, by its name, or by its content."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lodtrain.data.example import Column
from lodtrain.data.options import DataOptions
from lodtrain.data.readers.base import (
    Description,
    Evidence,
    File,
    Reader,
    Request,
    by_extension,
    check_line_ends,
)
from lodtrain.data.readers.conll import Conll
from lodtrain.data.readers.tables import recognise_table
from lodtrain.data.readers.text import Text
from lodtrain.errors import UserError, Where, log
from lodtrain.files import Source


def reader_for(file: File, request: Request) -> Reader:
    reader = _choose(file, request)
    _check_sheet(reader, request.sheet, file)
    return reader


def _check_sheet(reader: Reader, sheet: str | None, file: File) -> None:
    if sheet is not None and "sheet" not in reader.options:
        raise UserError(f"format {reader.name} has no sheets. Leave the sheet out", file.source)


def _choose(file: File, request: Request) -> Reader:
    options = request.options
    stated = _stated(options)
    named, of_train = by_extension(file.source.name), by_extension(options.first_train_path)
    trained = stated or of_train or named or Text()
    if request.format is not None:
        given = Reader.by_name[request.format]
        return trained.for_stated(given) if request.predicting else given
    if request.predicting:
        return trained.for_prediction(file, request)
    if request.is_new and named and named.is_table and named.is_binary:
        return named
    reader = stated or named or of_train
    is_in_doubt = request.is_new and trained.is_table and not (named and named is reader and named.is_table)
    if is_in_doubt and (table := recognise_table(file, request._replace(predicting=True), trained)):
        return table
    if reader is None:
        advice = f"Set data.format to one of {', '.join(sorted(Reader.by_name))}"
        raise options.error(f"cannot tell the format of {file.source} from its name. {advice}", "format")
    _check_options(reader, options)
    if stated is None and reader.is_table:
        _warn_of_sentences(file, request, reader)
    return reader


def _warn_of_sentences(file: File, request: Request, table: Reader) -> None:
    """A column file that is named like a table would train on sentences of one token."""
    options = request.options
    has_tags = any(field.lod_level and not field.is_text for field in options.fields.values())
    by_index = all(isinstance(column, int) for column in request.columns)
    if has_tags and by_index and not options.gathers_rows and not table.is_binary:
        has_gaps = not all(file.sample())
        if has_gaps and Conll().recognise(file, request) is Evidence.CONTENT:
            log.warning(
                f"{file.source}: read as {table.name}, so each row is an example. If its blank lines end "
                "sentences, set data.format to conll"
            )


def _stated(options: DataOptions) -> Reader | None:
    if options.format is not None:
        return Reader.by_name[options.format]
    return Text() if options.stream or options.pattern else None


def _check_options(reader: Reader, options: DataOptions) -> None:
    given = {
        "pattern": bool(options.pattern),
        "stream": options.stream,
        "delimiter": options.delimiter is not None,
        "header": not options.header,
        "group_by": options.group_by is not None,
        "order_by": options.order_by is not None,
        "sheet": options.sheet is not None,
        "wide": options.wide is not None,
    }
    for key, is_given in given.items():
        if is_given and key not in reader.options:
            raise options.error(
                f"format {reader.name} has no use for this. Remove it, or set data.format", key
            )


def describe(
    sources: Sequence[Source], named: Sequence[Column] = (), sheet: str | None = None
) -> tuple[Reader, Description]:
    """The format and the columns of files that no config speaks of yet. The user has `named` some."""
    file = File(sources[0], together=sources)
    request = Request(DataOptions(train=file.source.name, fields={}, sheet=sheet), list(named))
    reader = _recognise_folder(sources) or _recognise(file, request)
    _check_sheet(reader, sheet, file)
    return reader, reader.describe(file, request)


def _recognise_folder(sources: Sequence[Source]) -> Reader | None:
    paths = [Path(source.name) for source in sources]
    is_mixed = len({path.suffix for path in paths}) > 1
    is_text = by_extension(paths[0].name) in (None, Reader.by_name[Text.name])
    if len(sources) == 1 or not (is_mixed or is_text):
        return None
    for reader in reversed(Reader.by_name.values()):
        if reader.recognise_folder(sources):
            return reader
    if is_mixed:
        names = ", ".join(path.name for path in paths[:6])
        raise UserError(f"the files here are of several kinds ({names}). Name one", paths[0].parent)
    return None


def _recognise(file: File, request: Request) -> Reader:
    """The reader with the best evidence. Of equals, the one declared last."""
    named = by_extension(file.source.name)
    if named is not None and named.is_binary:
        return named
    if not file.first_line():
        raise UserError("this file holds no examples", file.source)
    check_line_ends(file.first_line(), Where(str(file.source), 1))

    def evidence(reader: Reader) -> Evidence:
        # Files of every format are called .txt.
        is_named = reader is named and reader.name != Text.name
        return max(reader.recognise(file, request), Evidence.EXTENSION if is_named else Evidence.NONE)

    return max(reversed(Reader.by_name.values()), key=evidence)
