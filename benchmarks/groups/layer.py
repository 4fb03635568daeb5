"""One LSTM layer, as wide as its input: forward, and backward to the input and the weights."""

import statistics
from dataclasses import replace
from itertools import product

from benchmarks import workloads
from benchmarks.harness import Side, require
from benchmarks.table import CEILING, OURS, Row, speed_row
from benchmarks.targets import LEAST

GRID = list(product((64, 128, 256, 512, 1024), (8, 32, 128)))
QUICK_GRID = [(64, 8), (128, 32), (256, 32), (512, 32)]
LEAST_SHARE = 0.75  # from hidden size 128 and batch 32


def rows(bench):
    require("torch")
    measured, large = [], []
    for (hidden, batch), ragged in product(QUICK_GRID if bench.quick and not bench.only else GRID, (1, 0)):
        name = f"layer, hidden {hidden}, batch {batch}, {'ragged' if ragged else 'equal'}"
        if not bench.wants(name):
            continue
        row = replace(_measure(bench, name, hidden, workloads.lengths(batch, ragged)), is_detail=True)
        measured.append(row)
        if hidden >= 128 and batch >= 32:
            large.append(row)
            row.target += f", ≥ {LEAST_SHARE:.0%}"
            row.met &= row.share >= LEAST_SHARE
        yield row
    if measured:
        yield from _summary(measured, large)


def _measure(bench, name, hidden, lengths):
    shape = {"hidden": hidden, "lengths": lengths}
    sides = {
        OURS: Side("ours.layer", **shape),
        "PyTorch padded": Side("pytorch.layer", **shape),
        "PyTorch packed": Side("pytorch.layer", **shape, packed=True),
        CEILING: Side("blas.product"),
    }
    flops = 3 * 2 * int(lengths.sum()) * (2 * hidden) * (4 * hidden)  # one product forward, two backward
    return speed_row(name, bench.race(sides, 0.03, rounds=5, budget=1), 1, flops=flops)


def _summary(measured, large):
    peer, ratios = "PyTorch's faster mode", [row.ratio for row in measured]
    yield Row(f"layer, median of {len(ratios)} shapes", peer=peer, ratio=statistics.median(ratios))
    name = "layer, worst shape" if len(ratios) == 2 * len(GRID) else f"layer, worst of {len(ratios)} shapes"
    least = LEAST["layer, worst shape"]
    yield Row(name, peer=peer, ratio=min(ratios), target=f"≥ {least:g}x", met=min(ratios) >= least)
    if shares := [row.share for row in large]:
        name, worst = "layer from hidden 128 and batch 32", min(shares)
        yield Row(f"{name}, median of {len(shares)} shapes", share=statistics.median(shares))
        yield Row(
            f"{name}, worst shape", share=worst, target=f"≥ {LEAST_SHARE:.0%}", met=worst >= LEAST_SHARE
        )
