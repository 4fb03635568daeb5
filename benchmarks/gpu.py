"""lodtrain beside PyTorch with cuDNN, on one GPU: python -m benchmarks.gpu

lodtrain computes in float32. PyTorch runs both in that and with TF32, its default, and the faster one counts.
Without --data, the jobs read generated files of about the real ones' lengths and vocabularies.
"""

import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks import workloads
from benchmarks.harness import Bench, Unavailable
from benchmarks.sides import ours
from benchmarks.table import HEADER, OURS, speed_row
from lodtrain.errors import UserError

HIDDEN_SIZES = (64, 128, 256, 512, 1024)
JOBS = ("sst2", "chunk", "vowels", "ptb")
BATCHES = (32, 128, 256)
PACKED, PADDED = "PyTorch packed", "PyTorch padded, bucketed"
_ROUNDS = 5


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of sst2/, conll2000/, japanese_vowels/ and ptb/.",
)
def main(data):
    try:
        described = ours.describe("cuda")
        import torch
    except (UserError, ImportError) as error:
        raise click.ClickException(str(error)) from None
    if not torch.cuda.is_available():
        raise click.ClickException(f"PyTorch {torch.__version__} finds no GPU. Install a build for CUDA")
    click.echo(f"{described}; torch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}.")
    click.echo(f"Medians of {_ROUNDS} rounds; ± is half the distance between the quartiles.\n\n{HEADER}")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(data=data or write_stand_ins(Path(folder)))
        for cell, hidden, batch in product(("lstm", "gru"), HIDDEN_SIZES, BATCHES):
            click.echo("\n".join(row.markdown() for row in layer_rows(cell, hidden, batch)))
        for batch in BATCHES:
            click.echo(cell_row(128, batch).markdown())
        for name in JOBS:
            try:
                rows = job_rows(name if data else f"{name}, generated data", workloads.job(bench, name))
                click.echo("\n".join(row.markdown() for row in rows))
            except Unavailable as reason:
                raise click.ClickException(f"{name} {reason}") from None


def layer_rows(cell, hidden, batch, peer_device="cuda", seconds=0.1):
    """One bidirectional layer, forward and backward. Bucketing is taken as perfect: equal lengths."""
    from benchmarks.sides import pytorch

    ragged, equal = (workloads.lengths(batch, is_ragged) for is_ragged in (True, False))
    shape = {"cell": cell, "bidirectional": True}
    as_cudnn = {"reset_after": True} if cell == "gru" else {}
    steps = {
        OURS: ours.layer(hidden, ragged, device="cuda", **shape, **as_cudnn),
        PACKED: pytorch.layer(hidden, ragged, packed=True, device=peer_device, **shape),
        PADDED: pytorch.layer(hidden, equal, device=peer_device, **shape),
    }
    rates = race(_with_tf32(steps), seconds, pytorch.synchronize)
    name = f"{cell.upper()} layer, hidden {hidden}, batch {batch}"
    small = hidden <= 256
    return _beside_each(name, rates, "ms", {PACKED: 2 if small else 1, PADDED: 1 if small else None})


def cell_row(hidden, batch, peer_device="cuda", seconds=0.3):
    """A cell that cuDNN lacks, beside the faster of two loops in PyTorch."""
    from benchmarks.sides import pytorch

    ragged, equal = (workloads.lengths(batch, is_ragged) for is_ragged in (True, False))
    steps = {
        OURS: ours.layer_norm_lstm(hidden, ragged, "cuda"),
        PACKED: pytorch.layer_norm_lstm(hidden, ragged, True, peer_device),
        PADDED: pytorch.layer_norm_lstm(hidden, equal, False, peer_device),
    }
    rates = race(steps, seconds, pytorch.synchronize)
    return speed_row(f"layer-norm LSTM, hidden {hidden}, batch {batch}", rates, 10)


def job_rows(name, job, peer_device="cuda", seconds=0.5):
    from benchmarks.sides import pytorch

    steps = {OURS: ours.job(job, "cuda"), PADDED: pytorch.job(job, device=peer_device)}
    if not name.startswith("ptb"):  # its lengths are equal
        steps[PACKED] = pytorch.job(job, packed=True, device=peer_device)
    target = 1.5 if name.startswith("sst2") else None
    rates = race(_with_tf32(steps), seconds, pytorch.synchronize)
    return _beside_each(name, rates, "tokens/s", {PACKED: target, PADDED: target})


def _with_tf32(steps):
    """Each of PyTorch's sides twice. cuDNN reads the setting at each call."""
    from torch.backends import cudnn

    def stepping(step, tf32):
        cudnn.allow_tf32 = tf32
        return step()

    return {OURS: steps[OURS]} | {
        label + ", TF32" * tf32: partial(stepping, step, tf32)
        for label, step in steps.items()
        if label != OURS
        for tf32 in (False, True)
    }


def _beside_each(name, rates, unit, targets):
    return [
        speed_row(name, {label: rates[label] for label in (OURS, peer, f"{peer}, TF32")}, target, unit)
        for peer, target in targets.items()
        if peer in rates
    ]


def race(steps, seconds, synchronize):
    """Each side's work a second in each round. One process holds both, so `synchronize` waits for both."""

    def turn(step):
        synchronize()
        work, started = 0, time.perf_counter()
        while not work or time.perf_counter() - started < seconds:
            work += step()
        synchronize()
        return work / (time.perf_counter() - started)

    for step in steps.values():
        step()  # compiles
        turn(step)
    rounds = [[turn(step) for step in steps.values()] for _ in range(_ROUNDS)]
    return dict(zip(steps, zip(*rounds, strict=True), strict=True))


def write_stand_ins(folder):
    """Random files in the formats of jobs/. They serve for timing, and nothing can be learned from them."""
    generator = np.random.default_rng(0)

    def lengths(count, mean, longest):
        return np.clip(generator.gamma(4.5, mean / 4.5, count).round(), 1, longest).astype(int)

    def sentences(count, mean, longest, words):
        sizes, chances = lengths(count, mean, longest), 1 / np.arange(1, words + 1)
        ids = generator.choice(words, sizes.sum(), p=chances / chances.sum())
        return [[f"w{word}" for word in part] for part in np.split(ids, sizes.cumsum()[:-1])]

    def write(path, lines):
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text("\n".join(lines) + "\n")

    for split, count in (("train", 6920), ("dev", 100), ("test", 100)):
        texts = sentences(count, 19.3, 52, 18_500)
        write(f"sst2/stsa.binary.{split}", (f"{n % 2} {' '.join(words)}" for n, words in enumerate(texts)))
    for split, count in (("train", 8936), ("test", 100)):
        blocks = (
            "".join(f"{word} P{int(word[1:]) % 44} B-C{int(word[1:]) % 22}\n" for word in words)
            for words in sentences(count, 23.7, 78, 9_300)
        )
        write(f"conll2000/{split}.txt", blocks)
    for split in ("TRAIN", "TEST"):
        examples = (generator.normal(size=(12, generator.integers(7, 26))).round(3) for _ in range(270))
        lines = (":".join(",".join(map(str, channel)) for channel in example) for example in examples)
        header = ["@classLabel true 1 2 3 4 5 6 7 8 9", "@data"]
        labelled = (f"{line}:{n % 9 + 1}" for n, line in enumerate(lines))
        write(f"japanese_vowels/JapaneseVowels_{split}.ts", [*header, *labelled])
    write("ptb/ptb.train.txt", map(" ".join, sentences(42_068, 21, 82, 9_998)))
    return folder


if __name__ == "__main__":
    main()
