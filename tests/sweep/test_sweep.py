"""Sweeps fork, so they run as commands in processes of their own."""

import csv
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import lodtrain as lt
from lodtrain.errors import UserError
from lodtrain.sweep import Search
from lodtrain.sweep.axes import Range, parse_axis
from lodtrain.training import load_config

CONFIG = """\
plugins: [spy.py]
data:
  train: a.csv
  valid: 0.25
  test: 0.2
  fields: {text: {type: tokens}, topic: {type: label}}
model:
  embed: {type: embedding, size: 4}
  pool: {type: sequence_pool, pool_type: average}
  out: {type: classifier, target: topic}
train: {epochs: 3, batch_size: 8, optimizer: {type: adam, lr: 0.05}, monitor: loss}
"""
# It notes each reading and each test score, and can hold a trial up or kill it.
SPY = """\
import os, pathlib, time
from lodtrain.data.splits import loader
from lodtrain.training.run.loop import Loop

def spy(owner, name, note):
    original = getattr(owner, name)
    def watched(*arguments):
        with open("calls", "a") as file:
            print(name, note(*arguments), file=file)
        return original(*arguments)
    if original.__name__ != "watched":  # each loading of the config runs this file
        setattr(owner, name, watched)

def size(loop, *_):
    own = loop._trainer.config.model["embed"].size
    while own == 7 and loop._progress.epoch == 1 and loop._progress.step and os.path.exists("hold"):
        pathlib.Path("held").touch()
        time.sleep(0.02)
    if own == 13:
        os.kill(os.getpid(), 9)
    return own

spy(loader, "read_splits", lambda _: "")
spy(Loop, "score_best", lambda *_: "")
spy(Loop, "_run_epoch", size)
"""
LR, SIZE = "train.optimizer.lr", "model.embed.size"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw = random.Random(0)
    rows = (f"{'ab'[n % 2]}{draw.randrange(3)} w{n % 7} x{n % 11},{'ab'[n % 2]}\n" for n in range(60))
    Path("a.csv").write_text("text,topic\n" + "".join(rows))
    Path("c.yaml").write_text(CONFIG)
    Path("spy.py").write_text(SPY)


def start(*arguments):
    command = [sys.executable, "-m", "lodtrain", "sweep", "c.yaml", *arguments, "--output", "out"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    output, errors = process.communicate(timeout=200)
    assert process.returncode == status, errors
    return output or errors


def sweep(*arguments):
    return json.loads(finish(start(*arguments, "--json")))


def calls(name):
    return [line.split()[1:] for line in Path("calls").read_text().splitlines() if line.startswith(name)]


def unwatched(path, *overrides):
    """The spy must not patch the tests' own process."""
    text = Path(path).read_text()
    Path("plain.yaml").write_text(text[text.index("data:") if path == "c.yaml" else text.index("seed:") :])
    return "plain.yaml", list(overrides)


def test_a_grid_with_folds_ranks_trials_and_survives_those_that_fail():
    result = sweep(f"{SIZE}=0,4,13", f"{LR}=1e-5,0.05", "train.epochs=2", "--folds", "3", "--jobs", "2")
    best, ranking = result["best"], result["ranking"]
    assert (result["trials"], best["overrides"]) == (6, [f"{SIZE}=4", f"{LR}=0.05", "train.epochs=2"])
    assert [trial["state"] for trial in ranking] == ["complete"] * 2 + ["failed"] * 4
    assert "must be at least 1" in ranking[2]["error"] and "status -9" in ranking[-1]["error"]
    assert (best["mean"], best["std"]) == (
        statistics.fmean(best["scores"]),
        statistics.pstdev(best["scores"]),
    )
    assert len(calls("read_splits")) == len(calls("score_best")) == 1

    again = lt.train(*unwatched("c.yaml", *best["overrides"], "data.valid={fold: 1, of: 3}"), "fold")
    assert again["best"]["score"] == best["scores"][1]
    assert lt.train(*unwatched("out/best.yaml"), "whole")["test"] == result["test"]
    with Path("out/predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["key"] for row in rows}) == len(rows) == 60 - result["test"]["examples"]
    losses = [float(row["loss"]) for row in rows if row["fold"] == "2"]
    assert statistics.fmean(losses) == pytest.approx(best["scores"][2], rel=1e-5)
    page = Path("out/report.html").read_text()
    assert page.count("<svg") == 2 and page.count('<circle class="best"') == 2


@pytest.mark.slow
def test_ranges_are_sampled_and_hopeless_trials_pruned():
    result = sweep(f"{LR}=loguniform(1e-5,0.1)", f"{SIZE}=uniform(2,6)", "train.epochs=6", "--trials", "12")
    values = [trial["values"] for trial in result["ranking"]]
    assert len({own[LR] for own in values}) == 12 and all(own[SIZE] in range(2, 7) for own in values)
    assert {trial["state"] for trial in result["ranking"]} == {"complete", "pruned"}
    assert len(calls("_run_epoch")) < 13 * 6 and result["best"]["values"][LR] > 1e-3


@pytest.mark.slow
def test_folds_alone_are_cross_validation_and_a_finished_sweep_is_left_alone():
    table = finish(start("--folds", "2"))
    assert table.split()[:4] == ["trial", "loss", "std", "state"] and "test: 12 example(s)" in table
    assert "Continue it with --resume" in finish(start("--folds", "2"), 2)
    assert "these have changed: --folds" in finish(start("--folds", "3", "--resume"), 2)
    assert finish(start("--folds", "2", "--resume")) == table
    assert len(calls("score_best")) == 1


def wait_for(name):
    deadline = time.monotonic() + 100
    while not Path(name).exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sweep_loses_and_repeats_nothing(how):
    Path("hold").touch()
    process = start(axis := f"{SIZE}=3,5,7,9")
    wait_for("held")
    os.kill(process.pid, how)
    if how == signal.SIGINT:
        time.sleep(0.5)
        Path("hold").unlink()
    finish(process, -9 if how == signal.SIGKILL else 130)
    Path("hold").unlink(missing_ok=True)
    result = sweep(axis, "--resume")
    study = optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend("out/journal.log")))
    assert [(trial.params[SIZE], trial.state.name) for trial in study.trials] == [
        (size, "COMPLETE") for size in "3579"
    ]
    epochs = [size for (size,) in calls("_run_epoch")][:-3]
    assert [epochs.count(size) for size in "359"] == [3, 3, 3] and epochs.count("7") in (3, 4)
    (cut,) = (trial for trial in result["ranking"] if trial["values"][SIZE] == "7")
    assert cut["mean"] == lt.train(*unwatched("c.yaml", f"{SIZE}=7"), "alone")["best"]["score"]


@pytest.mark.slow
def test_ctrl_c_ends_trials_that_wait_for_an_answer_and_a_torn_journal_resumes():
    """Every step ends an epoch, so a trial is nearly always asking whether it is hopeless."""
    axes = f"{SIZE}=2,3", "train.batch_size=99", "train.epochs=null", "train.max_steps=300", "--jobs", "2"
    process = start(*axes)
    while not all(Path(f"out/trials/{number}/metrics.jsonl").exists() for number in (0, 1)):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert "Interrupted" in process.communicate(timeout=60)[1]
    with Path("out/journal.log").open("a") as journal:
        journal.write('{"op_code":4,"worker_id":"ab')
    assert [it["state"] for it in sweep(*axes, "--resume")["ranking"]] == ["complete"] * 2


@pytest.mark.slow
def test_an_option_that_moves_the_splits_is_refused_for_test_and_doubted_for_valid():
    rows = Path("a.csv").read_text().splitlines(keepends=True)
    Path("a.csv").write_text("".join(rows + [row[:-3].upper() + row[-3:] for row in rows[1:20]]))
    lower = "data.fields.text.lower=true,false"
    assert "changes which examples are test" in finish(start(lower), 2)
    process = start(lower, "data.test=null", "model.out.weight=1,2", "--trials", "1")
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0
    assert "lower: this changes which examples are valid" in errors
    assert "weight: this changes what the loss measures" in errors


@pytest.mark.slow
def test_a_bad_first_value_fails_alone_and_another_test_file_is_refused():
    Path("test.csv").write_text("text,topic\na0 w1,a\n")
    axes = "data.fields.text.column=absent,text", "data.test=test.csv"
    assert [it["state"] for it in sweep(*axes)["ranking"]] == ["complete", "failed"]
    Path("test.csv").write_text("text,topic\nb0 w1,b\n")
    assert "have changed: the data" in finish(start(*axes, "--resume"), 2)


@pytest.mark.slow
def test_two_sweeps_share_one_study():
    Path("hold").touch()
    first = start(axis := f"{SIZE}=7,3,5,9", "--json")
    wait_for("held")
    second = start(axis, "--resume", "--json")
    wait_for("out/trials/3/best.safetensors")
    Path("hold").unlink()
    assert finish(first) == finish(second)
    assert len(calls("_run_epoch")) == 5 * 3 and len(calls("score_best")) == 1


@pytest.mark.parametrize(
    ("written", "choices", "span"),
    [
        ("a=32, 64", ("32", "64"), None),
        ("a=[1,2],{b: 3, c: 4},'x,y'", ("[1,2]", "{b: 3, c: 4}", "'x,y'"), None),
        ("a=it's,he's", ("it's", "he's"), None),
        ("a=null", ("null",), None),
        ("a=loguniform(1e-4, 1e-2)", (), Range(1e-4, 1e-2, is_log=True)),
    ],
)
def test_values_are_a_list_or_a_range(written, choices, span):
    assert parse_axis(written) == ("a", choices, span)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ([], "nothing varies"),
        ([f"{LR}=0.1,"], "a value is empty"),
        ([f"{LR}=uniform(1,0)"], "the lower bound first"),
        ([f"{LR}=loguniform(0,1)"], "starts above 0"),
        ([f"{LR}=0.1,0.2", f"{LR}=0.3"], "given twice"),
        (["train.optimizer.rl=0.1,0.2"], "unknown option 'rl'"),
        (["data.test=0.1,0.2"], "the same splits"),
        (["data={valid: 0.1},{valid: 0.5}"], "the same splits"),
        ([f"{LR}=0.1,0.2", "data.valid=null", "train.monitor=null"], "give --folds"),
    ],
)
def test_a_search_that_cannot_work_is_refused(axes, message):
    with pytest.raises(UserError, match=message):
        Search(unwatched("c.yaml")[0], axes, None)


def test_seeds_are_compared_on_the_same_splits():
    path, _ = unwatched("c.yaml")
    config = load_config(path, Search(path, ["seed=5,6"], None).overrides({"seed": "6"}))
    assert (config.seed, config.data.split_seed) == (6, load_config(path).seed)
