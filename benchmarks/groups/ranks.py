"""Two one-thread ranks beside one process on the chunk job, and what a step's time and messages consist of.

mpiexec runs this module for the measuring.
"""

import json
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Unavailable
from benchmarks.table import OURS, Figure, Row, speed_row

ONE = "one process, one thread"
APART = "two unrelated processes"  # the most that this machine's two cores can give
_SPEED_UP = 1.4
_STEPS = 20  # in a turn
_SHARES = (1, 2, 4, 8, 16, 32)


def rows(bench):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    if find_spec("mpi4py") is None or not mpiexec.exists():
        raise Unavailable("needs mpi4py and mpich: pip install mpi4py mpich")
    job, rounds = workloads.job(bench, "chunk", "threads=1"), 3 if bench.quick else 15
    command = [mpiexec, "-n", "2", sys.executable, "-m", __name__, str(rounds), *job]
    found = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))
    for peer, target in ((ONE, _SPEED_UP), (APART, None)):
        rates = {label: found["rates"][label] for label in (OURS, peer)}
        yield speed_row("chunk, two ranks of one thread", rates, target, "tokens/s")
    for name, (unit, value) in found["parts"].items():
        yield Row(f"chunk, {name}", unit, Figure(value), is_detail=True)


def _measure(rounds, job):
    """The three take turns over the same batches. While one process steps, the second rank sleeps."""
    from lodtrain.training import Trainer
    from lodtrain.training.distributed.launcher import launched

    ranks, rates = launched(), {OURS: [], ONE: [], APART: []}
    with ranks.together():
        alone, apart = Trainer(*workloads.load(job)), Trainer(*workloads.load(job))
        shared = Trainer(*workloads.load(job), ranks=ranks)
        for _ in range(1 + rounds):
            rates[ONE].append(ranks.from_first(lambda: _rate(alone)))
            rates[APART].append(sum(ranks.gather(_rate(apart))))
            rates[OURS].append(_rate(shared))
        parts = ranks.from_first(lambda: _parts(alone)) | _exchange(shared)
    if ranks.is_first:
        print(json.dumps({"rates": {label: rounds[1:] for label, rounds in rates.items()}, "parts": parts}))


def _rate(trainer):
    trainer.step()
    tokens, started = trainer.tokens, time.perf_counter()
    for _ in range(_STEPS):
        trainer.step()
    return (trainer.tokens - tokens) / (time.perf_counter() - started)


def _milliseconds(function, inputs):
    seconds = []
    for argument in inputs:
        started = time.perf_counter()
        function(argument)
        seconds.append(time.perf_counter() - started)
    return "ms", 1000 * statistics.median(seconds)


def _parts(trainer):
    """The time of the heaviest share of a batch, and of the update, which every rank makes in full."""
    from lodtrain.data import plan_batches
    from lodtrain.graph import Context, SparseRows, dense
    from lodtrain.model import Objective
    from lodtrain.training.distributed.accumulate import partition

    data, backend, objective = trainer.dataset, trainer.backend, Objective(trainer.network, trainer.backend)
    plan = plan_batches(data, batch_size=trainer.config.train.batch_size, shuffle=(0, 0))[:_STEPS]
    lengths, found = data.lengths(), {}

    def gradients(examples):
        trainer.scope.changed()
        step = objective(data.take(examples), trainer.scope, 0)
        return {
            parameter: gradient.merged(backend)
            if isinstance(gradient, SparseRows)
            else dense(backend, gradient)
            for parameter, gradient in step.gradients.items()
        }

    for count in _SHARES:
        shares = [[batch[places] for places in partition(lengths[batch], count)] for batch in plan]
        heaviest = [max(split, key=lambda share: lengths[share].sum()) for split in shares]
        found[f"gradients of 1/{count} of a batch"] = _milliseconds(gradients, heaviest)
        sparse = [
            gradient
            for share in shares[0]
            for gradient in gradients(share).values()
            if isinstance(gradient, SparseRows)
        ]
        found[f"embedding rows of {count} rank(s)"] = (
            "kB",
            sum(gradient.ids.nbytes + gradient.rows.nbytes for gradient in sparse) / 1e3,
        )
    whole = [gradients(batch) for batch in plan]
    context, losses = Context(backend, step=1000), backend.zeros((1,), "float32")
    found["update"] = _milliseconds(lambda given: trainer.updater.apply(context, given, losses), whole)
    size = sum(gradient.nbytes for gradient in whole[0].values() if not isinstance(gradient, SparseRows))
    return found | {"dense gradients": ("kB", size / 1e3)}


def _exchange(trainer):
    import numpy as np

    megabyte = np.zeros(250_000, np.float32)
    return {"all-reduce of 1 MB between two ranks": _milliseconds(trainer.ranks.add, [megabyte] * _STEPS)}


if __name__ == "__main__":
    _measure(int(sys.argv[1]), tuple(sys.argv[2:]))
