"""Count what a GPU would be asked to do, through the stand-in of an H100: python -m tests.cuda.calls"""

import json
import tempfile
from pathlib import Path

import pytest

from benchmarks import workloads
from benchmarks.gpu import write_stand_ins
from benchmarks.harness import Bench
from benchmarks.sides import ours
from tests.cuda import emulator, strict

HIDDEN, BATCH = 128, 32


def steps(folder):
    """`sst2` is a whole training step. The others are a layer's way forward and back."""
    ragged = workloads.lengths(BATCH, True)
    return {
        "sst2": ours.job(workloads.job(Bench(data=write_stand_ins(folder)), "sst2"), "cuda"),
        "layer_norm_lstm": ours.layer_norm_lstm(HIDDEN, ragged, "cuda"),
        "lstm_batch_256": ours.layer(HIDDEN, workloads.lengths(256, True), device="cuda", bidirectional=True),
    }


def counted(step):
    """The calls of a step, by kind and by name. The first compiles its kernels, and is left out."""
    step()
    strict.reset()
    step()
    return dict(strict.calls), dict(+strict.events)


def main():
    totals = {}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        emulator.install(patch, emulator.Compiler(folder), **emulator.H100)
        for name, step in steps(Path(folder)).items():
            kinds, names = counted(step)
            totals[name] = sum(kinds.values())
            for heading, counts in ((f"{name}:", kinds), (" ", names)):
                print(heading, ", ".join(f"{count} {what}" for what, count in counts.items()))
    print(json.dumps(totals))


if __name__ == "__main__":
    main()
