"""Keeping so many trials running, until the study has ended."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, cast, final

from lodtrain.backends.cores import requested_threads, usable_cores
from lodtrain.data.splits.loader import ReadTables, read_once
from lodtrain.errors import UserError
from lodtrain.sweep.search import Search
from lodtrain.sweep.study import Claim, Outcome, Study
from lodtrain.sweep.worker import End, Progress, run_folders, run_trial
from lodtrain.training.run.folder import RunFolder

_SECONDS_BETWEEN_LOOKS = 1  # at the trials of other machines


class _Running(NamedTuple):
    claim: Claim
    process: BaseProcess


@final
class Trials:
    """Only this process writes to the study. `tell` hears of each trial that it ends."""

    def __init__(
        self,
        study: Study,
        search: Search,
        monitor: str,
        shared: ReadTables,
        jobs: int,
        tell: Callable[[Outcome], None],
    ) -> None:
        self._study, self._search, self._monitor = study, search, monitor
        self._shared, self._jobs, self._tell = shared, jobs, tell
        self._running: dict[Connection, _Running] = {}

    def run(self) -> None:
        try:
            while not self._study.has_ended():
                while len(self._running) < self._jobs and (claim := self._study.claim()):
                    self._start(claim)
                for pipe in wait(list(self._running), _SECONDS_BETWEEN_LOOKS):
                    self._hear(cast(Connection, pipe))
        finally:
            for _, process in self._running.values():
                process.terminate()  # it saves its run first
            for pipe, (claim, process) in self._running.items():
                with pipe, suppress(EOFError, ConnectionError):
                    pipe.send(False)  # it may be waiting for an answer, or ask once more
                    while isinstance(pipe.recv(), Progress):
                        pipe.send(False)
                process.join()
                claim.lock.release()

    def _start(self, claim: Claim) -> None:
        try:
            config = self._search.config(claim.point)
            read_once(config.data, self._shared)
        except UserError as error:
            self._end(claim, End([], error=str(error)))
            return
        cores = config.threads or requested_threads() or usable_cores()
        train = replace(config.train, monitor=self._monitor)
        config = replace(config, threads=max(cores // self._jobs, 1), train=train)
        runs = list(
            zip(self._search.by_fold(config), run_folders(claim.folder, self._search.folds), strict=True)
        )
        context = multiprocessing.get_context("fork")
        own, theirs = context.Pipe()
        process = context.Process(target=run_trial, args=(runs, self._shared, claim.folder, theirs))
        process.start()
        self._running[own] = _Running(claim, process)
        theirs.close()

    def _hear(self, pipe: Connection) -> None:
        claim, process = self._running[pipe]
        try:
            message = pipe.recv()
            if isinstance(message, Progress):
                pipe.send(self._study.is_hopeless(claim, *message))
                return
        except (EOFError, ConnectionError):
            process.join()
            message = End([], error=f"its process ended with status {process.exitcode}. Did memory run out?")
        process.join()
        pipe.close()
        del self._running[pipe]
        self._end(claim, message)

    def _end(self, claim: Claim, end: End) -> None:
        outcome = self._study.end(claim, *end)
        for folder in run_folders(claim.folder, self._search.folds):
            RunFolder(folder).last.unlink(missing_ok=True)  # it is large, and only resuming needs it
        self._tell(outcome)
