"""Threads that do not get their cores: beside a busy process on each core, and beside other models."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import product

from benchmarks import workloads
from benchmarks.harness import Side, Unavailable
from benchmarks.table import OURS, cost_row

MOST = 1.3
_SPIN = "import os\nos.sched_setaffinity(0, [{core}])\nwhile os.getppid() == {parent}: pass"


def rows(bench):
    for size, bidirectional in product((128, 512), (True, False)):
        options = f"model.encoder.hidden_size={size}", f"model.encoder.bidirectional={bidirectional}"
        job = workloads.job(bench, "sst2", *options)
        width = size if bidirectional else f"{size}, one direction"
        yield from bench.measure(f"busy cores, width {width}, one sentence", _predicting, job, True)
        yield from bench.measure(f"busy cores, width {width}, many sentences", _predicting, job, False)
        yield from bench.measure(f"busy cores, width {width}, training", _training, job)
        yield from bench.measure(f"four models in turn, width {width}", _in_turn, job)


def _predicting(bench, title, job, alone):
    shared = {"job": job, "model": bench.trained(job), "alone": alone, "count": 64 if alone else 512}
    with _busy_cores():
        yield _race(bench, title, lambda threads: Side("ours.predict", threads=threads, **shared))


def _training(bench, title, job):
    with _busy_cores():
        yield _race(bench, title, lambda threads: Side("ours.job", job=(*job, f"threads={threads}")))


def _in_turn(bench, title, job):
    shared = {"job": job, "model": bench.trained(job), "copies": 4}
    yield _race(bench, title, lambda threads: Side("ours.in_turn", threads=threads, **shared))


def _race(bench, title, side):
    sides = {OURS: side(bench.threads), "one thread": side(1)}
    return cost_row(title, bench.race(sides, 0.2, rounds=5, is_loaded=True), MOST, "a second")


@contextmanager
def _busy_cores():
    if not hasattr(os, "sched_getaffinity"):
        raise Unavailable("needs Linux, to hold a process to each core")
    with ExitStack() as stack:
        for core in os.sched_getaffinity(0):
            command = [sys.executable, "-S", "-c", _SPIN.format(core=core, parent=os.getpid())]
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield
