"""Rewrite recorded.json.gz. Run `python -m tests.fluid.record` under Python 3.7 with paddlepaddle 1.8.5."""

import gzip
import json
from pathlib import Path

from tests.fluid import programs, recurrent_programs  # noqa: F401
from tests.fluid.job import PROGRAMS

RECORD = Path(__file__).parent / "recorded.json.gz"


def stored(array):
    values = array.ravel().tolist()
    values = [float(f"{value:.6g}") for value in values] if array.dtype.kind == "f" else values
    return [array.dtype.name, list(array.shape), values]


if __name__ == "__main__":
    from paddle import fluid

    found = {name: {key: stored(own) for key, own in run(fluid).items()} for name, run in PROGRAMS.items()}
    with gzip.GzipFile(RECORD, "wb", mtime=0) as file:
        file.write(json.dumps(found, separators=(",", ":"), sort_keys=True).encode())
