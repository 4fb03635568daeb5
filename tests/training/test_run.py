import json
import logging
import os
import resource
import shutil
import signal

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.data import load_splits
from lodtrain.files import lock_folder
from lodtrain.training import Trainer, load_config
from lodtrain.training.options import TrainOptions
from tests.training import tasks
from tests.training.tasks import STEPS

LAST = "last.safetensors"


@pytest.fixture
def config(tmp_path):
    return tasks.classifier(tmp_path)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def before_step(monkeypatch, number, action):
    plain = Trainer.step

    def step(trainer):
        if trainer.progress.step + 1 == number:
            action(trainer)
        return plain(trainer)

    monkeypatch.setattr(Trainer, "step", step)


def test_a_run_learns_and_fills_its_folder(config, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)
    result, run = lt.train(config), tmp_path / "runs/moods"
    assert result["test"]["metrics"]["out"]["accuracy"] > 0.95
    assert sorted(it.name for it in run.iterdir()) == [
        "best.safetensors",
        "config.yaml",
        LAST,
        "metrics.jsonl",
        "report.html",
    ]
    assert caplog.messages[0].startswith("device cpu, ") and caplog.messages[0].endswith("kernels, 1 thread")
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [(it["epoch"], it["step"]) for it in lines] == [(1, STEPS), (2, 2 * STEPS), (3, 3 * STEPS)]
    assert lines[0]["train_loss"] > lines[2]["train_loss"] and lines[0]["tokens_per_second"] > 0
    assert checkpoint.load(run, resume=True).resume == {}
    lt.train(run / "config.yaml", output="again")
    assert tasks.contents(tmp_path / "again") == tasks.contents(run)


def test_early_stopping_keeps_the_best_and_tests_with_it(tmp_path, run):
    overrides = ["train.epochs=30", "train.patience=2", "train.monitor=loss"]
    result = lt.train(tasks.classifier(tmp_path, noise=0.2), overrides, run)
    losses = [line["valid"]["loss"] for line in tasks.metrics(run)]
    assert result["best"]["score"] == min(losses) == losses[-3]
    assert result["test"]["loss"] == lt.load(run).evaluate()["loss"] != lt.load(run / LAST).evaluate()["loss"]


def test_without_valid_the_best_is_the_final_model(config, run):
    config.write_text(tasks.CLASSIFIER.replace("epochs: 3", "max_steps: 17"))
    lt.train(config, ["data.valid=null"], run)
    assert [(it["epoch"], it["step"], it["valid"]) for it in tasks.metrics(run)] == [
        (1, 14, None),
        (2, 17, None),
    ]
    np.testing.assert_equal(checkpoint.load(run).parameters, checkpoint.load(run / LAST).parameters)


def test_a_schedule_sets_the_rate_and_cosine_ends_with_max_steps(config, tmp_path):
    lt.train(config, ["train.schedule={type: step, factor: 0.1}"], tmp_path / "a")
    assert [it["lr"] for it in tasks.metrics(tmp_path / "a")] == pytest.approx([0.03, 0.003, 0.0003])
    lt.train(config, ["train.schedule.type=cosine", "train.max_steps=18"], tmp_path / "b")
    assert tasks.metrics(tmp_path / "b")[0]["lr"] == pytest.approx(0.015)  # the tenth step starts halfway


def test_trainer_steps_alone_with_initializer_frozen_parameters_and_batch_tokens(config):
    overrides = ["train.initializer={type: uniform, scale: 0.01}", "model.embed.param_attr.trainable=false"]
    config.write_text(tasks.CLASSIFIER.replace("batch_size: 12", "batch_tokens: 100"))
    options = load_config(config, overrides)
    trainer = Trainer(options, load_splits(options.data, options.seed))
    before = {name: array.copy() for name, array in trainer.parameters().items()}
    assert all(0 < np.abs(array).max() <= 0.01 for array in before.values())
    assert trainer.step() == pytest.approx(np.log(2), abs=0.01)
    assert 94 < trainer.tokens <= 100
    for _ in range(8):
        trainer.step()
    assert trainer.progress.epoch == 2
    assert [name for name, it in trainer.parameters().items() if (it == before[name]).all()] == ["embed_w"]
    assert "embed_w@mean" not in trainer.resume_tensors()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["train.monitor=out.acuracy"], "Did you mean 'out.accuracy'"),
        (["train.bptt=20"], "train.bptt: only a stream"),
        (["data.valid=null", "train.patience=2"], "train.patience: this follows the score on valid"),
        (["data.valid=null", "train.schedule.type=plateau"], "train.schedule: this follows"),
        (["train.checkpoint_every=soon"], "such as 30s"),
        (["train.schedule={type: cosine, warmup: 500}"], "this counts epochs"),
    ],
)
def test_options_that_cannot_work_are_refused_and_leave_no_folder(config, run, overrides, message):
    with pytest.raises(lt.UserError, match=message):
        lt.train(config, overrides, run)
    assert not run.exists()


def test_checkpoint_every_takes_steps_or_a_time():
    assert [it for it in range(1, 8) if TrainOptions(checkpoint_every=3).checkpoint_is_due(it, 1e9)] == [3, 6]
    assert [TrainOptions(checkpoint_every="1.5m").checkpoint_is_due(1, it) for it in (89, 90)] == [
        False,
        True,
    ]


def test_keep_leaves_the_newest_saves(config, run):
    lt.train(config, ["train.checkpoint_every=7", "train.keep=3"], run)
    assert sorted(int(it.stem[5:]) for it in run.glob("step-*")) == [21, 28, 30]


@pytest.mark.parametrize("first", ["train.epochs=2", "train.max_steps=13"])
def test_a_finished_run_goes_on_as_if_it_had_never_stopped(tmp_path, run, first):
    config = tasks.classifier(tmp_path, noise=0.2)
    overrides = ["train.schedule.type=plateau", "train.epochs=6"]
    lt.train(config, overrides, tmp_path / "whole")
    lt.train(config, [*overrides, first], run)
    lt.train(config, overrides, run, resume=True)
    assert tasks.tensors(run / LAST) == tasks.tensors(tmp_path / "whole" / LAST)
    assert [it for it in tasks.metrics(run) if it["step"] != 13] == tasks.metrics(tmp_path / "whole")


@pytest.mark.parametrize(
    ("number", "ending"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_finishes_the_step_and_saves(config, tmp_path, run, monkeypatch, caplog, number, ending):
    lt.train(config, output=tmp_path / "whole")
    handler = signal.getsignal(number)
    before_step(monkeypatch, 14, lambda _: signal.raise_signal(number))
    with pytest.raises(ending):
        lt.train(config, ["seed=1"], run)
    assert signal.getsignal(number) == handler
    assert checkpoint.load(run / LAST).training["step"] == 14
    assert f"lodtrain train {config} seed=1 --output {run} --resume" in caplog.text
    lt.train(config, output=run, resume=True)
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")
    assert tasks.metrics(run) == tasks.metrics(tmp_path / "whole")


def test_a_second_signal_stops_at_once(config, run, monkeypatch):
    before_step(monkeypatch, 14, lambda _: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    with pytest.raises(KeyboardInterrupt):
        lt.train(config, output=run)
    assert checkpoint.load(run / LAST).training["step"] == STEPS


def test_resuming_refuses_what_differs_and_touches_nothing(config, run, tmp_path):
    lt.train(config, ["train.epochs=1"], run)
    before = tasks.contents(run)
    with pytest.raises(lt.UserError) as caught:
        lt.train(config, ["model.encoder.hidden_size=9", "train.batch_size=5", "seed=2"], run, resume=True)
    assert str(caught.value).splitlines()[1:-1] == [
        "  seed was 1 and is 2",
        "  model.encoder.hidden_size was 8 and is 9",
        "  train.batch_size was 12 and is 5",
    ]
    text = (tmp_path / "train.csv").read_bytes()
    for changed, message in [
        (text.replace(b"good", b"fine"), "train still has 120 example.* other content"),
        (text + b"0,good,gaie\n" * 40, "train had 120 example.* and has 150"),
    ]:
        (tmp_path / "train.csv").write_bytes(changed)
        with pytest.raises(lt.UserError, match=message):
            lt.train(config, output=run, resume=True)
    assert tasks.contents(run) == before


def test_a_run_and_its_data_can_move(config, run, tmp_path_factory):
    lt.train(config, ["train.epochs=1"], run)
    moved = config.parent.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    assert lt.load(moved / "run").predict(["good"])[0]["out"]["label"] in ("gaie", "fâchée")
    assert lt.train(moved / config.name, output=moved / "run", resume=True)["steps"] == 3 * STEPS


def test_nothing_is_overwritten_unasked(config, run):
    lt.train(config, ["train.keep=1"], run)
    (run / "notes.txt").write_text("mine")
    before = tasks.contents(run)
    with pytest.raises(lt.UserError, match=r"already holds a run.*--resume.*--overwrite"):
        lt.train(config, output=run)
    with pytest.raises(lt.UserError, match="no file matches"):
        lt.train(config, ["data.train=absent.csv"], run, overwrite=True)
    with lock_folder(run), pytest.raises(lt.UserError, match="another run is using"):
        lt.train(config, output=run, resume=True)
    assert tasks.contents(run) == before
    lt.train(config, ["train.epochs=1"], run, overwrite=True)
    assert len(tasks.metrics(run)) == 1 and (run / "notes.txt").exists() and not list(run.glob("step-*"))
    (run / LAST).unlink()
    with pytest.raises(lt.UserError, match=r"without last\.safetensors"):
        lt.train(config, output=run, resume=True)
    shutil.copy(run / "best.safetensors", run / LAST)
    with pytest.raises(lt.UserError, match=r"cannot be resumed: '.*@mean' is missing"):
        lt.train(config, output=run, resume=True)


def test_a_users_own_config_is_not_written_over(config, tmp_path):
    own = config.rename(tmp_path / "config.yaml")
    with pytest.raises(lt.UserError, match="would write over this file"):
        lt.train(own, output=tmp_path, overwrite=True)
    assert own.read_text() == tasks.CLASSIFIER


def test_an_unwritable_folder_is_refused_before_data_is_read(config):
    with pytest.raises(lt.UserError, match="cannot write to this folder"):
        lt.train(config, ["data.train=absent.csv"], config / "run")


def test_a_full_disk_keeps_every_checkpoint(config, run, tmp_path):
    lt.train(config, ["train.keep=1"], tmp_path / "whole")
    lt.train(config, ["train.keep=1", "train.epochs=1"], run)
    before = {it.name: tasks.tensors(it) for it in run.glob("*.safetensors")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((run / LAST).stat().st_size - 1000, limits[1]))
    try:
        with pytest.raises(
            lt.UserError, match=r"cannot be written: File too large.\n.*holds step 10.*--resume"
        ):
            lt.train(config, ["train.keep=1"], run, resume=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {it.name: tasks.tensors(it) for it in run.glob("*.safetensors")} == before
    assert not [name for name in os.listdir(run) if name.startswith(".")]  # noqa: PTH208
    lt.train(config, ["train.keep=1"], run, resume=True)
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")
    assert tasks.metrics(run) == tasks.metrics(tmp_path / "whole")


@pytest.mark.parametrize("every", [1, 100])
def test_divergence_is_named_and_a_lower_rate_resumes(config, run, every):
    lt.train(config, ["train.epochs=1"], run)
    before = tasks.tensors(run / LAST)
    with pytest.raises(lt.UserError, match=r"diverged at step 1[12]: .*'\w+_[wb]\w*'.*holds step 10. Lower"):
        lt.train(config, ["train.optimizer.lr=1e39", f"train.checkpoint_every={every}"], run, resume=True)
    assert tasks.tensors(run / LAST) == before
    assert lt.train(config, output=run, resume=True)["test"]["metrics"]["out"]["accuracy"] > 0.95


def test_a_loss_that_runs_away_but_stays_finite_gets_a_warning(config, run, caplog):
    lt.train(config, ["train.epochs=1"], run)
    assert "diverging" not in caplog.text
    lt.train(config, ["train.epochs=2", "train.optimizer.lr=100"], run, resume=True)
    assert "training is diverging. Lower train.optimizer.lr" in caplog.text
    assert checkpoint.load(run).training["epoch"] == 1


def test_last_alone_is_enough_to_resume(config, run, tmp_path, caplog):
    lt.train(config, ["train.epochs=5"], tmp_path / "whole")
    lt.train(config, ["train.epochs=4"], run)
    (tmp_path / "copy").mkdir()
    shutil.copy(run / LAST, tmp_path / "copy")
    assert lt.train(config, ["train.epochs=5"], tmp_path / "copy", resume=True)["test"]
    assert "best.safetensors is gone" in caplog.text
    assert tasks.tensors(tmp_path / "copy" / LAST) == tasks.tensors(tmp_path / "whole" / LAST)


def test_a_restored_trainer_has_the_rate_of_its_latest_step(config):
    options = load_config(config, ["train.schedule.type=cosine", "train.max_steps=6"])
    splits = load_splits(options.data, options.seed)
    first, second = Trainer(options, splits), Trainer(options, splits)
    for _ in range(4):
        first.step()
    second.restore(first.progress, first.resume_tensors())
    assert second.rate == first.rate == pytest.approx(options.train.optimizer.lr / 2)
