import csv
import io
import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import termios
import threading
from contextlib import suppress
from importlib import metadata

import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.cli import main
from lodtrain.cli.arrivals import as_they_arrive
from tests.training import tasks

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
C_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    lt.train(tasks.classifier(folder), output=folder / "moods")
    lt.train(tasks.language_model(folder), output=folder / "letters")
    return folder


@pytest.fixture
def call(home, monkeypatch, capsys):
    """Runs a command in this process, and gives its stdout, or its stderr if it is to fail."""
    monkeypatch.chdir(home)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as caught:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert caught.value.code == status, printed.err
        assert not (status and printed.out)
        return printed.err if status else printed.out

    return run


def start(home, *arguments, flags=(), env=None, **streams):
    command = [sys.executable, *flags, "-m", "lodtrain", *map(str, arguments)]
    return subprocess.Popen(command, cwd=home, env=os.environ | (env or {}), bufsize=0, **PIPES | streams)


def next_line(stream):
    assert select.select([stream], [], [], 60)[0], "nothing came"
    return stream.readline()


def test_train_prints_the_result_and_evaluate_agrees(call, tmp_path):
    printed = call("train", "moods.yaml", "train.epochs=1", "--output", tmp_path)
    result = json.loads(call("evaluate", tmp_path, "--json"))
    assert f"test: 40 example(s), loss {result['loss']:.4f}" in printed
    assert "already holds a run" in call("train", "moods.yaml", "--output", tmp_path, status=2)
    call("train", "moods.yaml", "--output", tmp_path, "--resume")
    assert len(tasks.metrics(tmp_path)) == 3


def test_evaluate_shows_baseline_classes_and_confusions(call, tmp_path):
    (tmp_path / "a.csv").write_text(
        "text,mood\ngood,gaie\nbad,gaie\nbad,fâchée\nbad,fâchée\n", encoding="utf-8"
    )
    rows = [line.split() for line in call("evaluate", "moods", "--data", tmp_path / "a.csv").splitlines()]
    assert ["metric", "model", "majority", "class"] in rows
    assert ["out.accuracy", "0.7500", "0.5000"] in rows
    assert ["gaie", "1.0000", "0.5000", "0.6667", "2"] in rows
    assert ["gaie", "fâchée", "1"] in rows


def test_predict_prints_the_records_of_the_python_call(call, home):
    printed = call("predict", "moods", "test.csv", "--keep", "id", "--top-k", 2)
    records = list(map(json.loads, printed.splitlines()))
    assert records == lt.load(home / "moods").predict(home / "test.csv", keep=["id"], top_k=2)
    assert [it["id"] for it in records] == list(map(str, range(40)))
    vectors = call("predict", "moods", "test.csv", "--layer", "pool").splitlines()
    assert len(json.loads(vectors[0])["pool"]) == 16
    rows = csv.DictReader(io.StringIO(call("predict", "moods", "test.csv", "--format", "csv")))
    assert [it["out.label"] for it in rows] == [it["out"]["label"] for it in records]


def test_generate_passes_its_options_on(call, home):
    options = {"max_tokens": 30, "temperature": 1.5, "top_k": 6, "top_p": 0.8, "seed": 3}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = lt.load(home / "letters").generate("te", **options)
    assert call("generate", "letters", "--prompt", "te", *flags) == expected + "\n"


def test_inspect_needs_only_the_checkpoint(call, home, tmp_path):
    alone = shutil.copy(home / "moods/best.safetensors", tmp_path)
    description = json.loads(call("inspect", alone, "--json"))
    shapes = {it["name"]: it["shape"] for it in description["parameters"]}
    assert shapes["encoder_bw_w_0"] == [16, 32] and description["config"]["train"]["keep"] == 0
    text = call("inspect", alone)
    assert ["encoder_bw_w_0", "16", "x", "32", "float32", "512"] in [
        it.split()[:6] for it in text.split("\n")
    ]
    assert "hidden_size: 8" in text and "best_step:" in text


def test_wrong_input_gets_one_message_and_status_2(call, home, tmp_path):
    (tmp_path / "a.yaml").write_text(tasks.CLASSIFIER.replace("hidden_size", "hiden_size"))
    assert call("train", tmp_path / "a.yaml", status=2) == (
        f"{tmp_path}/a.yaml:11: model.encoder: unknown option 'hiden_size'. Did you mean 'hidden_size'?\n"
    )
    (tmp_path / "a.csv").write_text("review,mood\ngood,gaie\n")
    (tmp_path / "cut").write_bytes((home / "moods/best.safetensors").read_bytes()[:-1])
    train = ["train", "moods.yaml", "--output", tmp_path / "run"]
    for arguments, cause in [
        ([*train, f"data.train={tmp_path}/a.csv"], "no column 'text'"),
        ([*train, "--resume", "--overwrite"], "Give only one"),
        (["evaluate", "moods", "--data", tmp_path / "a.csv"], "no column 'text'"),
        (["evaluate", "letters"], "no test split"),
        (["predict", "moods", "absent.csv"], "no file matches"),
        (["predict", "mood", "test.csv"], "Did you mean 'moods'"),
        (["generate", "moods"], "no language_model head"),
        *(
            ([command, tmp_path / "cut"], "cut: is truncated")
            for command in ("predict", "evaluate", "inspect")
        ),
    ]:
        (message,) = [it for it in call(*arguments, status=2).splitlines() if not it.startswith("device ")]
        assert cause in message
    assert "--top-k" in call("predict", "moods", "--top-k", 0, status=2)
    assert "predict" in call("--help")


def test_predict_answers_each_line_as_it_arrives_and_ctrl_c_is_130(home):
    with start(home, "predict", "moods", env=C_LOCALE) as process:
        process.stdin.write(b"text\n")
        for text, mood in [("good", "gaie"), ("bad é", "fâchée")]:
            process.stdin.write(f"{text}\n".encode())
            assert f'"label": "{mood}"'.encode() in next_line(process.stdout)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_a_closed_pipe_ends_quietly_and_predict_imports_little(home):
    with start(home, "predict", "moods", flags=["-X", "importtime"]) as process:
        process.stdout.close()
        process.stdin.write(b"text\ngood\n")
        lines = process.stderr.read().decode().splitlines()
        assert process.wait(60) == 0
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "lodtrain.inference" in imported
    assert not imported & {"lodtrain.training", "tqdm", "yaml", "omegaconf", "importlib.metadata"}


def test_arrivals_are_batched_read_only_so_far_ahead_and_errors_come_in_order():
    ahead, taken = threading.Event(), []

    def source():
        for number in range(20):
            taken.append(number)
            if number == 1:
                assert resumed.wait(60)
            if number == 5:
                ahead.set()
            yield number
        raise lt.UserError("line 21")

    resumed = threading.Event()
    batches = as_they_arrive(source(), 4)
    assert next(batches) == [0]
    resumed.set()
    assert ahead.wait(60) and len(taken) == 6
    assert next(batches) == [1, 2, 3, 4]
    rest = []
    with pytest.raises(lt.UserError, match="line 21"):
        for batch in batches:
            rest += batch
    assert rest == list(range(5, 20))


def test_a_c_locale_reads_a_prompt_as_utf8(home):
    arguments = ["generate", "letters", "--prompt", "café", "--max-tokens", 9, "--seed", 1]
    printed, _ = start(home, *arguments, env=C_LOCALE).communicate()
    assert printed.decode() == lt.load(home / "letters").generate("café", max_tokens=9, seed=1) + "\n"


def test_sigterm_saves_and_is_143(home, tmp_path):
    with start(home, "train", "moods.yaml", "train.epochs=1e6", "--output", tmp_path) as process:
        while not (line := next_line(process.stderr)).startswith(b"epoch 1 |"):
            assert line
        process.terminate()
        printed, progress = process.communicate(timeout=60)
    assert (process.returncode, printed) == (143, b"")
    step = checkpoint.load(tmp_path / "last.safetensors").training["step"]
    assert f"holds step {step:,}. Continue with: lodtrain train" in progress.decode()
    assert b"\r" not in progress


def test_a_terminal_gets_a_bar_and_no_hash_seed_or_locale_changes_a_bit(home, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    env = C_LOCALE | {"PYTHONHASHSEED": "12345"}
    with start(home, "train", "moods.yaml", "--output", tmp_path, env=env, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0 and b"0/10 [" in shown
    assert tasks.contents(tmp_path) == tasks.contents(home / "moods")


def test_version_names_the_release_and_the_kernels(call, monkeypatch):
    monkeypatch.setenv("LODTRAIN_KERNELS", "numpy")
    release, kernels = call("--version").splitlines()
    assert release == f"lodtrain {metadata.version('lodtrain')}"
    assert kernels.startswith("device cpu, numpy kernels, ")
