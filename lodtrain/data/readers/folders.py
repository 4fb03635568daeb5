"""A folder for each class, and a file for each example."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import final

from lodtrain.data.example import Example, Header
from lodtrain.data.readers.base import Description, File, Reader, Request
from lodtrain.errors import Where, log
from lodtrain.files import Source


@final
class Folders(Reader, format="folders"):
    """A file is an example, and its folder's name is the label."""

    def read(self, file: File, request: Request) -> Iterator[Example]:
        cells = ["\n".join(file.text()), self.from_path(file.source), file.source.name]
        yield Example(Header(["text", "label", "path"], 2), cells, Where(str(file.source)))

    def recognise_folder(self, sources: Sequence[Source]) -> bool:
        return len({_folder(source) for source in _without_notes(sources)}) > 1

    def describe(self, file: File, request: Request) -> Description:
        return Description(["text", "label"], types={"text": "text", "label": "label"})

    def parts(self, sources: Sequence[Source]) -> list[list[Source]]:
        return super().parts(_without_notes(sources))

    def from_path(self, source: Source) -> str:
        return (source.path.absolute() / source.member).parent.name

    def for_prediction(self, file: File, request: Request) -> Reader:
        return self  # a document may have any extension


def _folder(source: Source) -> PurePosixPath:
    return PurePosixPath(source.name).parent


def _without_notes(sources: Sequence[Source]) -> Sequence[Source]:
    """Leave out the files that lie beside the class folders, such as a README."""
    folders = [_folder(source) for source in sources]
    top = min(folders, key=lambda folder: len(folder.parts))
    below = set(folders) - {top}
    if not below or not all(top in folder.parents for folder in below):
        return sources
    kept = [source for source, folder in zip(sources, folders, strict=True) if folder != top]
    log.info(f"{top}: left out {len(sources) - len(kept)} file(s) that lie in no class's folder")
    return kept
