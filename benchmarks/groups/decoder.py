"""The g2p-decoder recipe beside the release, whose tree is taken from git's history and built once."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import workloads
from benchmarks.harness import Side, Unavailable
from benchmarks.table import OURS, speed_row
from benchmarks.targets import LEAST

RELEASE = "855a915"
_ROOT = Path(__file__).parents[2]
_TREE = _ROOT / "build" / f"release-{RELEASE}"


def rows(bench):
    yield from bench.measure("g2p-decoder, training", _training)
    yield from bench.measure("g2p-decoder, scoring", _scoring)


def _training(bench, title):
    yield _race(bench, title, "tokens/s", "job", job=_recipe(bench))


def _scoring(bench, title):
    """Both search with one model, which the release trains until its hypotheses end where they should."""
    job = _recipe(bench)
    with tempfile.TemporaryDirectory() as folder:
        bench.call(Side("release.train", job=(*job, "train.epochs=3", "data.valid=null"), output=folder))
        data = bench.data / "g2p_fre" / "fre_test.tsv"
        yield _race(bench, title, "words/s", "scoring", model=folder, data=data, threads=bench.threads)


def _race(bench, title, unit, function, **arguments):
    sides = {OURS: Side(f"ours.{function}", **arguments), RELEASE: Side(f"release.{function}", **arguments)}
    return speed_row(title, bench.race(sides, 0.3, rounds=7), LEAST[title], unit)


def _recipe(bench):
    """The release's own config, so that both sides train the same model."""
    job = workloads.job(bench, "g2p-decoder")
    if not _TREE.exists():
        _build()
    bench.call(Side("release.open_tree", tree=_TREE))
    return str(_TREE / "recipes" / "g2p-decoder.yaml"), *job[1:]


def _build():
    _TREE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_TREE.parent) as folder:
        archive, tree = Path(folder, "release.zip"), Path(folder, "tree")
        try:
            _run(_ROOT, "git", "archive", "--output", archive, RELEASE)
            shutil.unpack_archive(archive, tree)
            _run(tree, sys.executable, "-m", "pip", "install", "--no-deps", "--target", "installed", ".")
        except OSError as error:
            raise Unavailable(f"needs git, to take the release from the history: {error}") from None
        tree.rename(_TREE)


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"cannot build the release {RELEASE}: {done.stderr.strip().splitlines()[-1]}")
