"""What a run keeps when something goes wrong, and what it finds out before the first step."""

import itertools
import logging
import os
import resource
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.advice.check import check
from lodtrain.checkpoint import BEST, LAST, writer
from lodtrain.model import Scorer
from lodtrain.training import Trainer, load_config
from tests.training import tasks
from tests.training.tasks import STEPS

UNLIMITED = tasks.CLASSIFIER.replace("  epochs: 3\n  batch_size: 12\n", "")


@pytest.fixture
def config(tmp_path):
    return tasks.classifier(tmp_path, noise=0.2)


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


def before_call(monkeypatch, owner, name, number, action):
    plain, calls = getattr(owner, name), itertools.count(1)

    def watched(*arguments, **options):
        if next(calls) == number:
            action()
        return plain(*arguments, **options)

    monkeypatch.setattr(owner, name, watched)


def raising(error):
    def action():
        raise error

    return action


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if not path.name.startswith(".")}


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("overrides", "epochs", "batch_size"),
    [
        ([], 10, 32),
        (["train.max_steps=150"], None, 32),
        (["train.batch_tokens=9999"], 10, None),
        (["train={epochs: 2, max_steps: 5, batch_size: 7, batch_tokens: 9}"], 2, 7),
    ],
)
def test_a_default_limit_gives_way_to_a_written_one(config, overrides, epochs, batch_size):
    config.write_text(UNLIMITED)
    train = load_config(config, overrides).train
    assert (train.epochs, train.batch_size) == (epochs, batch_size)


def test_max_steps_and_batch_tokens_alone_shape_the_run(config, run):
    config.write_text(UNLIMITED)
    result = lt.train(config, ["train.max_steps=12", "train.batch_tokens=9999"], run)
    assert (result["epochs"], result["steps"]) == (12, 12)


def test_a_run_that_began_with_both_limits_keeps_them(config, run, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    config.write_text(UNLIMITED)
    written = ["train.max_steps=44", "train.batch_tokens=9999", "train.schedule.type=cosine"]
    stored_by_release = [*written, "train.epochs=10", "train.batch_size=32"]
    lt.train(config, stored_by_release, tmp_path / "whole")
    stop = {"on_epoch": lambda _: raising(StopIteration)()}
    lt.train(config, stored_by_release, run, **stop)
    lt.train(config, written, run, resume=True, **stop)
    assert lt.train(config, written, run, resume=True)["steps"] == 40
    assert tasks.contents(run) == tasks.contents(tmp_path / "whole")
    assert "train.epochs stays 10" in caplog.text and "train.batch_size stays 32" in caplog.text
    assert lt.train(config, [*written, "train.epochs=null"], run, resume=True)["steps"] == 44


def test_overwriting_keeps_the_former_run_until_a_save_is_complete(config, run, monkeypatch, caplog):
    lt.train(config, ["train.epochs=1", "train.keep=1"], run)
    before, kept = files(run), "still holds the former run"
    with file_size_limit(3000), pytest.raises(lt.UserError, match=f"File too large.\n.*{kept}.$"):
        lt.train(config, ["seed=2"], run, overwrite=True)
    with pytest.raises(lt.UserError, match=f"diverged.*{kept}.*again with --overwrite"):
        lt.train(config, ["train.optimizer.lr=1e39"], run, overwrite=True)
    before_call(monkeypatch, os, "fsync", 1, raising(OSError(28, "No space left on device")))
    with pytest.raises(lt.UserError, match=f"No space.*\n.*{kept}"):
        lt.train(config, ["seed=2"], run, overwrite=True)
    before_call(monkeypatch, Trainer, "step", 5, raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        lt.train(config, ["seed=2"], run, overwrite=True)
    assert files(run) == before


@pytest.mark.slow
def test_a_kill_at_any_moment_of_overwriting_leaves_one_run_that_resumes(config, run, tmp_path, monkeypatch):
    short = ["train.epochs=1", "train.keep=1"]
    lt.train(config, [*short, "train.max_steps=3"], run)
    former, moments = files(run), []

    def recording(change):
        def changed(*arguments, **options):
            change(*arguments, **options)
            if (now := files(run)) not in moments:
                moments.append(now)

        return changed

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, recording(getattr(Path, name)))
        lt.train(config, [*short, "seed=2"], run, overwrite=True)
    assert len(moments) > 10
    for number, held in enumerate(moments):
        visible = {name: data for name, data in held.items() if not name.endswith("lodtrain-new")}
        assert LAST in visible
        assert len({former.get(name) == data for name, data in visible.items()}) == 1, list(held)
        if held != former:
            (left := tmp_path / str(number)).mkdir()
            for name, data in held.items():
                (left / name).write_bytes(data)
            lt.train(config, [*short, "seed=2"], left, resume=True)
            assert (tasks.contents(left), tasks.metrics(left)) == (tasks.contents(run), tasks.metrics(run))


@pytest.mark.parametrize("task", [tasks.classifier, tasks.language_model])
@pytest.mark.parametrize("epoch", [1, 2, 3])
def test_a_failure_in_scoring_loses_no_step(task, epoch, run, tmp_path, monkeypatch, caplog):
    config, overrides = task(tmp_path), ["train.schedule.type=cosine", "train.keep=2"]
    lt.train(config, overrides, tmp_path / "whole")
    lines = tasks.metrics(tmp_path / "whole")
    before_call(monkeypatch, Scorer, "__call__", epoch, raising(MemoryError))
    with pytest.raises(MemoryError):
        lt.train(config, overrides, run)
    assert f"holds step {lines[epoch - 1]['step']}. Continue with" in caplog.text
    lt.train(config, overrides, run, resume=True)
    assert (tasks.contents(run), tasks.metrics(run)) == (tasks.contents(tmp_path / "whole"), lines)


def test_only_the_first_scoring_costs_a_save(config, run, monkeypatch):
    events, save, score = [], checkpoint.save, Scorer.__call__
    monkeypatch.setattr(checkpoint, "save", lambda path, held: (events.append(path.name), save(path, held)))
    monkeypatch.setattr(Scorer, "__call__", lambda *given: (events.append("score"), score(*given))[1])
    lt.train(config, ["data.test=null"], run)
    assert [event for event in events if event != BEST] == [LAST, *["score", LAST] * 3]


@pytest.mark.parametrize(("owner", "name", "number"), [(Trainer, "step", 2 * STEPS), (Scorer, "__call__", 2)])
def test_a_signal_does_not_wait_for_scoring_to_save(config, run, monkeypatch, owner, name, number):
    saved = []
    before_call(
        monkeypatch, Scorer, "__call__", 2, lambda: saved.append(checkpoint.load(run / LAST).training["step"])
    )
    before_call(monkeypatch, owner, name, number, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        lt.train(config, output=run)
    assert saved == [2 * STEPS]


def test_a_model_that_cannot_be_saved_is_refused_before_a_step(config, run, monkeypatch):
    monkeypatch.setattr(Trainer, "step", lambda _: pytest.fail("a step was made"))
    for attempt in (check, lambda *given: lt.train(*given, run)):
        with pytest.raises(lt.UserError, match="reserves the name"):
            attempt(config, ["model.embed.param_attr.name=__metadata__"])
        with monkeypatch.context() as patch:
            patch.setattr(writer, "MAX_HEADER_BYTES", 1000)
            with pytest.raises(lt.UserError, match=r"data\.fields: .*header's limit.*'text' is the largest"):
                attempt(config, [])
    with file_size_limit(3000), pytest.raises(lt.UserError, match="File too large"):
        lt.train(config, output=run)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=3000))
    with pytest.raises(lt.UserError, match="and 3,000 are free"):
        lt.train(config, output=run)
    assert not run.exists()


def test_a_disk_that_will_fill_and_a_warmup_that_never_ends_get_warnings(config, run, monkeypatch, caplog):
    lt.train(config, ["train.epochs=1"], run)
    disk = SimpleNamespace(total=10**9, free=2 * (run / LAST).stat().st_size)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    lt.train(config, ["train.epochs=2"], run, resume=True)
    assert not caplog.text
    overrides = ["train.keep=9", "train.max_steps=25", "train.schedule={type: cosine, warmup: 2.75}"]
    lt.train(config, overrides, run, resume=True)
    assert "Free some space" in caplog.text and "the run has only 2.5." in caplog.text
