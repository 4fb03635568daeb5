"""Benchmark groups that reach into the package's inside still run. Their figures mean nothing here."""

from pathlib import Path

import pytest

from benchmarks import gpu
from benchmarks.groups import ranks
from benchmarks.harness import Bench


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
