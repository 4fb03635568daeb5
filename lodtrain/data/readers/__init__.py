"""From files to examples. Each format is a `Reader`, and importing its file registers it."""

from lodtrain.data.readers import aligned, conll, delimited, folders, records, text, ts, ucr
from lodtrain.data.readers.base import (
    UNSTATED,
    Description,
    Evidence,
    File,
    FileForm,
    Reader,
    Request,
    by_extension,
)
from lodtrain.data.readers.paths import from_path, locate, read_files
from lodtrain.data.readers.recognition import describe

__all__ = [
    "UNSTATED",
    "Description",
    "Evidence",
    "File",
    "FileForm",
    "Reader",
    "Request",
    "aligned",
    "by_extension",
    "conll",
    "delimited",
    "describe",
    "folders",
    "from_path",
    "locate",
    "read_files",
    "records",
    "text",
    "ts",
    "ucr",
]
