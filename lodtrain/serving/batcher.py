"""Requests that arrive while the model is busy run together, as its next batch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar, final

Job = TypeVar("Job")
Result = TypeVar("Result")

_SMALLEST_HALF = 16  # jobs. A smaller batch costs more for each than the overlap saves


@final
class Batcher(Generic[Job, Result]):
    """`work` gives a result for each job. It runs on a thread of its own, so the server stays responsive.

    No job waits for company: a lone one runs at once. A crowd goes in halves, so that the server answers one
    while the model works on the other.
    """

    def __init__(self, work: Callable[[Sequence[Job]], Sequence[Result]]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1, "lodtrain-model")
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._runner: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, future))
        if self._runner is None or self._runner.done():
            self._runner = loop.create_task(self._run(loop))
        return future

    async def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        batch: list[tuple[Job, asyncio.Future[Result]]] = []
        while self._waiting:
            size = max((len(batch) + len(self._waiting) + 1) // 2, _SMALLEST_HALF)
            batch, self._waiting = self._waiting[:size], self._waiting[size:]
            working = loop.run_in_executor(self._thread, self._work, [job for job, _ in batch])
            await asyncio.wait([working])
            for place, (_, future) in enumerate(batch):
                if future.cancelled():
                    continue
                if error := working.exception():
                    future.set_exception(error)
                else:
                    future.set_result(working.result()[place])
