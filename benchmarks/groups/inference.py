"""`Model.predict` from text to records, beside ONNX Runtime from ready ids to logits; and start-up.

lodtrain keeps the input projection of each token that it has seen. A warm model has seen the test set before.
A cold one is loaded anew for each pass, and has answered one empty text.
"""

import compileall
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, Side, require, run_process
from benchmarks.table import OURS, cost_row, speed_row
from benchmarks.targets import COLD, LEAST

PREDICT = "`lodtrain predict` on one line, whole process"
IMPORTS = "import numpy, click, omegaconf"
_TOLERANCES = {"float32": 1e-4, "int8": 0.1}  # of a probability; the two sides round to int8 differently


def rows(bench):
    yield from bench.measure(PREDICT, _start_up)
    for precision, (work, alone) in product(
        _TOLERANCES, {"one sentence": True, "the test set": False}.items()
    ):
        yield from bench.measure(f"{work}, {precision}", _speed, precision, alone)


def _speed(bench, title, precision, alone):
    require("onnx", "onnxruntime")
    job = workloads.job(bench, "sst2")
    shared = {"job": job, "model": bench.trained(job), "precision": precision, "alone": alone}
    ours = bench.call(Side("ours.confidences", **shared))
    sides = {OURS: Side("ours.predict", **shared), COLD: Side("ours.predict", **shared, cold=True)}
    for threads in range(1, bench.threads + 1):
        theirs = bench.call(Side("onnx_runtime.confidences", threads=threads, **shared))
        np.testing.assert_allclose(ours, theirs, atol=_TOLERANCES[precision], err_msg="the networks differ")
        label = f"ONNX Runtime, {threads} thread{'s' * (threads > 1)}"
        sides[label] = Side("onnx_runtime.inference", threads=threads, **shared)
    rates = bench.race(sides, 0.1, rounds=9)
    cold = rates.pop(COLD)
    yield speed_row(title, rates, LEAST[title], "sentences/s")
    yield speed_row(title + COLD, rates | {OURS: cold}, unit="sentences/s")


def _start_up(bench, title):
    # pip leaves bytecode beside what it installs, but not in a checkout.
    compileall.compile_dir(Path(find_spec("lodtrain").origin).parent, quiet=1)
    model = bench.trained(workloads.job(bench, "sst2"))
    line = model.with_name("line.txt")
    line.write_text("a warm , funny and sharply written film\n")
    commands = {OURS: (*LODTRAIN, "predict", model, line), f"`{IMPORTS}`": (sys.executable, "-c", IMPORTS)}
    rates = {label: [] for label in commands}
    for _ in range(5 if bench.quick else 15):
        for label, command in commands.items():
            rates[label].append(1 / run_process(*command).seconds)
    yield cost_row(title, rates, 2)
