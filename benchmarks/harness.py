"""Sides take turns in long-lived processes, so that whatever else the machine does falls on all alike."""

import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks import worker
from benchmarks.table import CEILING, Row

LODTRAIN = (sys.executable, "-m", "lodtrain")
_FEWEST_ROUNDS = 3
_CEILING_TURN = 0.05  # seconds
# These stop glibc from returning large buffers to the system, which speeds PyTorch up by as much as a
# quarter. Every peer gets them. lodtrain runs as a user would start it.
_PEER_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


class Unavailable(Exception):
    """Rows cannot be measured here. The message says why, and goes in the table."""


class Side:
    """Side("pytorch.layer", hidden=128) names a function of benchmarks/sides/, and its arguments."""

    def __init__(self, path, /, **arguments):
        self.module, self.function = path.split(".")
        self.arguments = arguments


class Process(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory


@dataclass
class Bench:
    quick: bool = False
    threads: int = 2
    data: Path | None = None
    only: str = ""
    _workers: dict = field(default_factory=dict, init=False)
    _models: dict = field(default_factory=dict, init=False)
    _folder: tempfile.TemporaryDirectory = field(default_factory=tempfile.TemporaryDirectory, init=False)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for pool in self._workers.values():
            pool.shutdown(cancel_futures=True)
        self._folder.cleanup()

    def wants(self, name):
        return re.search(self.only, name) is not None

    def measure(self, title, rows, *arguments):
        """rows(self, title, *arguments), if the title is wanted; or a row that says why it is skipped."""
        try:
            yield from rows(self, title, *arguments) if self.wants(title) else ()
        except Unavailable as reason:
            yield Row(title, skipped=str(reason))

    def trained(self, job, steps=50):
        """A job's checkpoint after a few steps, or with `steps=None` at its end."""
        job = (*job, f"train.max_steps={steps}") if steps else job
        if job not in self._models:
            folder = Path(self._folder.name, str(len(self._models)))
            run_process(*LODTRAIN, "train", *job, "--output", folder)
            self._models[job] = folder / "best.safetensors"
        return self._models[job]

    def call(self, side):
        """The result of a function of benchmarks/sides/, run in its module's process."""
        return self._worker(side.module).submit(worker.call, side.function, side.arguments).result()

    def race(self, sides, seconds, rounds=7, budget=float("inf"), warm_up=0.0, is_loaded=False):
        """Each side's work a second in each round, by label. A turn lasts `seconds`, or one step if longer.

        Rounds stop early, though not before the third, once they have taken `budget` seconds.
        `is_loaded` says that the cores are busy on purpose.
        """
        pools = {label: self._worker(side.module) for label, side in sides.items()}
        preparing = [
            pools[label].submit(worker.prepare, label, side.function, side.arguments)
            for label, side in sides.items()
        ]
        for future in preparing:
            future.result()
        for label, pool in pools.items():
            pool.submit(worker.turn, label, 0 if label == CEILING else max(warm_up, seconds)).result()
        rates, started = {label: [] for label in sides}, time.perf_counter()
        for done in range(_FEWEST_ROUNDS if self.quick else rounds):
            if done >= _FEWEST_ROUNDS and time.perf_counter() - started > budget:
                break
            for label, pool in pools.items():
                turn = _CEILING_TURN if label == CEILING else seconds
                rates[label].append(pool.submit(worker.turn, label, turn).result())
        for pool in set(pools.values()):
            pool.submit(worker.clear).result()
        if not is_loaded and _is_machine_busy():
            print("Another program is using the cores, so do not trust the next row.", file=sys.stderr)
        return rates

    def _worker(self, module):
        if module not in self._workers:
            with mock.patch.dict(os.environ, {} if module in ("ours", "profiler") else _PEER_ENVIRONMENT):
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                self._workers[module] = pool
                pool.submit(worker.start, module, self.threads).result()
        return self._workers[module]


def _is_machine_busy():
    """A busy core stalls PyTorch's threads far more than ours, which would flatter every ratio."""
    load = Path("/proc/loadavg")
    for _ in range(5):
        if not load.exists() or load.read_text().split()[3].startswith("1/"):  # only this process runs
            return False
        time.sleep(0.01)
    return True


def cpu_info():
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def require(*packages):
    if missing := [package for package in packages if find_spec(package) is None]:
        raise Unavailable(f"needs {' and '.join(missing)}: pip install -e '.[bench]'")


def run_process(*command):
    """Time a whole process. Linux counts the parent's memory in its peak, so the harness stays small."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{output.read()}")
    return Process(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
