"""What reaches a terminal, a file and a full disk, and Ctrl-C at the start."""

import csv
import io
import json
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import lodtrain as lt
from lodtrain.cli import main
from lodtrain.errors import escape_controls, log
from tests.cli.calling import caller
from tests.training import tasks

STEERING = "\x1b]0;t\x07\x1b[2J\x9b31m\u202e"
TAGGER = """\
data:
  train: tags.conll
  fields: {words: {type: tokens, column: 0}, tags: {type: tags, column: 1}}
model: {embed: {type: embedding, input: words, size: 4}, out: {type: crf, target: tags}}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    moods, letters = tasks.classifier(folder), tasks.language_model(folder)
    for name in ("train.csv", "test.csv", "text.txt"):
        text = (folder / name).read_text(encoding="utf-8")
        for word in ("good", "gaie", "tea"):
            text = text.replace(word, word + STEERING)
        (folder / name).write_text(text, encoding="utf-8")
    (folder / "tags.conll").write_text(f"a{STEERING} X{STEERING}\nb Y\n\n" * 20, encoding="utf-8")
    (folder / "tags.yaml").write_text(TAGGER)
    (folder / "other.csv").write_text(f"{STEERING},mood\ngood,gaie\n", encoding="utf-8")
    for config in (moods, letters, folder / "tags.yaml"):
        lt.train(config, ["train.epochs=1"], folder / config.stem)
    return folder


def on_terminal(monkeypatch, arguments):
    def read():
        shown = b""
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        return shown.decode()

    screen, terminal = pty.openpty()
    with ThreadPoolExecutor() as pool:
        shown = pool.submit(read)
        with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            with pytest.raises(SystemExit):
                main(arguments)
    os.close(screen)
    return shown.result()


@pytest.mark.parametrize(
    "command",
    [
        "predict moods test.csv --keep text",
        "predict moods test.csv --keep text --format csv",
        "predict tags tags.conll --format conll",
        "predict moods other.csv",
        f"generate letters --prompt {STEERING}",
        "evaluate moods",
        "evaluate moods --json",
        "inspect moods --vocabulary text",
        "inspect moods --vocabulary mood --json",
        "check moods.yaml",
        f"inspect moods {STEERING}",
        f"predict moods test.csv {STEERING}",
    ],
)
def test_no_control_character_of_the_data_reaches_a_terminal(home, monkeypatch, command):
    monkeypatch.chdir(home)
    shown = on_terminal(monkeypatch, command.split(" "))
    assert "31m" in shown and not set(shown) & set("\x1b\x07\x9b\u202e")


def test_a_file_or_a_pipe_gets_the_text_itself(home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    call, predict = caller(capsys), ["predict", "moods", "test.csv", "--keep", "text"]
    texts = [row["text"] for row in csv.DictReader(io.StringIO(Path("test.csv").read_text(encoding="utf-8")))]
    assert [row["text"] for row in csv.DictReader(io.StringIO(call(*predict, "--format", "csv")))] == texts
    lines = call(*predict).splitlines()
    assert [json.loads(line)["text"] for line in lines] == texts and all(map(str.isprintable, lines))
    assert call("predict", "tags", "tags.conll", "--format", "conll").startswith(f"a{STEERING} ")


def test_messages_are_escaped_for_python_callers_too(caplog):
    log.warning("the class %s", "\x1b[2J")
    assert caplog.messages == ["the class \\u001b[2J"]
    assert str(lt.UserError("a\rb", "\x9b.csv")) == "\\u009b.csv: a\\u000db"
    assert escape_controls("a\tb\r\né\u200d\\") == "a\tb\r\né\u200d\\"


@pytest.mark.parametrize("command", ["predict moods test.csv", "evaluate moods", "--help"])
def test_output_that_cannot_be_written_is_one_line_and_status_2(home, monkeypatch, capsys, command):
    monkeypatch.chdir(home)
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        for stream, cause in [(full, "No space left on device"), (None, "it is closed")]:
            patch.setattr(sys, "stdout", stream)
            message = caller(capsys)(*command.split(), status=2)
            assert message == f"standard output: cannot be written: {cause}.\n"


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_an_import_is_130_and_quiet(module):
    script = f"""
import signal, sys

class Finder:
    def find_spec(name, *_):
        if name == "{module}":
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as a C extension reports it") from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder)
from lodtrain.cli import main
main(["--version"])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (130, b"")


def test_every_public_name_loads_and_is_listed():
    assert [getattr(lt, name).__name__.rpartition(".")[2] for name in lt.__all__] == lt.__all__
    assert set(lt.__all__) <= set(dir(lt))
