import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import lodtrain as lt
from tests.training import tasks

PLATEAU = ["train.schedule={type: plateau, patience: 2}", "train.monitor=loss", "train.patience=5"]


def twenty_moments(ends):
    """Anywhere in a step, inside a save within an epoch, and at each of the writes that end an epoch."""
    generator = random.Random(7)
    moments = [[1, "call", 50], [1, "fsync", 3]]
    moments += [[generator.randrange(1, ends[-2]), "call", generator.randrange(1, 3000)] for _ in range(7)]
    moments += [[generator.randrange(1, ends[-2]), "fsync", generator.randint(1, 4)] for _ in range(4)]
    # The first two epochs end with a new best, so with the fsyncs of four or five files and of their folder.
    moments += [[ends[index], "fsync", count] for index, count in ((0, 2), (0, 5), (0, 7), (1, 1), (1, 6))]
    return sorted([*moments, [ends[-1], "fsync", 2], [ends[-1], "fsync", 6]])


@pytest.mark.parametrize("task", ["classifier", "language model"])
@pytest.mark.slow
def test_twenty_kills_change_no_bit(task, tmp_path):
    overrides = ["train.checkpoint_every=4", "train.keep=2"]
    if task == "classifier":
        config = tasks.classifier(tmp_path, noise=0.2)
        overrides += [*PLATEAU, "train.epochs=30"]
    else:
        config = tasks.language_model(tmp_path)
        overrides += ["train.epochs=6", "train.schedule={type: cosine, warmup: 0.5}"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    expected = lt.train(config, overrides, whole)
    lines = tasks.metrics(whole)
    if task == "classifier":
        assert len(lines) < 30 and lines[-1]["lr"] < lines[0]["lr"], "it must stop early, after a cut"
    else:
        assert any(name.startswith("@carried") for name in tasks.tensors(whole / "last.safetensors"))

    moments = twenty_moments([line["step"] for line in lines])
    command = [sys.executable, "-m", "tests.training.killer", config, killed, json.dumps(moments), *overrides]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True)
    outcomes = json.loads(printed.stdout)
    assert [it["status"] for it in outcomes] == [-signal.SIGKILL] * 20
    assert sum(it["in_save"] for it in outcomes) >= 3

    assert lt.train(config, overrides, killed, resume=True) == expected | {"output": str(killed)}
    assert tasks.contents(killed) == tasks.contents(whole)
    assert tasks.metrics(killed) == lines
