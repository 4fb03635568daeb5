"""Real ranks, started by the mpiexec of the mpich wheel."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.data import load_splits
from lodtrain.model import flat_scores
from lodtrain.training import Trainer, load_config
from tests.training import tasks
from tests.training.sharing import SGD, TASKS

pytestmark = pytest.mark.slow

MPIEXEC = str(Path(sys.executable).with_name("mpiexec"))
FIFTY = [SGD, "device=cpu", "train.epochs=null", "train.max_steps=50", "train.monitor=loss"]
# The command line, with a fault before step 28 of rank 1.
FAULTY = """
import os, signal, sys
from lodtrain.cli import main
from lodtrain.errors import UserError
from lodtrain.training import Trainer

def step(self, real=Trainer.step):
    if self.ranks.index == 1 and self.progress.step == 27:
        {fault}
    return real(self)

Trainer.step = step
main()
"""
EVERY_RESULT = """
import json, pathlib, sys, lodtrain
from lodtrain.training.distributed.launcher import launched
result = lodtrain.train(sys.argv[1], sys.argv[2:], "run")
pathlib.Path(f"{launched().index}.json").write_text(json.dumps(result))
"""


def launch(folder, *arguments):
    with subprocess.Popen(
        [MPIEXEC, *map(str, arguments)], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            return *job.communicate(timeout=30), job.returncode
        except subprocess.TimeoutExpired:
            job.kill()  # its proxy then ends the ranks
            raise


def train(count, config, *arguments, fault=None):
    program = ["-c", FAULTY.format(fault=fault)] if fault else ["-m", "lodtrain"]
    command = [sys.executable, *program, "train", config, *FIFTY, *arguments, "--output", "run"]
    return launch(config.parent, "-n", count, *command)


def rounded(expected):
    """A CRF's loss is the difference of two float32 scores near 20, whose last bit is 2e-6."""
    return pytest.approx(expected, rel=1e-5, abs=2e-6)


def assert_alike(run, alone):
    ours, theirs = (checkpoint.load(it / "last.safetensors", resume=True) for it in (run, alone))
    assert ours.training["step"] == 50
    for name, expected in (theirs.parameters | theirs.resume).items():
        found = (ours.parameters | ours.resume)[name]
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=2e-5, err_msg=name)
    for line, expected in zip(tasks.metrics(run), tasks.metrics(alone), strict=True):
        assert flat_scores(line.pop("valid")) == rounded(flat_scores(expected.pop("valid")))
        assert line.pop("mix", None) == expected.pop("mix", None)
        assert line == rounded(expected)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("task", TASKS)
def test_ranks_end_within_rounding_of_one_process(task, count, tmp_path):
    config = TASKS[task](tmp_path)
    options = load_config(config)
    trainer = Trainer(options, load_splits(options.data, options.seed))
    rows = trainer.dataset.lengths().sum() if task == "stream" else len(trainer.dataset)
    assert rows % (options.train.batch_size * (options.train.bptt or 1)) == 1
    expected = lt.train(config, FIFTY, tmp_path / "alone")
    parts = f"train.accumulate={4 - count}"
    _, errors, status = launch(
        tmp_path, "-n", count, sys.executable, "-c", EVERY_RESULT, config, *FIFTY, parts
    )
    assert status == 0, errors
    assert_alike(tmp_path / "run", tmp_path / "alone")
    for rank in range(count):
        result = json.loads((tmp_path / f"{rank}.json").read_text())
        assert result["best"] == expected["best"] | {"score": rounded(expected["best"]["score"])}
        assert flat_scores(result["test"]) == rounded(flat_scores(expected["test"]))


def test_ranks_choose_the_temperature_and_the_threshold_of_one_process(tmp_path):
    config = TASKS["classifier"](tmp_path)
    tuned = ["model.out.calibrate=true", "model.out.threshold={recall: 0.95}"]
    lt.train(config, [*FIFTY, *tuned], tmp_path / "alone")
    _, errors, status = train(2, config, *tuned)
    assert status == 0, errors
    ours, alone = (checkpoint.load(tmp_path / run).training["statistics"]["out"] for run in ("run", "alone"))
    assert ours["temperature"] == alone["temperature"] != 1
    assert ours["cut"] == pytest.approx(alone["cut"], abs=1e-3)


def test_a_killed_rank_ends_the_job_and_another_count_resumes_it(tmp_path):
    config = TASKS["stream"](tmp_path)
    lt.train(config, FIFTY, tmp_path / "alone")
    *_, status = train(2, config, "train.checkpoint_every=5", fault="os.kill(os.getpid(), signal.SIGKILL)")
    assert status != 0
    output, errors, status = train(3, config, "--resume")
    assert status == 0 and errors.count("Resuming run after step 25.") == 1, errors
    assert output.count("the best model") == errors.count("epoch 5 |") == errors.count("3 ranks") == 1
    assert_alike(tmp_path / "run", tmp_path / "alone")


def test_a_signal_to_one_rank_stops_all_at_a_saved_step(tmp_path):
    config = TASKS["tagger"](tmp_path)
    _, errors, status = train(2, config, fault="os.kill(os.getpid(), signal.SIGTERM)")
    assert status == 128 + signal.SIGTERM and errors.count("holds step 28.") == 1, errors
    lt.train(config, FIFTY, tmp_path / "alone")
    lt.train(config, FIFTY, tmp_path / "run", resume=True)
    assert_alike(tmp_path / "run", tmp_path / "alone")


@pytest.mark.parametrize(("error", "expected"), [("UserError", 2), ("KeyError", 1)])
def test_an_error_in_one_rank_ends_the_job_with_one_message(error, expected, tmp_path):
    _, errors, status = train(2, TASKS["tagger"](tmp_path), fault=f"raise {error}('out' + 'age')")
    assert status == expected and errors.count("rank 1 of 2") == errors.count("outage") == 1, errors
    assert ("Traceback" in errors) == (error != "UserError")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=1", "unknown option"),
        ("data.train=no.csv", "no file"),
        ("train.optimizer.lr=1e38", "diverged"),
    ],
)
def test_a_mistake_that_all_ranks_share_is_told_once(override, message, tmp_path):
    output, errors, status = train(2, TASKS["classifier"](tmp_path), override)
    assert (status, errors.count(message), output) == (2, 1, ""), errors
    assert "Traceback" not in errors and "Abort" not in errors


def test_ranks_with_different_configs_are_refused(tmp_path):
    command = ["-n", 1, sys.executable, "-m", "lodtrain", "train", TASKS["tagger"](tmp_path)]
    _, errors, status = launch(tmp_path, *command, ":", *command, "seed=2")
    assert status == 2 and errors.count("ranks 0 and 1 differ in seed") == 1, errors


def test_one_process_does_not_import_mpi4py(tmp_path):
    script = "import sys, lodtrain; lodtrain.train(sys.argv[1], ['train.epochs=1']); print(*sys.modules)"
    command = [sys.executable, "-c", script, os.fspath(TASKS["tagger"](tmp_path))]
    modules = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert "lodtrain.training.distributed.ranks" in modules and "mpi4py" not in modules


def test_the_first_rank_calls_on_epoch_and_its_stop_ends_all(tmp_path):
    script = """
import pathlib, sys, lodtrain
from lodtrain.training.distributed.launcher import launched

def on_epoch(record):
    print("called on", launched().index)
    if record["epoch"] == 2:
        raise StopIteration

result = lodtrain.train(sys.argv[1], output="run", on_epoch=on_epoch)
pathlib.Path(f"{launched().index}.txt").write_text(str(result["epochs"]))
"""
    output, errors, status = launch(
        tmp_path, "-n", 2, sys.executable, "-c", script, TASKS["tagger"](tmp_path)
    )
    assert (status, output.splitlines()) == (0, ["called on 0"] * 2), errors
    assert [(tmp_path / f"{rank}.txt").read_text() for rank in range(2)] == ["2", "2"]


def test_ranks_sum_in_pieces_and_each_takes_the_threads_that_openmp_would(tmp_path, monkeypatch):
    script = """
import numpy as np
from lodtrain.training.distributed import mpi

mpi._MOST_SUMMED = 4
ranks = mpi.MpiRanks()
values = np.arange(10, dtype=np.float32) * (1 + ranks.index)
ranks.add(values)
assert values.tolist() == list(range(0, 30, 3))
assert [ranks.backend("cpu", threads).threads for threads in (None, 2)] == [3, 2]
"""
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    _, errors, status = launch(tmp_path, "-n", 2, sys.executable, "-c", script)
    assert status == 0, errors


def test_under_open_mpi_the_run_names_a_signal_that_saves_and_stops(tmp_path, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "2")
    _, errors, status = train(2, TASKS["tagger"](tmp_path), fault="os.kill(os.getpid(), signal.SIGUSR1)")
    assert status == 128 + signal.SIGTERM, errors
    assert errors.count("kill -USR1") == errors.count("holds step 28.") == 1, errors
