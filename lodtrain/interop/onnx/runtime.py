"""ONNX Runtime in a process of its own, so that a crash there becomes an error here.

That process runs this file as a script, so the file imports nothing of lodtrain.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any


class RunFailed(Exception):
    """ONNX Runtime gave no results. The message says why."""


def run(model: bytes, feeds: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """For each feed, every output by name."""
    command = [sys.executable, "-P", __file__]
    process = subprocess.run(command, input=pickle.dumps((model, feeds)), capture_output=True)
    if process.returncode:
        complaint = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RunFailed(f"its process ended with status {process.returncode}. {complaint}".strip())
    results: list[dict[str, Any]] = pickle.loads(process.stdout)
    return results


def _main() -> None:
    import onnxruntime

    model, feeds = pickle.load(sys.stdin.buffer)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    pickle.dump(
        [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds], sys.stdout.buffer
    )


if __name__ == "__main__":
    _main()
