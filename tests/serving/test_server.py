"""A real server on loopback."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import lodtrain as lt
from lodtrain.serving.answers import answer

ROWS = [
    {"user": n // 3, "event": "abc"[n * n % 3], "amount": n % 5, "plan": "xy"[n // 3 % 2]} for n in range(60)
]
CONFIG = {
    "data": {
        "valid": None,
        "group_by": "user",
        "fields": {"event": {"type": "tokens"}, "amount": {"type": "series"}, "plan": {"type": "label"}},
    },
    "model": {
        "embed": {"type": "embedding", "input": "event", "size": 4},
        "encoder": {"type": "basic_gru", "input": ["embed", "amount"], "hidden_size": 8},
        "out": {"type": "classifier", "input": "encoder.last", "target": "plan"},
    },
    "train": {"epochs": 1},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lt.train(CONFIG, output=folder, data={"train": ROWS})
    return folder


@contextmanager
def serving(run, *options):
    command = [sys.executable, "-m", "lodtrain", "serve", run, "--port", "0", "--threads", "1", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            host, port = process.stdout.readline().removeprefix("Serving on http://").split(":")
            assert host == "127.0.0.1"
            yield process, int(port)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(run):
    with serving(run, "--max-body", "5000", "--max-queue", "2") as (_, port):
        yield port


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60))


def ask(connection, body=None, path="/predict"):
    text = body if isinstance(body, str | None) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, text)
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def test_it_answers_as_predict_does_and_describes_itself(run, port):
    options = {"keep": ["plan"], "top_k": 2}
    with connect(port) as connection:
        assert ask(connection, path="/health") == (200, {"status": "ok"})
        expected = lt.load(run).predict(ROWS, **options)
        assert ask(connection, {"examples": ROWS, **options}) == (200, {"predictions": expected})
        assert ask(connection, {"examples": []}) == (200, {"predictions": []})
        _, described = ask(connection, path="/model")
    assert described["inputs"]["amount"] == {"type": "series", "columns": ["amount"]}
    assert (described["group_by"], described["heads"]["out"]["labels"]) == ("user", ["x", "y"])
    assert described["limits"] == {"body": 5000, "queue": 2}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ("{", 400, "not JSON"),
        ("[" * 4000, 400, "not JSON"),
        ({"examples": __file__}, 400, "a list of examples"),
        ({"examples": [__file__]}, 422, "records:1: expected an object"),
        ({"examples": ROWS[:1], "input_format": "csv"}, 400, "unknown option 'input_format'"),
        ({"examples": ROWS[:1], "top_k": True}, 400, "top_k must be a whole number"),
        ({"examples": ROWS[:1], "layer": "no"}, 422, "there is no layer"),
        ({"examples": [ROWS[0], ROWS[1] | {"amount": "\ud83d"}]}, 422, "records:2: column 'amount'"),
        ({"examples": ROWS * 2}, 413, "over 5,000 bytes"),
        (None, 405, "POST /predict"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_what_is_wrong(port, body, status, message):
    with connect(port) as connection:
        found, reply = ask(connection, body)
    assert found == status and message in reply["error"]


def test_a_bad_example_harms_no_other_request_of_its_batch(run, monkeypatch):
    model = lt.load(run)
    requests = [ROWS[:2], [ROWS[0] | {"amount": "x"}], ROWS[1:7], ROWS[:1]]
    bodies = [json.dumps({"examples": rows}).encode() for rows in requests]
    replies = answer(model, bodies)
    assert [reply.status for reply in replies] == [200, 422, 200, 200]
    for place in (0, 2, 3):  # user 0 is in each, and is not joined across them
        assert json.loads(replies[place].body)["predictions"] == model.predict(requests[place])

    sizes, encode = [], model.predictor().inputs.encode
    monkeypatch.setattr(
        model.predictor().inputs, "encode", lambda batch: sizes.append(len(batch)) or encode(batch)
    )
    answer(model, [bodies[0], bodies[2], bodies[3]])
    assert sizes == [5]


@contextmanager
def half_sent(port):
    """A request that the server has begun to read. Gives a function that completes it."""
    body = json.dumps({"examples": ROWS[:3]}).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(head.encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        yield lambda: client.sendall(body) or client.recv(12)


def test_a_full_queue_gets_503_and_recovers(port):
    with half_sent(port) as complete, half_sent(port), connect(port) as connection:
        assert ask(connection, {"examples": []})[0] == 503
        assert ask(connection, path="/health")[0] == 200
        assert complete() == b"HTTP/1.1 200"
        assert ask(connection, {"examples": []})[0] == 200


@pytest.mark.slow
def test_a_client_that_leaves_gives_its_place_back(run):
    with serving(run, "--max-queue", "1") as (_, port), connect(port) as connection:
        with half_sent(port):
            assert ask(connection, {"examples": []})[0] == 503
        deadline = time.monotonic() + 20  # before the server would give up on the body
        while ask(connection, {"examples": []})[0] != 200:
            assert time.monotonic() < deadline


def test_a_body_in_several_parts_is_read_whole(run, port):
    body = json.dumps({"examples": ROWS[:6]}).encode()

    def parts():
        for start in range(0, len(body), 100):
            time.sleep(0.01)
            yield body[start : start + 100]

    with connect(port) as connection:
        connection.request("POST", "/predict", parts())
        assert json.load(connection.getresponse()) == {"predictions": lt.load(run).predict(ROWS[:6])}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_sigterm_finishes_what_is_in_flight(run):
    with serving(run) as (process, port), half_sent(port) as complete:
        process.send_signal(signal.SIGTERM)
        while is_listening(port):
            time.sleep(0.02)
        assert complete() == b"HTTP/1.1 200"
        assert process.wait(60) == 0


@pytest.mark.slow
def test_a_port_that_is_taken_is_named(run, port):
    command = [sys.executable, "-m", "lodtrain", "serve", run, "--port", str(port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and f"127.0.0.1:{port}: cannot listen here" in done.stderr


@pytest.mark.slow
def test_many_clients_get_exactly_the_answers_of_predict(run):
    model = lt.load(run)
    requests = [ROWS[start : start + 1 + start % 7] for start in range(50)]
    expected = [(200, {"predictions": model.predict(rows)}) for rows in requests]

    def client(number):
        places = [(number + 3 * turn) % 50 for turn in range(625)]
        with connect(port) as connection:
            return sum(ask(connection, {"examples": requests[place]}) == expected[place] for place in places)

    with serving(run) as (_, port), ThreadPoolExecutor(32) as clients:
        assert sum(clients.map(client, range(32))) == 20_000
