"""Where lodtrain's own time goes: in each kernel of a compiled plan, and in Python around it."""

from benchmarks import workloads
from benchmarks.groups.jobs import JOBS
from benchmarks.harness import Side
from benchmarks.table import Row

_BFLOAT16 = "train.precision=bfloat16"


def rows(bench):
    for hidden, batch in ((128, 32), (1024, 8)):
        yield from bench.measure(f"profile of a layer, hidden {hidden}, batch {batch}", _layer, hidden, batch)
    for name, job in JOBS.items():
        yield from bench.measure(f"profile of {name}", _training, *job)
    for name in ("sst2 LSTM", "chunk", "ptb"):
        yield from bench.measure(f"profile of {name} in bfloat16", _training, *JOBS[name], _BFLOAT16)
    for precision in ("float32", "int8"):
        yield from bench.measure(f"profile of one sentence, {precision}", _predicting, precision, True)
        yield from bench.measure(f"profile of the test set, {precision}", _predicting, precision, False)


def _layer(bench, title, hidden, batch):
    yield _row(bench, title, "layer", hidden=hidden, lengths=workloads.lengths(batch, ragged=True))


def _training(bench, title, *job):
    yield _row(bench, title, "job", job=workloads.job(bench, *job))


def _predicting(bench, title, precision, alone):
    job = workloads.job(bench, "sst2")
    yield _row(bench, title, "predict", job=job, model=bench.trained(job), precision=precision, alone=alone)


def _row(bench, title, function, **arguments):
    seconds = 0.3 if bench.quick else 1
    shares = bench.call(Side("profiler.shares", function=function, seconds=seconds, **arguments))
    return Row(f"{title}: " + ", ".join(f"{kernel} {share:.0%}" for kernel, share in shares.items()))
