"""Past each stated limit, at its real size, the command refuses by name within 1 GB of memory."""

import gzip
import os
import subprocess
import sys
import zipfile

import pytest

from lodtrain.checkpoint.contents import MAX_HEADER_BYTES
from lodtrain.files.lines import MAX_LINE_LENGTH
from lodtrain.files.streams import MAX_UNPACKED_BYTES
from tests.config.test_limits import PAST_A_LIMIT
from tests.training import tasks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="others ignore the cap")]

CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
from lodtrain.cli import main
main()
"""


@pytest.fixture
def refusal(tmp_path):
    tasks.classifier(tmp_path)

    def run(*arguments):
        # Each thread of BLAS reserves address space, so their number must not follow the machine.
        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-c", CAPPED, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 2, done.stderr
        return done.stderr

    return run


@pytest.mark.parametrize("name", ["size", "nesting past the parser's stack", "aliases", "references"])
def test_a_config(refusal, tmp_path, name):
    (tmp_path / "a.yaml").write_text(PAST_A_LIMIT[name])
    assert "the limit of" in refusal("train", "a.yaml")


def test_a_line_whose_characters_take_four_bytes_in_memory(refusal, tmp_path):
    piece = ("😀" + "x" * (2**15 - 1)).encode()
    with (tmp_path / "train.csv").open("wb") as file:
        file.writelines([piece] * (MAX_LINE_LENGTH // 2**15 + 1))
    message = refusal("train", "moods.yaml", "device=cpu")
    (tmp_path / "train.csv").unlink()
    assert "train.csv:1: this line is longer than the limit" in message


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip"])
def test_an_archive(refusal, tmp_path, name):
    table = b"text,mood\n" + b"a,b\n" * (MAX_UNPACKED_BYTES // 4)
    if name == "a.zip":
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", table)
    else:
        (tmp_path / name).write_bytes(gzip.compress(table, 6))
    assert "unpacks past the limit" in refusal("train", "moods.yaml", "device=cpu", f"data.train={name}")


def test_a_checkpoints_header(refusal, tmp_path):
    with (tmp_path / "a").open("wb") as file:
        file.write((MAX_HEADER_BYTES + 1).to_bytes(8, "little") + b"{")
        file.truncate(2 * MAX_HEADER_BYTES)
    assert "the limit is 64 MiB" in refusal("inspect", "a")


def test_a_model_that_the_machine_could_hold_but_the_cap_does_not(refusal):
    assert "and there are 1.0 GB" in refusal(
        "train", "moods.yaml", "device=cpu", "model.encoder.hidden_size=5000"
    )


def test_an_option_that_fills_the_memory_only_in_the_run(refusal):
    repeat = "model.again={type: sequence_repeat, input: embed, times: 1e6}"
    message = refusal("train", "moods.yaml", "device=cpu", repeat, "model.encoder.input=again")
    assert "out of memory, and model.again.times is 1,000,000" in message
