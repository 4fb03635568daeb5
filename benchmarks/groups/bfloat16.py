"""The training steps of `jobs`, with `train.precision=bfloat16` beside `torch.autocast("cpu")`."""

from benchmarks import workloads
from benchmarks.groups import jobs
from benchmarks.harness import Side, Unavailable, cpu_info, require
from benchmarks.table import OURS, speed_row
from benchmarks.targets import LEAST


def rows(bench):
    for name in ("sst2 LSTM", "chunk", "ptb"):
        yield from bench.measure(f"{name}, training in bfloat16", _speed, name)


def _speed(bench, title, name):
    require("torch")
    if "avx512_bf16" not in cpu_info():
        raise Unavailable("needs a processor with avx512_bf16; elsewhere both sides emulate it")
    job = workloads.job(bench, *jobs.JOBS[name])
    ours = (*job, "train.precision=bfloat16")
    sides = {
        OURS: Side("ours.job", job=ours),
        "PyTorch, autocast": Side("pytorch.job", job=job, autocast=True),
    }
    yield speed_row(title, jobs.race(bench, sides), LEAST[title], "tokens/s")
