"""Whole training steps on real data, with batching and updates, in float32."""

from benchmarks import workloads
from benchmarks.harness import Side, require
from benchmarks.table import CEILING, OURS, speed_row
from benchmarks.targets import LEAST

PACKED, PADDED = "PyTorch packed, shuffled", "PyTorch padded, bucketed"
JOBS = {
    "sst2 LSTM": ["sst2"],
    "sst2 GRU": ["sst2", "model.encoder.type=basic_gru"],
    "chunk": ["chunk"],
    "vowels": ["vowels"],
    "ptb": ["ptb"],
}
OVER_PACKED = {"sst2 LSTM": 3}


def rows(bench):
    for name in JOBS:
        yield from bench.measure(f"{name}, training", _speed, name)


def race(bench, sides):
    # PyTorch builds a kernel for each new length, so its first half second is slower.
    seconds, warm_up = (0.2, 0.6) if bench.quick else (0.25, 1)
    return bench.race(sides, seconds, rounds=7, warm_up=warm_up)


def _speed(bench, title, name):
    require("torch")
    job = workloads.job(bench, *JOBS[name])
    sides = {OURS: Side("ours.job", job=job), CEILING: Side("blas.product")}
    sides["PyTorch" if name == "ptb" else PADDED] = Side("pytorch.job", job=job)
    if name != "ptb" and not bench.quick:
        sides[PACKED] = Side("pytorch.job", job=job, packed=True)
    rates = race(bench, sides)
    flops = bench.call(Side("ours.flops_a_token", job=job))
    yield speed_row(title, rates, LEAST[title], "tokens/s", flops)
    if PACKED in rates:
        exact = {label: rates[label] for label in (OURS, PACKED)}
        row = speed_row(f"{name}, beside the exact mode", exact, OVER_PACKED.get(name), "tokens/s")
        row.is_detail = True
        yield row
