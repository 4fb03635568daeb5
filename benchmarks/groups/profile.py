"""Where lodtrain's own time goes: in each kind of kernel, and in Python between them."""

import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, Side, run_process
from benchmarks.table import Row


def rows(bench):
    def row(name, function, **arguments):
        seconds = 0.3 if bench.quick else 1.5
        shares = bench.call(Side("ours.profile", function=function, seconds=seconds, **arguments))
        return Row(
            f"profile of {name}: " + ", ".join(f"{kind} {share:.0%}" for kind, share in shares.items())
        )

    for hidden, batch in ((128, 32), (1024, 8)):
        name = f"a layer, hidden {hidden}, batch {batch}, ragged"
        yield row(name, "layer", hidden=hidden, lengths=workloads.lengths(batch, ragged=True))
    for name in ("sst2", "chunk", "vowels", "ptb"):
        yield row(name, "job", job=workloads.job(bench, name))
    job = workloads.job(bench, "sst2")
    with tempfile.TemporaryDirectory() as folder:
        run_process(*LODTRAIN, "train", *job, "train.max_steps=1", "--output", folder)
        batching = {"batch_size": 1, "by_length": False, "count": 160}
        yield row("one sentence", "inference", job=job, model=Path(folder, "best.safetensors"), **batching)
