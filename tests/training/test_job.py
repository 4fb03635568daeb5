"""Training as a function: shared splits, callbacks, and the seed of the splits."""

import json
import logging
import shutil
import signal

import pytest
import yaml
from omegaconf import OmegaConf

import lodtrain as lt
from lodtrain import checkpoint, reports
from lodtrain.config import dump
from lodtrain.data import load_splits
from lodtrain.training import load_config, run_job
from lodtrain.training.run.resume import check_config
from tests.training import tasks
from tests.training.tasks import STEPS

LAST = "last.safetensors"


@pytest.fixture
def config(tmp_path):
    return tasks.classifier(tmp_path, noise=0.2)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def raising(error, epoch):
    def on_epoch(record):
        if record["epoch"] == epoch:
            raise error

    return on_epoch


@pytest.mark.parametrize("task", [tasks.classifier, tasks.language_model])
def test_runs_on_shared_splits_need_no_file_and_equal_separate_runs(task, tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    config = task(inputs)
    shared = ["data.split_seed=5", "train.epochs=2"]
    trials = {"a": shared, "b": [*shared, "seed=2", "model.encoder.hidden_size=5", "train.batch_size=7"]}
    expected = {name: lt.train(config, trial, tmp_path / f"own-{name}") for name, trial in trials.items()}
    configs = {name: load_config(config, trial) for name, trial in trials.items()}
    splits = load_splits(configs["a"].data, configs["a"].seed)
    shutil.rmtree(inputs)
    for name, options in configs.items():
        shared_run, own_run = tmp_path / name, tmp_path / f"own-{name}"
        assert run_job(options, splits, shared_run) == expected[name] | {"output": str(shared_run)}
        assert tasks.contents(shared_run) == tasks.contents(own_run)
        assert tasks.metrics(shared_run) == tasks.metrics(own_run)
        assert (shared_run / "report.html").exists()


@pytest.mark.parametrize("make", [dict, OmegaConf.create])
def test_a_config_with_no_file_trains_and_says_how_to_resume(make, config, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    given, run = make(yaml.safe_load(tasks.CLASSIFIER)), tmp_path / "runs/model"
    with pytest.raises(KeyboardInterrupt):
        lt.train(given, ["seed=2"], on_epoch=lambda _: signal.raise_signal(signal.SIGINT))
    assert "holds step 10. Continue with: the same call, and resume=True" in caplog.text
    result = lt.train(given, ["seed=2"], resume=True)
    assert result == lt.train(config, ["seed=2"], "whole") | {"output": "runs/model"}
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")


def test_on_epoch_gets_each_line_of_metrics_once_last_is_saved(config, run):
    seen = []

    def on_epoch(record):
        seen.append(record)
        assert checkpoint.load(run / LAST).training["step"] == record["step"]
        return True  # as tqdm's update does, with no wish to stop

    lt.train(config, ["train.max_steps=24"], run, on_epoch=on_epoch)
    assert [record["step"] for record in seen] == [STEPS, 2 * STEPS, 24]
    assert seen == [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    lt.train(config, output=run, resume=True, on_epoch=on_epoch)
    assert [record["step"] for record in seen[3:]] == [3 * STEPS]


def test_stop_iteration_ends_a_run_as_its_last_epoch_would(config, run, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    expected = lt.train(config, ["train.epochs=2"], tmp_path / "short")
    result = lt.train(config, output=run, on_epoch=raising(StopIteration, epoch=2))
    assert result == expected | {"output": str(run)} and (run / "report.html").exists()
    assert "Stopped by on_epoch after epoch 2." in caplog.messages
    lt.train(config, output=tmp_path / "whole")
    lt.train(config, output=run, resume=True)
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")


def test_another_exception_reaches_the_caller_and_the_run_resumes(config, run, tmp_path):
    error = KeyError("pruned")
    with pytest.raises(KeyError) as caught:
        lt.train(config, output=run, on_epoch=raising(error, epoch=1))
    assert caught.value is error and not (run / "report.html").exists()
    lt.train(config, output=run, resume=True)
    lt.train(config, output=tmp_path / "whole")
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")
    assert tasks.metrics(run) == tasks.metrics(tmp_path / "whole")


def test_a_callback_that_cannot_be_called_is_refused_before_training(config, run):
    with pytest.raises(TypeError, match="on_epoch is a function"):
        lt.train(config, output=run, on_epoch=[print])
    assert not run.exists()


def test_split_seed_cuts_the_splits_and_seed_does_the_rest(config, tmp_path):
    def train(name, *overrides, resume=False):
        result = lt.train(config, ["data.test=0.2", *overrides], tmp_path / name, resume=resume)
        return result, checkpoint.load(tmp_path / name / LAST).training["data"]

    _, of_seed_1 = train("1", "train.epochs=1")
    _, of_seed_7 = train("7", "train.epochs=1", "seed=7")
    _, parted = train("parted", "train.epochs=1", "data.split_seed=7")
    assert parted == of_seed_7 != of_seed_1
    assert tasks.tensors(tmp_path / "parted" / LAST) != tasks.tensors(tmp_path / "7" / LAST)

    with pytest.raises(lt.UserError, match=r"data\.split_seed was 7 and is 8"):
        train("parted", "data.split_seed=8", resume=True)
    result, _ = train("parted", "data.split_seed=7", resume=True)
    train("whole", "data.split_seed=7")
    assert tasks.contents(tmp_path / "parted") == tasks.contents(tmp_path / "whole")

    loss = pytest.approx(result["test"]["loss"], rel=1e-5)
    assert lt.load(tmp_path / "parted").evaluate()["loss"] == loss
    assert reports.read_run(tmp_path / "parted").test["loss"] == loss


@pytest.mark.parametrize(
    ("override", "is_allowed"),
    [
        ("device=cpu", True),
        ("threads=2", True),
        ("train.epochs=9", True),
        ("train.max_steps=9", True),
        ("train.patience=9", True),
        ("train.optimizer.lr=0.5", True),
        ("train.schedule.type=cosine", True),
        ("train.clip_norm=9", True),
        ("train.accumulate=2", True),
        ("train.precision=bfloat16", True),
        ("train.tf32=true", True),
        ("train.checkpoint_every=9", True),
        ("train.keep=9", True),
        ("train.tensorboard=true", True),
        ("train.batch_tokens=99", False),
        ("train.monitor=loss", False),
        ("train.optimizer.type=adamw", False),
        ("train.initializer={type: xavier}", False),
        ("train.init_from=elsewhere", False),
        ("train.freeze=embed_w", False),
        ("data.max_length=9", False),
        ("model.embed.vectors=glove.txt", False),
    ],
)
def test_resuming_prints_a_change_or_refuses_it(config, override, is_allowed, caplog):
    caplog.set_level(logging.INFO)
    stored = checkpoint.Checkpoint(dump(load_config(config)), {}, {})
    change = f"{override.partition('=')[0]} was "
    if is_allowed:
        check_config(stored, load_config(config, [override]))
        assert change in caplog.text
    else:
        with pytest.raises(lt.UserError, match=change):
            check_config(stored, load_config(config, [override]))


def test_files_move_without_a_word_on_resuming(config, caplog):
    caplog.set_level(logging.INFO)
    keys = ("data.root", "data.train", "data.valid", "data.test", "train.init_from", "model.embed.vectors")
    old, new = (load_config(config, [f"{key}={place}" for key in keys]) for place in ("old", "new"))
    check_config(checkpoint.Checkpoint(dump(old), {}, {}), new)
    assert not caplog.messages
