"""A file for each column, such as seq.in, seq.out and label."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import final

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, File, Reader, Request, is_blank
from lodtrain.errors import UserError, Where
from lodtrain.files import Source, read_lines

_MOST_FILES = 8  # more files of one length are taken for documents


@final
class Aligned(Reader, format="aligned"):
    """The same line of a folder's files is an example."""

    def read(self, file: File, request: Request) -> Iterator[Example]:
        folder = Where(str(PurePosixPath(file.source.name).parent))
        names = Header([PurePosixPath(source.name).name for source in file.together])
        if request.only_input is not None and len(file.together) == 1 == len(request.columns):
            names = Header([str(request.only_input)])
        sources = [file.together[names.index(column, folder)] for column in request.columns]
        header = Header([str(column) for column in request.columns])
        columns = [read_lines(source, file.encoding) for source in sources]
        for number, cells in enumerate(zip_longest(*columns), 1):
            is_complete = None not in cells
            if not (is_complete and request.predicting) and all(is_blank(cell or "") for cell in cells):
                continue
            if not is_complete:
                ended = sources[cells.index(None)]
                longer = next(source for source, cell in zip(sources, cells, strict=True) if cell)
                message = f"{ended} has ended before this line. The files need a line an example"
                raise UserError(message, Where(str(longer), number))
            yield Example(header, cells, Where(str(sources[0]), number))

    def recognise_folder(self, sources: Sequence[Source]) -> bool:
        if len(sources) > _MOST_FILES or len(self.parts(sources)) > 1:
            return False
        return len({sum(1 for _ in read_lines(source)) for source in sources}) == 1

    def describe(self, file: File, request: Request) -> Description:
        return Description([PurePosixPath(source.name).name for source in file.together])

    def parts(self, sources: Sequence[Source]) -> list[list[Source]]:
        folders: dict[PurePosixPath, list[Source]] = {}
        for source in sources:
            folders.setdefault(PurePosixPath(source.name).parent, []).append(source)
        return list(folders.values())

    def for_prediction(self, file: File, request: Request) -> Reader:
        return self  # a column's file may have any extension
