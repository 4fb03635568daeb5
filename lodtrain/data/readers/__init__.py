"""From files to examples. Each format is a `Reader`, and importing its file registers it."""

from lodtrain.data.readers import aligned, columnar, conll, delimited, excel, folders, records, text, ts, ucr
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
from lodtrain.data.readers.paths import from_path, locate, read_files, read_memory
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
    "columnar",
    "conll",
    "delimited",
    "describe",
    "excel",
    "folders",
    "from_path",
    "locate",
    "read_files",
    "read_memory",
    "records",
    "text",
    "ts",
    "ucr",
]
