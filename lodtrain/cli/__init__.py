"""The command line: parse, call, print. Each command imports what it needs only when it runs."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. The status is 0 when done, 2 for wrong input, 130 or 143 when interrupted, else 1."""
    try:
        with _ending_on_ctrl_c():
            from lodtrain.cli.program import run  # late, so that Ctrl-C is quiet while it loads

            sys.exit(run(list(sys.argv[1:] if arguments is None else arguments)))
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def _ending_on_ctrl_c() -> Iterator[None]:
    """After Ctrl-C the block ends in KeyboardInterrupt, even if an import made another error of it."""
    is_default = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_default or threading.current_thread() is not threading.main_thread():
        yield
        return
    was_pressed = False

    def interrupt(_number: int, _frame: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if was_pressed:
            raise KeyboardInterrupt
