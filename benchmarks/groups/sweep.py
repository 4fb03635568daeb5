"""A sweep's trials a minute, with a job a core, beside one job of one thread."""

import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, require, run_process
from benchmarks.table import OURS, speed_row


def rows(bench):
    yield from bench.measure(f"sweep --jobs {bench.threads}", _sweep)


def _sweep(bench, title):
    """The time is that of the whole command, with its start and its last run of the best config."""
    require("optuna")
    config, *overrides = workloads.job(bench, "sst2", "train.epochs=1")
    overrides = [override for override in overrides if not override.startswith("threads=")]
    seeds = range(1, 5 if bench.quick else 9)
    sides = {OURS: bench.threads, "one job of one thread": 1}
    rates = {label: [] for label in sides}
    for _ in range(2 if bench.quick else 3):
        for label, jobs in sides.items():
            with tempfile.TemporaryDirectory() as folder:
                axes = [*overrides, f"threads={jobs}", f"seed={','.join(map(str, seeds))}"]
                process = run_process(
                    *LODTRAIN, "sweep", config, *axes, "--jobs", str(jobs), "--output", Path(folder)
                )
            rates[label].append(60 * len(seeds) / process.seconds)
    yield speed_row(title, rates, 0.8 * bench.threads, "trials/min")
