"""The GPU benchmark runs, with PyTorch on the CPU. Its figures mean nothing here."""

import pytest
from click.testing import CliRunner

from benchmarks import gpu as benchmark
from benchmarks import workloads
from benchmarks.harness import Bench
from lodtrain.backends import driver
from tests.cuda import calls, emulator


def test_without_a_gpu_it_says_so(monkeypatch, emulate):
    emulate()
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    result = CliRunner().invoke(benchmark.main)
    assert (result.exit_code, "no NVIDIA driver" in result.output) == (1, True)


@pytest.mark.slow
def test_a_layer_and_a_job_race_and_every_job_reads_its_stand_in(emulate, tmp_path):
    pytest.importorskip("torch")
    emulate()
    bench = Bench(data=benchmark.write_stand_ins(tmp_path))
    sizes = [len(workloads.load(workloads.job(bench, name))[1].train) for name in benchmark.JOBS]
    assert sizes == [6920, 8489, 270, 1]
    rows = benchmark.layer_rows("gru", 8, 4, "cpu", seconds=0)
    small = workloads.job(bench, "vowels", "model.encoder.hidden_size=4", "train.batch_size=4")
    rows += benchmark.job_rows("vowels", small, "cpu", seconds=0)
    assert [(it.peer.removesuffix(", TF32"), it.target) for it in rows] == [
        (benchmark.PACKED, "≥ 2x"),
        (benchmark.PADDED, "≥ 1x"),
        (benchmark.PACKED, ""),
        (benchmark.PADDED, ""),
    ]
    assert benchmark.cell_row(8, 4, "cpu", seconds=0).target == "≥ 10x"


@pytest.mark.slow
def test_a_step_makes_few_calls(emulate, tmp_path):
    emulate(**emulator.H100)
    steps = calls.steps(tmp_path)
    for name, most in ("sst2", 30), ("layer_norm_lstm", 40):
        kinds, names = calls.counted(steps[name])
        assert sum(kinds.values()) <= most and kinds["copies"] == names["upload"] == 1
