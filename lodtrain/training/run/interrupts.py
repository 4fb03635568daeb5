"""Ctrl-C and SIGTERM, held back until the step is finished and saved."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, Self, final

from lodtrain.training.distributed.ranks import Ranks


@final
class Interrupts:
    """Inside `with`, the first signal is only noted. A second one stops at once."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._received = 0  # the signal that this process got
        self._agreed = 0  # the signal that the ranks act on
        self._former: dict[int, Any] = {}
        self._at_once: Callable[[], None] | None = None

    def poll_ranks(self) -> bool:
        """Whether any rank has had a signal. Every rank must make this call, so all stop at the same step."""
        self._agreed = self._ranks.largest(self._received)
        return bool(self._agreed)

    @contextmanager
    def calling_at_once(self, action: Callable[[], None]) -> Iterator[None]:
        """In this block, the first signal calls `action`. So does one that has already come."""
        if self._received:
            action()
        self._at_once = action
        try:
            yield
        finally:
            self._at_once = None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
            for number in (signal.SIGINT, signal.SIGTERM, *self._ranks.stop_signals):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._former[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._former.items():
            signal.signal(number, handler)

    def deliver(self) -> NoReturn:
        """End as the signal asked."""
        number = self._agreed or self._received
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, _frame: object) -> None:
        is_second = bool(self._received)
        self._received = number
        if is_second:
            self.deliver()
        if self._at_once:
            self._at_once()
