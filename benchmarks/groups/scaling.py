"""Time grows in line with the data, and no sequence is too long. The text is generated."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, Side, run_process
from benchmarks.table import OURS, Figure, Row, cost_row

LONGEST = 100_000
LONG_ROW = f"one sequence of {LONGEST:,} steps"
CONFIG = """
device: cpu
data:
  train: train.txt
  valid: 0.1
  format: text
  pattern: '(?P<label>[01]) (?P<text>.*)'
  fields: {text: {type: tokens}, label: {type: label}}
model:
  embed: {type: embedding, input: text, size: 64}
  encoder: {type: basic_lstm, hidden_size: 64, bidirectional: true}
  pool: {type: sequence_pool, pool_type: max}
  out: {type: classifier, target: label}
train: {epochs: 1, clip_norm: 5}
"""


def rows(bench):
    with tempfile.TemporaryDirectory() as name:
        folder, examples = Path(name), 2000 if bench.quick else 5000
        configs = {
            label: _write(folder / str(count), workloads.lengths(count, ragged=True))
            for label, count in {OURS: 10 * examples, f"a tenth, {examples:,} sentences": examples}.items()
        }
        run = {"overrides": [f"threads={bench.threads}"], "output": folder / "run"}
        for row, function, arguments in [
            ("ten times the data, reading", "ours.reading", {}),
            ("ten times the data, a whole run", "ours.whole_run", run),
        ]:
            if bench.wants(row):
                sides = {
                    label: Side(function, config=config, **arguments) for label, config in configs.items()
                }
                yield cost_row(row, bench.race(sides, 0.2, rounds=5), 11)
        if bench.wants(LONG_ROW):
            yield from _long_sequence(bench, folder / "long")


def _long_sequence(bench, folder):
    config = _write(folder, np.array([LONGEST, 1]))  # a classifier needs a second class
    overrides = ["data.valid=null", "train.epochs=3", f"threads={bench.threads}"]
    process = run_process(*LODTRAIN, "train", config, *overrides, "--output", folder / "run")
    epochs = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    speed = Figure.of([epoch["tokens_per_second"] for epoch in epochs])
    learns = epochs[-1]["train_loss"] < epochs[0]["train_loss"]
    yield Row(f"{LONG_ROW}, training", "tokens/s", speed, target="the loss falls", met=learns)
    yield Row(f"{LONG_ROW}, peak memory", "MB", Figure(process.megabytes))


def _write(folder, lengths):
    """A config beside sentences of these lengths. The vocabulary is the same at every size."""
    generator = np.random.default_rng(0)
    folder.mkdir()
    with (folder / "train.txt").open("w") as file:
        for number, length in enumerate(lengths):
            print(number % 2, *(f"w{word}" for word in generator.integers(2000, size=length)), file=file)
    (folder / "config.yaml").write_text(CONFIG)
    return folder / "config.yaml"
