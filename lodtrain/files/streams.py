"""A source's bytes, unpacked within the limits."""

from __future__ import annotations

import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import cast

from lodtrain.errors import UserError
from lodtrain.files.sources import Source, open_archive

# Text packs 3 to 20 times. A source that unpacks past both of these limits is refused.
MAX_UNPACKED_BYTES = 2**26
MAX_UNPACKED_RATIO = 100


@contextmanager
def open_bytes(source: Source) -> Iterator[io.BufferedReader]:
    """A stream that can `peek`. A failure to open or read it becomes a UserError."""
    try:
        with ExitStack() as stack:
            yield cast(io.BufferedReader, _open(source, stack))
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"the archive is damaged or cut short ({error}).", source) from None
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}.", source) from None


def _open(source: Source, stack: ExitStack) -> io.BufferedReader | gzip.GzipFile:
    if source.is_stdin:
        stdin = sys.stdin.buffer  # a caller may have put bytes in memory in its place
        return stdin if isinstance(stdin, io.BufferedReader) else io.BufferedReader(io.BytesIO(stdin.read()))
    if source.member:
        stream, packed_size = _open_member(source, stack)
    else:
        stream, packed_size = stack.enter_context(source.path.open("rb")), source.path.stat().st_size
    # The content decides, since browsers unpack a .gz and keep its name.
    if not stream.peek(2).startswith(b"\x1f\x8b"):
        return stream
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream))
    if stream.seekable():
        # gzip states no reliable size. A dry run refuses before the caller has filled its memory with lines.
        while unpacked.read(2**20):
            _check_unpacked_size(unpacked.tell(), packed_size, source)
        unpacked.seek(0)
    return unpacked


def _open_member(source: Source, stack: ExitStack) -> tuple[io.BufferedReader, int]:
    archive, members = open_archive(source.path)
    if (info := members.get(source.member)) is None:
        raise UserError("the archive has no such member.", source)
    # zipfile bounds its memory only for these two methods.
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UserError("has a password, or is packed by a method other than deflate. Unpack it.", source)
    packed_size = min(info.compress_size, source.path.stat().st_size)
    _check_unpacked_size(info.file_size, packed_size, source)  # zipfile reads no more than the stated size
    return cast(io.BufferedReader, stack.enter_context(archive.open(info))), packed_size


def _check_unpacked_size(size: int, packed_size: int, source: Source) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_size):
        limit = f"{MAX_UNPACKED_BYTES >> 20} MiB and {MAX_UNPACKED_RATIO} times its size"
        raise UserError(f"unpacks past the limit of {limit}. Unpack it yourself.", source)
