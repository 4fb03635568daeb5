"""Whole runs through the CUDA backend, beside the same runs on the CPU."""

import json
import logging
import subprocess
import sys
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.backends import driver
from lodtrain.backends.cuda import gpu as gpu_backend
from lodtrain.backends.cuda.gpu import seconds_a_run
from lodtrain.backends.cuda.kernels import Kernels
from lodtrain.data import load_splits
from lodtrain.data.readers import FileForm
from lodtrain.errors import UserError
from lodtrain.inference.diagnosis import diagnose
from lodtrain.training import Trainer, load_config
from tests.cuda import emulator, strict
from tests.cuda.compare import no_waiting
from tests.cuda.strict import events

CONFIGS = Path(__file__).parents[2] / "configs"
STARTERS = [pytest.param(it, id=it.stem, marks=pytest.mark.slow) for it in sorted(CONFIGS.glob("*.yaml"))]
SMALL = """
data:
  train: small.csv
  valid: 0.25
  fields: {text: {type: tokens}, label: {type: label}}
model:
  embed: {type: embedding, input: text, size: 6, dropout_prob: 0.2}
  encoder: {type: basic_lstm, hidden_size: 5, bidirectional: true, recurrent_dropout: 0.2}
  pool: {type: sequence_pool, pool_type: average}
  out: {type: classifier, target: label, param_attr: {learning_rate: 0.5}}
train: {epochs: 2, batch_size: 3, clip_norm: 0.1, optimizer: {type: adam, lr: 0.01}}
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    subprocess.run([sys.executable, CONFIGS / "make_data.py", folder], check=True)
    morse = folder / "morse.jsonl"  # a ctc head runs the network over all of train before it starts
    morse.write_text("".join(morse.read_text().splitlines(keepends=True)[:250]))
    return folder


@pytest.fixture
def small(tmp_path):
    """Four steps an epoch."""
    rows = [f"{' '.join('abcdefg'[n % 3 :][: 1 + n % 5])},{n % 3}" for n in range(16)]
    (tmp_path / "small.csv").write_text("\n".join(["text,label", *rows]))
    (tmp_path / "small.yaml").write_text(SMALL)
    return tmp_path / "small.yaml"


def trainers(config, devices, *overrides):
    options = [load_config(config, [*overrides, f"device={it}"]) for it in devices]
    splits = load_splits(options[0].data, options[0].seed)
    return [Trainer(it, splits) for it in options]


def train(config, name, *overrides, **options):
    """The last checkpoint's tensors, and each epoch's loss."""
    folder = config.parent / name
    lt.train(config, overrides, folder, **options)
    last = checkpoint.load(folder / "last.safetensors", resume=True)
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return last.parameters | last.resume, [json.loads(it)["train_loss"] for it in lines]


def assert_close(actual, expected):
    """Nested records, with numbers equal to within rounding."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = ([it[key] for key in expected] for it in (actual, expected))
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-5, equal_nan=False)
    else:
        assert actual == (pytest.approx(expected, 1e-3, 1e-5) if isinstance(expected, float) else expected)


def warnings(caplog):
    return [it.message for it in caplog.records if it.levelno >= logging.WARNING]


@pytest.mark.parametrize("starter", STARTERS)
def test_a_starter_steps_as_on_the_cpu_and_without_waiting(starter, data, gpu, caplog):
    # Adam would blow the rounding of a gradient that should be zero up to a whole step.
    overrides = [f"data.root={data}", "train.batch_size=4", "train.optimizer.epsilon=1e-3"]
    here, there = trainers(starter, ["cpu", "auto"], *overrides)
    assert there.backend.device == "cuda:0"
    for _ in range(3):
        here.step()
        with no_waiting() if there.progress.step else nullcontext():  # the first step's loss is read at once
            there.step()
    there.settle()
    assert_close(there.epoch_loss, here.epoch_loss)
    assert_close(there.parameters() | there.resume_tensors(), here.parameters() | here.resume_tensors())
    assert not warnings(caplog)


@pytest.mark.parametrize("starter", STARTERS)
def test_a_starter_trains_and_its_checkpoint_predicts_alike_on_both(starter, data, gpu, tmp_path, caplog):
    config = load_config(starter)
    valid = "{last: 0.05}" if config.data.window else 0.005
    overrides = ["train.max_steps=2", "train.batch_size=4", f"data.valid={valid}", "data.test=null"]
    lt.train(starter, [f"data.root={data}", "device=cuda", *overrides], tmp_path / "run")
    here, there = (lt.load(tmp_path / "run", device) for device in ("cpu", "auto"))
    if config.data.stream:
        assert there.generate("The ", max_tokens=5, seed=1) == here.generate("The ", max_tokens=5, seed=1)
    else:
        examples = list(islice(here.predictor().inputs.read(data / config.data.train), 3))
        assert_close(there.predictor()(examples), here.predictor()(examples))
    assert not [it for it in warnings(caplog) if "GPU" in it]


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam", "adamw"])
def test_a_run_equals_the_cpus(optimizer, small, gpu):
    overrides = [f"train.optimizer.type={optimizer}", "train.optimizer.weight_decay=0.1"]
    there, here = (list(train(small, it, f"device={it}", *overrides)) for it in ("cuda", "cpu"))
    assert_close(there, here)


def test_a_batch_in_parts_equals_the_whole(small, gpu):
    parts = train(small, "parts", "device=cuda", "train.accumulate=2")
    assert_close(list(parts), list(train(small, "whole", "device=cpu")))


def test_resuming_is_exact(small, gpu):
    tensors, losses = train(small, "whole", "device=cuda")
    train(small, "parts", "device=cuda", "train.max_steps=6")
    resumed, resumed_losses = train(small, "parts", "device=cuda", resume=True)
    assert all(np.array_equal(resumed[name], it) for name, it in tensors.items())
    assert resumed_losses[-1] == losses[-1]


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_run_moves_between_devices(devices, small, gpu):
    train(small, "moved", f"device={devices[0]}", "train.max_steps=3")
    moved, _ = train(small, "moved", f"device={devices[1]}", resume=True)
    assert_close(moved, train(small, "whole", "device=cpu")[0])


def test_a_step_is_few_launches_and_no_wait(small, emulate):
    emulate()
    (trainer,) = trainers(small, ["cuda"])
    trainer.step()
    strict.reset()
    trainer.step()
    assert events["upload"] == 1 and not events["wait"]
    assert events["layer_persistent"] == 2 and sum(strict.calls.values()) <= 30


@pytest.mark.parametrize(
    ("kernel", "message"),
    [("pool", "the loss of 'out' is nan"), ("add_rows", "the gradient of 'embed_w'")],
)
def test_a_step_that_is_not_finite_is_named_and_never_saved(kernel, message, small, gpu, monkeypatch):
    right, begun = getattr(Kernels, kernel), []
    step = Trainer.step

    def spoiled(*arguments):
        right(*arguments)
        if len(begun) == 6:
            arguments[-1].fill(np.nan)

    monkeypatch.setattr(Kernels, kernel, spoiled)
    monkeypatch.setattr(Trainer, "step", lambda trainer: begun.append(trainer) or step(trainer))
    with pytest.raises(UserError, match=f"diverged at step 6: {message}.*holds step 4"):
        train(small, "run", "device=cuda")
    assert len(begun) == 8  # the host ran on to the end of the epoch
    held = begun[0].parameters()
    monkeypatch.setattr(Kernels, kernel, right)
    monkeypatch.setattr(Trainer, "step", step)
    five_steps, _ = train(small, "five", "device=cuda", "train.max_steps=5")
    assert all(np.array_equal(five_steps[name], it) for name, it in held.items())


def does_nothing(kernels, *arguments):
    arguments[-1].fill(0)


def crashes(kernels, *arguments):
    strict.fail("illegal address")


@pytest.mark.parametrize(
    ("broken", "reason"), [(does_nothing, "disagrees with it on"), (crashes, "RuntimeError: illegal address")]
)
def test_auto_leaves_a_gpu_that_gets_a_first_batch_wrong(broken, reason, small, emulate, monkeypatch, caplog):
    emulate()
    expected, _ = train(small, "cpu", "device=cpu")
    monkeypatch.setattr(Kernels, "add_rows", broken)
    found, _ = train(small, "auto")
    assert all(np.array_equal(found[name], it) for name, it in expected.items())

    emulate()  # the first may be spoiled
    monkeypatch.setattr(Kernels, "pool", broken)
    here, there = (lt.load(small.parent / "cpu", device) for device in ("cpu", "auto"))
    for texts in (["a b c", "d"], ["e"]):
        assert there.predict(texts) == here.predict(texts)
    assert [it.startswith("Using the CPU, since") and reason in it for it in warnings(caplog)] == [True] * 2


def test_a_fault_in_a_later_trial_loses_no_weight(small, emulate, monkeypatch, caplog):
    emulate()
    train(small, "run", "device=cpu")
    here, there = (lt.load(small.parent / "run", device) for device in ("cpu", "auto"))
    there.predict(["a b"])
    assert events["pool"] and not warnings(caplog)
    monkeypatch.setattr(emulator.Kernel, "kernel", lambda *_, **__: crashes(None))  # those not yet loaded
    assert there.evaluate(small.with_suffix(".csv")) == here.evaluate(small.with_suffix(".csv"))
    assert there.predict(["a b"]) == here.predict(["a b"])


def test_a_stream_goes_on_when_a_later_trial_chooses_the_cpu(small, emulate, monkeypatch):
    emulate()
    train(small, "run", "device=cpu", "model.encoder.bidirectional=false")
    here, there = (lt.load(small.parent / "run", device) for device in ("cpu", "auto"))
    streams = here.stream(), there.stream()
    assert_close(*(stream.feed("a b") for stream in streams))
    monkeypatch.setattr(gpu_backend, "seconds_a_run", lambda backend, rehearsal: backend.device != "cpu")
    there.predict(["a"])
    assert_close(*(stream.feed("c") for stream in streams))


def test_inspecting_leaves_a_gpu_that_faults(small, emulate, monkeypatch):
    train(small, "run", "device=cpu")
    arguments = small.parent / "run", small.with_suffix(".csv"), FileForm(), ()
    monkeypatch.setattr(driver, "cuda_version", lambda: None)
    expected = diagnose(*arguments)
    emulate()
    monkeypatch.setattr(Kernels, "pool", crashes)
    assert diagnose(*arguments) == expected


def test_auto_keeps_the_cpu_where_the_gpu_is_slower_and_says_so(small, emulate, monkeypatch, caplog):
    """By the real clock: an emulator is some hundred times slower."""
    emulate()
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(gpu_backend, "seconds_a_run", seconds_a_run)
    expected, found = (train(small, device, f"device={device}")[0] for device in ("cpu", "auto"))
    assert all(np.array_equal(found[name], it) for name, it in expected.items())
    model = lt.load(small.parent / "cpu")
    model.predict(["a b"])
    strict.reset()
    model.predict(["a b"]), model.evaluate(small.with_suffix(".csv"))
    assert not strict.calls
    assert len([it for it in caplog.messages if it.startswith("Using the CPU, since a batch takes")]) == 2


def test_running_out_of_memory_names_what_to_lower(small, emulate, monkeypatch):
    def exhausted(*arguments):
        raise MemoryError("Out of memory allocating 512 bytes")

    emulate()
    train(small, "run", "device=cuda")
    monkeypatch.setattr(Kernels, "pool", exhausted)
    with pytest.raises(UserError, match=r"out of memory .*512 bytes.* Lower train\.batch_size"):
        train(small, "again", "device=cuda")
    (record,) = lt.load(small.parent / "run", "cuda").predict(["a"])
    assert record["error"].startswith("records:1: the device has too little memory")


def test_tf32_is_an_option_that_the_cpu_does_not_ignore_silently(small, emulate, caplog):
    emulate()
    train(small, "plain", "device=cuda")
    assert not events["tf32"]
    train(small, "rounded", "device=cuda", "train.tf32=true")
    assert events["tf32"] and not warnings(caplog)
    train(small, "cpu", "device=cpu", "train.tf32=true")
    assert warnings(caplog) == ["train.tf32 has no effect on the CPU."]


@pytest.mark.slow
def test_a_series_shortcut_trains_and_answers_as_on_the_cpu(gpu, tmp_path):
    rows = [f"{' '.join(str(step % (2 + n % 2) + n / 9) for step in range(n))},{n % 2}" for n in range(4, 20)]
    (tmp_path / "small.csv").write_text("\n".join(["x,label", *rows]))
    config = {
        "data": {
            "train": str(tmp_path / "small.csv"),
            "valid": 0.25,
            "fields": {"x": {"type": "series"}, "label": {"type": "label"}},
        },
        "model": {
            "pool": {"type": "sequence_pool", "input": "x", "pool_type": "max"},
            "out": {"type": "classifier", "target": "label", "shortcut": {"input": "x", "size": 256}},
        },
        "train": {"epochs": 2, "batch_size": 4},
    }
    (tmp_path / "small.yaml").write_text(json.dumps(config))
    losses = []
    for device in "cpu", "cuda":
        lt.train(tmp_path / "small.yaml", [f"device={device}"], tmp_path / device)
        losses.append(lt.load(tmp_path / device, device=device).evaluate(tmp_path / "small.csv")["loss"])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
