"""A generated corpus of 2 GB, and the memory of a run on it. It needs 8 GB of room in TMPDIR, on a disk."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import LODTRAIN, Unavailable
from benchmarks.table import Figure, Row

_MOST_MEGABYTES = 500
_WORDS, _PHRASES, _LINES_A_WRITE = 20_000, 50_000, 10_000
_CLASSIFIER = """
data:
  train: corpus.txt
  valid: 0.001
  pattern: '(?P<topic>\\S+) (?P<text>.*)'
  fields: {text: {type: tokens}, topic: {type: label}}
model:
  embed: {type: embedding, input: text, size: 64}
  encoder: {type: basic_lstm, hidden_size: 64}
  pool: {type: sequence_pool, pool_type: max}
  out: {type: classifier, target: topic}
train: {max_steps: 20}
"""
_STREAM = """
data: {train: corpus.txt, valid: 0.00001, stream: true, fields: {text: {type: tokens}}}
model:
  embed: {type: embedding, input: text, size: 64}
  encoder: {type: basic_lstm, hidden_size: 64}
  out: {type: language_model, target: text}
train: {max_steps: 20, batch_size: 16}
"""
_CONFIGS = {"classifier": _CLASSIFIER, "streamed language model": _STREAM}


def rows(bench):
    if not Path("/proc/self/status").exists():
        raise Unavailable("needs Linux, which tells anonymous memory from mapped files")
    size = 10**7 if bench.quick else 2 * 10**9
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _generate(folder / "corpus.txt", size)
        for name, config in _CONFIGS.items():
            if not bench.wants(name):
                continue
            (folder / "config.yaml").write_text(config)
            for run in ("first run", "second run"):
                seconds, peak = _train(folder, bench.threads)
                title, target = f"{size / 1e9:g} GB, {name}, {run}", f"≤ {_MOST_MEGABYTES} MB"
                met = peak <= _MOST_MEGABYTES
                yield Row(f"{title}, anonymous memory", "MB", Figure(peak), target=target, met=met)
                yield Row(f"{title}, processor time", "s", Figure(seconds))


def _generate(path, size):
    """Lines of a topic and 50 to 150 words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(["".join(random.choice(letters, 3 + number % 5)) for number in range(_WORDS)])
    chances = 1 / np.arange(1, _WORDS + 1)
    phrases = [" ".join(drawn) for drawn in random.choice(words, (_PHRASES, 10), p=chances / chances.sum())]
    with path.open("w") as file:
        while file.tell() < size:
            file.writelines(
                f"topic{line[0] % 4} {' '.join([phrases[place] for place in line[: 5 + line[1] % 11]])}\n"
                for line in random.integers(_PHRASES, size=(_LINES_A_WRITE, 15)).tolist()
            )


def _train(folder, threads):
    """Processor seconds, and the peak of anonymous memory, which Linux does not keep: it is sampled."""
    command = [*LODTRAIN, "train", "config.yaml", "device=cpu", f"threads={threads}", "--overwrite"]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    before, peak = os.times(), 0
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]) * 1024 / 1e6)
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError((folder / "log").read_text())
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, peak
