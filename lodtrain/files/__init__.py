"""The one way to find and read text, and the one way to write a file."""

from lodtrain.files.lines import Encoding, Fallback, read_lines
from lodtrain.files.output import check_room, lock_folder, write_bytes
from lodtrain.files.sources import Source, find

__all__ = ["Encoding", "Fallback", "Source", "check_room", "find", "lock_folder", "read_lines", "write_bytes"]
