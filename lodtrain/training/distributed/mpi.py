"""Ranks that talk through mpi4py. Importing this starts MPI."""

from __future__ import annotations

import math
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import final

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from lodtrain import backends
from lodtrain.backends import Backend
from lodtrain.backends.cores import affinity, requested_threads, shared_cores
from lodtrain.errors import UserError, log
from lodtrain.lod import Array
from lodtrain.training.distributed.ranks import Ranks, T

_GRACE_SECONDS = 2.0  # for the other ranks to meet the same error
_FLUSH_SECONDS = 0.3  # an abort can overtake output that the launcher has yet to pass on
_POLL_SECONDS = 0.002
_MOST_SUMMED = 2**27  # numbers in one call, since before MPI 4 a count is a C int
# This is said at the start, since after Ctrl-C mpirun passes no output on.
_OPEN_MPI_NOTICE = (
    "Open MPI kills ranks half a second after Ctrl-C or SIGTERM, so the steps since the latest save may be "
    "lost. To save and stop, run: kill -USR1 <mpirun's process id>"
)


@final
class MpiRanks(Ranks):
    def __init__(self) -> None:
        # A checkpoint or the rows of an embedding may pass 2 GiB, which only pkl5 can send.
        self._world = pkl5.Intracomm(MPI.COMM_WORLD.Dup())
        # Failures have their own communicator, since the other ranks may be in the middle of any call.
        self._failures = self._world.Dup()
        self.index, self.count = self._world.rank, self._world.size
        machine = self._world.Split_type(MPI.COMM_TYPE_SHARED, key=self.index)
        self._local_index = machine.rank
        self._cores = shared_cores(affinity(), machine.allgather(affinity()))
        if "OMPI_COMM_WORLD_SIZE" in os.environ:  # Its mpirun passes SIGUSR1 on, and kills no rank for it.
            self.stop_signals, self.stop_notice = (signal.SIGUSR1,), _OPEN_MPI_NOTICE
        if not self.is_first:
            log.disabled = True

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
            _barrier(self._world)
        except BaseException as error:
            # Ranks that fail alike wait for different times, so that the lowest alone gets to speak.
            patience = _GRACE_SECONDS * (1 + math.log2(1 + self.index))
            if isinstance(error, UserError | KeyboardInterrupt | SystemExit):
                if _barrier(self._failures, patience):
                    raise
            else:
                time.sleep(patience - _GRACE_SECONDS)
            self._abort(error)

    def backend(self, device: str, threads: int | None, tf32: bool = False) -> Backend:
        threads = threads or requested_threads() or self._cores
        return backends.select(device, threads, tf32=tf32, local_rank=self._local_index)

    def from_first(self, work: Callable[[], T]) -> T:
        outcome: T | UserError | None = None
        if self.is_first:
            try:
                outcome = work()
            except UserError as error:
                outcome = error
        _barrier(self._world)
        received: T | UserError = self._world.bcast(outcome)
        if isinstance(received, UserError):
            raise received
        return received

    def gather(self, value: T) -> list[T]:
        return self._world.allgather(value)

    def add(self, values: Array) -> None:
        for start in range(0, len(values), _MOST_SUMMED):
            self._world.Allreduce(MPI.IN_PLACE, values[start : start + _MOST_SUMMED])

    def largest(self, value: int) -> int:
        values = np.array([value])
        self._world.Allreduce(MPI.IN_PLACE, values, MPI.MAX)
        return int(values[0])

    def _abort(self, error: BaseException) -> None:
        status, cause = _status_and_cause(error)
        try:
            place = f"rank {self.index} of {self.count}, on {MPI.Get_processor_name()}"
            print(f"The job ends, since {place}, failed: {cause}", file=sys.stderr, flush=True)
            time.sleep(_FLUSH_SECONDS)
        finally:
            MPI.COMM_WORLD.Abort(status)


def _status_and_cause(error: BaseException) -> tuple[int, str]:
    match error:
        case UserError():
            return 2, str(error)
        case KeyboardInterrupt():
            return 128 + signal.SIGINT, "interrupted."
        case SystemExit():
            return 128 + signal.SIGTERM, "interrupted."
        case MemoryError():
            return 1, "out of memory. Try train.accumulate, or fewer ranks on each machine."
        case OSError():
            return 1, str(error)
    return 1, "".join(traceback.format_exception(error)).rstrip()


def _barrier(ranks: MPI.Comm, seconds: float = math.inf) -> bool:
    """Whether all ranks came in time. Unlike MPI's own waiting, this leaves the core to those at work."""
    request, deadline = ranks.Ibarrier(), time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
