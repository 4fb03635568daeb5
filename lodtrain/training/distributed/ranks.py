"""The processes that train one model: just this one, unless an MPI launcher started it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar, final

from lodtrain import backends
from lodtrain.backends import Backend
from lodtrain.lod import Array

T = TypeVar("T")


class Ranks(ABC):
    """Every rank must call the same methods in the same order. The first alone writes and speaks."""

    index = 0
    count = 1
    stop_signals: tuple[int, ...] = ()  # those that save and stop a run, beside SIGINT and SIGTERM
    stop_notice = ""  # what a user must know before stopping a run

    @property
    def is_first(self) -> bool:
        return self.index == 0

    @abstractmethod
    def together(self) -> AbstractContextManager[None]:
        """All ranks leave this block at once, and an error in one ends them all."""

    @abstractmethod
    def backend(self, device: str, threads: int | None, tf32: bool = False) -> Backend:
        """A backend on this rank's share of its machine's cores and GPUs."""

    @abstractmethod
    def from_first(self, work: Callable[[], T]) -> T:
        """The first rank does the work, and all get its result or its UserError."""

    @abstractmethod
    def gather(self, value: T) -> list[T]:
        """Every rank's value, in their order."""

    @abstractmethod
    def add(self, values: Array) -> None:
        """Replace a flat host array by its sum over the ranks."""

    @abstractmethod
    def largest(self, value: int) -> int:
        """The largest of every rank's value."""

    def led_by_first(self, work: Callable[[], T]) -> T:
        """Each rank does the work, the others once the first has finished and so has filled any cache."""
        results: list[T] = []  # The result stays on its rank, since it may be too large to send.
        self.from_first(lambda: results.append(work()))
        return results[0] if self.is_first else work()


@final
class Alone(Ranks):
    def together(self) -> AbstractContextManager[None]:
        return nullcontext()

    def backend(self, device: str, threads: int | None, tf32: bool = False) -> Backend:
        return backends.select(device, threads, tf32=tf32)

    def from_first(self, work: Callable[[], T]) -> T:
        return work()

    def gather(self, value: T) -> list[T]:
        return [value]

    def add(self, values: Array) -> None:
        pass

    def largest(self, value: int) -> int:
        return value


ALONE = Alone()
