"""Locks that a fork waits for, so that a child inherits no run that another thread has half done."""

from __future__ import annotations

import os
import threading
from contextlib import ExitStack
from typing import final
from weakref import WeakSet


@final
class ForkSafeLocks:
    """A kind of lock. A fork takes the kinds that were made last first, as any other thread must."""

    def __init__(self) -> None:
        self._locks: WeakSet[threading.RLock] = WeakSet()
        self._guard = threading.RLock()
        self._held = ExitStack()
        os.register_at_fork(before=self._hold, after_in_parent=self._release, after_in_child=self._release)

    def new(self) -> threading.RLock:
        with self._guard:
            self._locks.add(lock := threading.RLock())
        return lock

    def _hold(self) -> None:
        self._guard.acquire()
        for lock in self._locks:
            self._held.enter_context(lock)

    def _release(self) -> None:
        self._held.close()
        self._guard.release()
