"""From a source's bytes to lines of text, as a stream."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias, final

from lodtrain.errors import UserError, Where, log
from lodtrain.files.sources import Source
from lodtrain.files.streams import open_bytes

MAX_LINE_LENGTH = 2**27  # characters; some language-model corpora are one line of 100 MB
_PIECE_LENGTH = 2**16

# By a file's first bytes. The mark of UTF-32 starts with that of UTF-16, so it is tried first.
_WIDE_ENCODINGS = {
    "utf-32": rb"\xff\xfe\0\0|\0\0\xfe\xff",
    "utf-16": rb"\xff\xfe|\xfe\xff",
    "utf-16-le": rb"[^\0]\0[^\0]\0",
    "utf-16-be": rb"\0[^\0]\0[^\0]",
}

# A byte that does not decode becomes a lone surrogate, so that it is dealt with once its line is known.
_BAD_BYTE = re.compile("[\udc00-\udcff]")
_ISO_2022 = re.compile("\x1b[$][@AB()]")  # it has only ASCII bytes, and shifts by escapes
_NOT_UTF8 = re.compile(f"{_BAD_BYTE.pattern}|{_ISO_2022.pattern}")
_AS_CP1252 = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)}
# In Big5 and Shift-JIS, a character's second byte may be an ASCII one from @ to ~.
_CLUSTER = re.compile(r"(?:[^\0-\x7f][@-~]?)++")
_OTHER_SCRIPT_BYTES = 32


def _mark_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    """Python's own `surrogateescape` marks no byte below 0x80, which may be the bad one in UTF-16."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("lodtrain.mark", _mark_bad_bytes)


class Fallback(NamedTuple):
    """An encoding that applies only to text which is not UTF-8, as a model's does to a new input."""

    encoding: str | None


Encoding: TypeAlias = str | Fallback | None


def read_lines(source: Source, encoding: Encoding = None, *, any_script: bool = False) -> Iterator[str]:
    """Yield each line as it arrives, without its LF or CRLF. No other character ends a line.

    With no `encoding`, UTF-16 and UTF-32 are recognised. Anything else is UTF-8, with stray bytes as cp1252.
    Where those bytes spell another script, the file is refused, unless `any_script` is set.
    """
    stated, fallback = (None, encoding.encoding) if isinstance(encoding, Fallback) else (encoding, None)
    _check_codec(stated or fallback or "utf-8", source)
    with open_bytes(source) as stream:
        codec = stated or _wide_encoding(stream.peek(4))
        if fallback and not codec and _is_mostly_not_utf8(source):
            codec = fallback
        strays = _StrayBytes(any_script)
        for number, line in enumerate(_decoded_lines(stream, codec or "utf-8", source), 1):
            if number == 1:
                _check_first_line(line, source)
            if fallback and not codec and _NOT_UTF8.search(line):
                line = line.encode(errors="surrogateescape").decode(fallback, "lodtrain.mark")
            if "\x1b" in line and not (codec or any_script) and _ISO_2022.search(line):
                message = "this text is in ISO 2022. Save the file as UTF-8, or set data.encoding"
                raise UserError(f"{message} to one such as iso2022_jp.", Where(str(source), number))
            if not line.isascii() and (bad := _BAD_BYTE.search(line)):
                where = Where(str(source), number)
                problem = f"byte 0x{ord(bad[0]) - 0xDC00:02x} is not valid {codec or fallback or 'UTF-8'}"
                if codec or fallback:
                    raise UserError(f"{problem}. Is the file damaged, or in another encoding?", where)
                line = strays.as_cp1252(line, problem, where)
            # Any line may start with a byte order mark, since files that were joined each keep theirs.
            if line := line.removeprefix("\ufeff"):
                yield line.removesuffix("\n").removesuffix("\r")


def _check_codec(codec: str, source: Source) -> None:
    try:
        "".encode(codec)  # this also refuses the codecs that are not for text, such as base64
    except (LookupError, ValueError):
        raise UserError(f"unknown encoding {codec!r}. Try utf-8, utf-16 or cp1252.", source) from None


def _check_first_line(line: str, source: Source) -> None:
    if "\0" in line:
        raise UserError("this is a binary file, not text. Unpack it, or export it as text.", source)
    if not line.endswith("\n") and "\r" in line[:-1]:
        log.warning(f"{source}: read as one line, since CR alone ends none. Save it with LF or CRLF endings.")


def _wide_encoding(head: bytes) -> str | None:
    return next((name for name, start in _WIDE_ENCODINGS.items() if re.match(start, head)), None)


def _is_mostly_not_utf8(source: Source) -> bool:
    """A short line of GB18030 is often valid UTF-8 by chance, so the whole file decides. A pipe cannot."""
    if source.is_stdin or not source.path.is_file():
        return False
    with open_bytes(source) as stream:
        lines = _decoded_lines(stream, "utf-8", source)
        return sum(1 if _NOT_UTF8.search(line) else 0 if line.isascii() else -1 for line in lines) > 0


def _decoded_lines(stream: io.BufferedReader, codec: str, source: Source) -> Iterator[str]:
    text = io.TextIOWrapper(stream, codec, "lodtrain.mark", newline="\n")
    try:
        for number, start in enumerate(iter(partial(text.readline, _PIECE_LENGTH), ""), 1):
            yield start if start[-1] == "\n" else _whole_line(start, text, Where(str(source), number))
    except UnicodeError as error:
        raise UserError(f"cannot be read as {codec}: {error}.", source) from None
    finally:
        with suppress(ValueError):  # the stream is closed already
            text.detach()  # or standard input would be closed with the wrapper


def _whole_line(start: str, text: io.TextIOWrapper, where: Where) -> str:
    """The length is checked before the pieces are joined, which takes their memory a second time."""
    pieces, length = [start], len(start)
    while len(pieces[-1]) == _PIECE_LENGTH and pieces[-1][-1] != "\n":
        pieces.append(text.readline(_PIECE_LENGTH))
        length += len(pieces[-1].removesuffix("\n"))
        if length > MAX_LINE_LENGTH:
            message = f"this line is longer than the limit of {MAX_LINE_LENGTH:,} characters. Split it."
            raise UserError(message, where)
    return "".join(pieces)


@final
class _StrayBytes:
    """The bytes of one file that are not UTF-8.

    Western text has one here and there, and repeats the few clusters that it has. Another script has ever new
    clusters. So a file is refused once the bytes of its distinct clusters clearly outnumber the lone ones.
    """

    def __init__(self, any_script: bool) -> None:
        self._any_script = any_script
        self._first: tuple[str, Where] | None = None
        self._clusters: set[str] = set()
        self._excess = 0

    def as_cp1252(self, line: str, problem: str, where: Where) -> str:
        if self._first is None:
            self._first = problem, where
            log.warning(f"{where}: {problem}; reading such bytes as cp1252 (data.encoding overrides).")
        for cluster in _CLUSTER.finditer(line):
            self._count(cluster[0])
        if self._excess >= _OTHER_SCRIPT_BYTES and not self._any_script:
            problem, where = self._first
            raise UserError(
                f"{problem}, and the text is not cp1252 either. Save the file as UTF-8, or set data.encoding"
                " to one such as gb18030, big5, shift_jis, euc-kr, cp1251 or koi8-r.",
                where,
            )
        return line.translate(_AS_CP1252)

    def _count(self, cluster: str) -> None:
        strays = "".join(_BAD_BYTE.findall(cluster))
        valid = sum(not character.isascii() for character in cluster) - len(strays)
        if len(set(strays)) < 2 or valid >= len(strays):  # the second is UTF-8 with a character cut short
            self._excess -= len(strays)
        elif strays not in self._clusters:
            self._clusters.add(strays)
            self._excess += len(strays)
