"""The peak memory of real runs of the jobs."""

import tempfile

from benchmarks import workloads
from benchmarks.groups.jobs import JOBS
from benchmarks.harness import LODTRAIN, run_process
from benchmarks.table import Figure, Row

MOST_MEGABYTES = {"sst2 LSTM": 150, "sst2 GRU": 150, "chunk": 150, "vowels": 70, "ptb": 150}


def rows(bench):
    for name in MOST_MEGABYTES:
        yield from bench.measure(f"{name}, peak memory", _peak, name)


def _peak(bench, title, name):
    """Two epochs reach everything that a run does: steps, scoring, saving and the final test."""
    job, most = workloads.job(bench, *JOBS[name]), MOST_MEGABYTES[name]
    length = "train.max_steps=10" if bench.quick else "train.epochs=2"
    with tempfile.TemporaryDirectory() as folder:
        peak = run_process(*LODTRAIN, "train", *job, length, "--output", folder).megabytes
    yield Row(title, "MB", Figure(peak), target=f"≤ {most} MB", met=peak <= most)
