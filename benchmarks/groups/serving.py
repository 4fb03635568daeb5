"""`lodtrain serve` on loopback, beside the exported model in ONNX Runtime behind the same server stack.

32 clients each send one sentence a request. They share the cores with whichever server has its turn.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np

from benchmarks import workloads
from benchmarks.harness import LODTRAIN, require, run_process
from benchmarks.table import OURS, Figure, Row, speed_row

_CLIENTS, _REQUESTS = 32, 20_000
_TARGET = 1.5


def rows(bench):
    yield from bench.measure("serve", _serve)


def _serve(bench, title):
    import lodtrain

    require("onnx", "onnxruntime", "starlette", "uvicorn")
    job = workloads.job(bench, "sst2")
    model, texts = bench.trained(job), workloads.texts(job)
    run_process(*LODTRAIN, "export", model, "--output", exported := model.with_name("model.onnx"))
    commands = {
        OURS: (*LODTRAIN, "serve", model, "--port", "0", "--device", "cpu", "--threads", bench.threads)
    }
    for mode, threads in product(("alone", "batched"), range(1, bench.threads + 1)):
        label = f"ONNX Runtime, {mode}, {threads} thread{'s' * (threads > 1)}"
        commands[label] = (sys.executable, "-m", "benchmarks.sides.onnx_server", exported, threads, mode)
    expected = lodtrain.load(model, "cpu").predict(texts)
    with ExitStack() as stack:
        servers = {label: stack.enter_context(_started(command)) for label, command in commands.items()}
        for label, (_, port) in servers.items():
            answers = _load(port, texts, len(texts))[2]
            found, wanted = ([own["out"]["probability"] for own in side] for side in (answers, expected))
            np.testing.assert_allclose(found, wanted, atol=1e-4, err_msg=f"{label} answers otherwise")
        yield from _endurance(title, *servers[OURS], texts, expected, _REQUESTS // (10 if bench.quick else 1))
        turns = {label: [] for label in servers}
        for _, (label, (_, port)) in product(range(3 if bench.quick else 15), servers.items()):
            turns[label].append(_load(port, texts, 2 * len(texts))[:2])
    for mode in ("alone", "batched"):
        sides = {label: own for label, own in turns.items() if label == OURS or mode in label}
        rates = {label: [rate for rate, _ in own] for label, own in sides.items()}
        yield speed_row(f"{title}, beside a server that runs requests {mode}", rates, _TARGET, "requests/s")
        quickness = {label: [1 / slow for _, slow in own] for label, own in sides.items()}
        yield speed_row(f"{title}, its 99th percentile", quickness, _TARGET)


def _endurance(title, process, port, texts, expected, count):
    before = _megabytes(process)
    answers = _load(port, texts, count)[2]
    exact = sum(found == wanted for found, wanted in zip(answers, cycle(expected), strict=False))
    yield Row(
        f"{title}, exactly predict's answer",
        "requests",
        Figure(exact),
        target=f"all {count:,}",
        met=exact == count,
    )
    yield Row(f"{title}, memory after them", "MB", Figure(_megabytes(process)), "before", Figure(before))


def _megabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


@contextmanager
def _started(command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.terminate()


def _load(port, texts, count):
    """The requests a second, the 99th percentile in seconds, and each request's record."""
    import uvloop

    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    bodies = (json.dumps({"examples": [text]}).encode() for text in texts)
    requests = enumerate(islice(cycle([head % len(body) + body for body in bodies]), count))
    seconds, replies = np.zeros(count), [b""] * count

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for place, request in requests:
            sent = time.perf_counter()
            writer.write(request)
            length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
            replies[place] = await reader.readexactly(int(length))
            seconds[place] = time.perf_counter() - sent
        writer.close()

    async def clients():
        started = time.perf_counter()
        await asyncio.gather(*(client() for _ in range(_CLIENTS)))
        return count / (time.perf_counter() - started)

    rate = uvloop.run(clients())
    return rate, np.quantile(seconds, 0.99), [json.loads(reply)["predictions"][0] for reply in replies]
