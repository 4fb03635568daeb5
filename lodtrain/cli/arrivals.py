"""Batches of what has arrived on a pipe, so that no answer waits for input that is yet to come."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from queue import Queue
from typing import TypeVar

T = TypeVar("T")


def as_they_arrive(source: Iterable[T], limit: int) -> Iterator[list[T]]:
    """Lists of 1 to `limit` entries. An error in `source` is raised after the entries before it."""
    # An entry travels in a tuple, which tells it from an error and from the None that ends the source.
    arrived: Queue[tuple[T] | Exception | None] = Queue(limit)

    # Holding stdin keeps Python from closing it at exit, which aborts if this thread is waiting on it.
    def read(_stdin: object) -> None:
        try:
            for entry in source:
                arrived.put((entry,))
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, args=[sys.stdin], daemon=True).start()
    batch: list[T] = []
    while isinstance(message := arrived.get(), tuple):
        batch.append(message[0])
        if len(batch) == limit or arrived.empty():
            yield batch
            batch = []
    if batch:
        yield batch
    if message is not None:
        raise message
