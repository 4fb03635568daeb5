"""From a source's bytes to lines of text, as a stream."""

from __future__ import annotations

import codecs
import gzip
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from itertools import chain
from typing import cast

from lodtrain.errors import UserError, Where, log
from lodtrain.files.sources import Source, open_archive

MAX_LINE_LENGTH = 2**27  # characters; some language-model corpora are one line of 100 MB
# Text packs 3 to 20 times. A source that unpacks past both of these limits is refused.
MAX_UNPACKED_BYTES = 2**26
MAX_UNPACKED_RATIO = 100

_CHUNK_BYTES = 2**16
_BYTE_ORDER_MARKS = {  # UTF-32 first, since its mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}

# A byte that does not decode becomes a lone surrogate, so that it is dealt with once its line is known.
_BAD_BYTE = re.compile("[\udc00-\udcff]")
_AS_CP1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)}


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("lodtrain.mark", _mark_bad_bytes)


def read_lines(source: Source, encoding: str | None = None) -> Iterator[str]:
    """Yield each line as it arrives, without its LF or CRLF. No other character ends a line.

    With no `encoding`, UTF-16 and UTF-32 are recognised. Anything else is UTF-8, with stray bytes as cp1252.
    """
    chunks = _read_chunks(source)
    head = b""
    while len(head) < 4 and b"\n" not in head and (chunk := next(chunks, b"")):
        head += chunk
    codec = encoding or _recognise(head)
    warned = False
    for number, line in enumerate(_split(_decode(chain([head], chunks), codec, source), source), 1):
        if number == 1 and "\0" in line:
            raise UserError("this is a binary file, not text. Unpack it, or export it as text.", source)
        if not line.isascii() and (bad := _BAD_BYTE.search(line)):
            where = Where(str(source), number)
            problem = f"byte 0x{ord(bad[0]) - 0xDC00:02x} is not valid {codec}"
            if encoding or codec != "UTF-8":
                raise UserError(f"{problem}. Is the file damaged, or in another encoding?", where)
            if not warned:
                log.warning(f"{where}: {problem}; reading such bytes as cp1252 (data.encoding overrides).")
                warned = True
            line = line.translate(_AS_CP1252)
        # Not only on the first line: files that were joined keep each one's byte order mark.
        yield line.removeprefix("\ufeff")


def _recognise(head: bytes) -> str:
    for mark, codec in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return codec
    zeros = [byte == 0 for byte in head[:4]]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "UTF-8"


def _decode(chunks: Iterator[bytes], codec: str, source: Source) -> Iterator[str]:
    try:
        "".encode(codec)  # refuses codecs that are not for text, such as base64
        decoder = codecs.getincrementaldecoder(codec)("lodtrain.mark")
    except (LookupError, ValueError):
        raise UserError(f"unknown encoding {codec!r}. Try utf-8, utf-16 or cp1252.", source) from None
    try:
        yield from map(decoder.decode, chunks)
        yield decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise UserError(f"cannot be read as {codec}: {error}.", source) from None


def _split(texts: Iterator[str], source: Source) -> Iterator[str]:
    pieces: list[str] = []  # of the line that has not ended yet
    length = count = 0
    for text in texts:
        *lines, rest = text.split("\n")
        if length + len(lines[0] if lines else rest) > MAX_LINE_LENGTH:
            message = f"this line is longer than the limit of {MAX_LINE_LENGTH:,} characters. Split it."
            raise UserError(message, Where(str(source), count + 1))
        if lines:
            lines[0] = "".join([*pieces, lines[0]])
            pieces, length = [], 0
            count += len(lines)
            for line in lines:
                yield line.removesuffix("\r")
        pieces.append(rest)
        length += len(rest)
    last = "".join(pieces).removesuffix("\r")
    if count == 0 and "\r" in last:
        log.warning(f"{source}: read as one line, since CR alone ends none. Save it with LF or CRLF endings.")
    if last.removeprefix("\ufeff"):
        yield last


def _read_chunks(source: Source) -> Iterator[bytes]:
    try:
        with ExitStack() as stack:
            stream = _open(source, stack)
            while chunk := stream.read1(_CHUNK_BYTES):  # read1 does not wait for a pipe to fill
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"the archive is damaged or cut short ({error}).", source) from None
    except OSError as error:
        raise UserError(f"cannot be read: {error.strerror or error}.", source) from None


def _open(source: Source, stack: ExitStack) -> BufferedReader | gzip.GzipFile:
    if source.is_stdin:
        return cast(BufferedReader, sys.stdin.buffer)
    if source.member:
        stream, packed_size = _open_member(source, stack)
    else:
        stream, packed_size = stack.enter_context(source.path.open("rb")), source.path.stat().st_size
    # By content, since browsers unpack a .gz and keep its name.
    if not stream.peek(2).startswith(b"\x1f\x8b"):
        return stream
    unpacked = stack.enter_context(gzip.GzipFile(fileobj=stream))
    if stream.seekable():
        # gzip states no reliable size. A dry run refuses before the caller has filled its memory with lines.
        while unpacked.read(2**20):
            _check_unpacked_size(unpacked.tell(), packed_size, source)
        unpacked.seek(0)
    return unpacked


def _open_member(source: Source, stack: ExitStack) -> tuple[BufferedReader, int]:
    archive = open_archive(source.path)
    try:
        info = archive.getinfo(source.member)
    except KeyError:
        raise UserError("the archive has no such member.", source) from None
    # zipfile bounds its memory only for these two methods.
    if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UserError("has a password, or is packed by a method other than deflate. Unpack it.", source)
    packed_size = min(info.compress_size, source.path.stat().st_size)
    _check_unpacked_size(info.file_size, packed_size, source)  # zipfile reads no more than the stated size
    return cast(BufferedReader, stack.enter_context(archive.open(info))), packed_size


def _check_unpacked_size(size: int, packed_size: int, source: Source) -> None:
    if size > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_size):
        limit = f"{MAX_UNPACKED_BYTES >> 20} MiB and {MAX_UNPACKED_RATIO} times its size"
        raise UserError(f"unpacks past the limit of {limit}. Unpack it yourself.", source)
