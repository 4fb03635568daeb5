"""The inputs that all sides share."""

from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.harness import Unavailable

MEAN_LENGTH = 20
_JOBS = Path(__file__).parent / "jobs"
_FOLDERS = {
    "sst2": "sst2",
    "chunk": "conll2000",
    "vowels": "japanese_vowels",
    "ptb": "ptb",
    "g2p-decoder": "g2p_fre",
}


def lengths(batch, ragged):
    """Ragged lengths are log-normal, much like those of sentences, with the mean of the equal ones."""
    if not ragged:
        return np.full(batch, MEAN_LENGTH)
    drawn = np.random.default_rng(0).lognormal(sigma=0.5, size=batch)
    return np.maximum(np.rint(drawn * MEAN_LENGTH / drawn.mean()), 1).astype(np.int64)


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def data_folder(bench, folder):
    if bench.data is None or not (bench.data / folder).is_dir():
        raise Unavailable(f"needs the data set {folder}/, in a folder given as --data (DATA= for make)")
    return (bench.data / folder).resolve()


def job(bench, name, *overrides):
    """A job as the arguments of `lodtrain train`: its config's path, then overrides."""
    return (
        str(_JOBS / f"{name}.yaml"),
        f"data.root={data_folder(bench, _FOLDERS[name])}",
        "device=cpu",
        f"threads={bench.threads}",
        *overrides,
    )


@cache
def load(job):
    """A job's config and splits. The peers read their data this way too, before any clock starts."""
    from lodtrain.data import load_splits
    from lodtrain.training import load_config

    config = load_config(job[0], job[1:])
    return config, load_splits(config.data, config.seed)


def texts(job):
    """The sst2 test sentences, without their labels."""
    root = next(part for part in job if part.startswith("data.root=")).partition("=")[2]
    return [line[2:] for line in Path(root, "stsa.binary.test").read_text("utf-8").splitlines()]


def sentences(job, alone):
    """The same sentences as (places, ids, lengths): one by one, or sorted by length in batches of 32."""
    test = load(job)[1].test
    order, size = (np.arange(len(test)), 1) if alone else (test.lengths().argsort(kind="stable"), 32)
    for places in np.split(order, range(size, len(order), size)):
        text = test.take(places).feed["text"]
        yield places, text.rows, text.levels[0].lengths
