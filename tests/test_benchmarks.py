"""Benchmark groups that reach into the package's inside still run. Their figures mean nothing here."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from benchmarks import gpu
from benchmarks.groups import ranks
from benchmarks.harness import Bench
from benchmarks.table import OURS, speed_row


def test_a_row_of_numpy_samples_can_be_saved():
    row = speed_row("work", {OURS: np.array([3.0, 4.0, 5.0]), "peer": np.array([1.0, 2.0, 3.0])}, 1.5)
    saved = json.loads(json.dumps(dataclasses.asdict(row)))
    assert (saved["ratio"], saved["met"]) == (2.0, True)


@pytest.mark.slow
def test_the_ranks_group_measures_every_part(tmp_path, monkeypatch):
    pytest.importorskip("mpi4py")
    monkeypatch.chdir(Path(__file__).parents[1])
    names = [row.name for row in ranks.rows(Bench(data=gpu.write_stand_ins(tmp_path), quick=True))]
    assert names[0] == "chunk, two ranks of one thread"
    assert names[-3:] == [
        "chunk, update",
        "chunk, dense gradients",
        "chunk, all-reduce of 1 MB between two ranks",
    ]
