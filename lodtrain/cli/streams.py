"""Standard output and error, as every command writes to them."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast, final

from lodtrain.errors import UserError, escape_controls


@contextmanager
def standard_streams() -> Iterator[None]:
    streams = [stream for stream in (sys.stdout, sys.stderr) if stream]  # None if it was closed at the start
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with redirect_stdout(cast(TextIO, _Results(sys.stdout or _Closed()))):
            yield
    finally:
        for stream in streams:
            try:
                stream.flush()
            except OSError:  # Drop what cannot be written, or Python complains of it again as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@final
class _Results:
    """Standard output. A terminal gets control characters as escapes, and a file or a pipe gets the text."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_terminal = stream.isatty()

    def write(self, text: str) -> int:
        with _naming_the_stream():
            self._stream.write(escape_controls(text) if self._is_terminal else text)
        return len(text)

    def flush(self) -> None:
        with _naming_the_stream():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@final
class _Closed(io.StringIO):
    def write(self, text: str) -> int:
        raise OSError("it is closed")


@contextmanager
def _naming_the_stream() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot be written: {error.strerror or error}.", "standard output") from None
