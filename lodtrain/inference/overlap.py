"""Python's work on the batches before and after, while the kernels run one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def overlapped(jobs: Iterator[Callable[[], T]]) -> Iterator[T]:
    """The results, in order. A thread runs each job while the caller's uses a result and makes the next job.

    An error in making a job is raised after the results before it.
    """
    from concurrent.futures import ThreadPoolExecutor  # few examples need not wait for this import

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(next(jobs))
        while True:
            try:
                # Queued before the wait: a thread that had fallen idle would not get the GIL in time.
                following = thread.submit(next(jobs))
            except StopIteration:
                break
            except Exception:
                yield running.result()
                raise
            yield running.result()
            running = following
        yield running.result()
