"""Ctrl-C and SIGTERM, held back until the step is finished and saved."""

from __future__ import annotations

import signal
import threading
from typing import Any, NoReturn, Self, final

from lodtrain.training.distributed.ranks import ALONE, Ranks


@final
class Interrupts:
    """Inside `with`, the first signal only sets `pending`. A second one stops at once."""

    def __init__(self, ranks: Ranks = ALONE) -> None:
        self._ranks = ranks
        self._received = self._agreed = 0
        self._former: dict[int, Any] = {}

    @property
    def pending(self) -> bool:
        """Whether any rank has had a signal. All must ask at once, so that they stop at the same step."""
        self._agreed = self._ranks.largest(self._received)
        return bool(self._agreed)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    self._former[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._former.items():
            signal.signal(number, handler)

    def deliver(self) -> NoReturn:
        """End as the signal asked."""
        number = self._agreed or self._received
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, _frame: object) -> None:
        repeated, self._received = self._received, number
        if repeated:
            self.deliver()
