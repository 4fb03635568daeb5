"""A loaded model inside a larger program: in bulk, in other processes, and beside other threads."""

import multiprocessing
import pickle
import threading

import pytest

import lodtrain as lt
from lodtrain.data.fields.tokens import TokensField
from lodtrain.inference.overlap import overlapped
from tests.tasks import trained

MODEL = {
    "embed": {"type": "embedding", "input": "text", "size": 8},
    "encoder": {"type": "basic_lstm", "hidden_size": 8, "bidirectional": True},
    "pool": {"type": "sequence_pool", "pool_type": "max"},
    "out": {"type": "classifier", "target": "mood"},
}
ROWS = [{"text": "it's " + "good " * (n % 5) + "Bad " * (n % 3), "mood": "ab"[n % 2]} for n in range(40)]
TEXTS = [" ".join(["good", "new", "BAD", "it's", "é"][: n % 6] * (1 + n % 17)) for n in range(400)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    fields = {"text": {"type": "tokens", "lower": True}, "mood": {"type": "label"}}
    return (
        trained(tmp_path_factory.mktemp("service"), ROWS, fields, MODEL, held_out=4, epochs=1).folder / "run"
    )


def test_texts_in_bulk_get_the_answers_that_they_get_alone_through_a_collector(run, monkeypatch):
    model = lt.load(run, "cpu", threads=2)
    together = model.predict(TEXTS)
    monkeypatch.setattr(TokensField, "encode_directly", lambda field, examples: None)
    assert together == [model.predict([text])[0] for text in TEXTS]


def test_results_before_a_failed_job_come_first():
    def jobs():
        yield from (lambda number=number: number for number in range(3))
        raise lt.UserError("a wrong line")

    found = []
    with pytest.raises(lt.UserError, match="a wrong line"):
        found.extend(overlapped(jobs()))
    assert found == [0, 1, 2]


def test_a_pickle_needs_no_file_and_keeps_the_threads_and_precision(run, tmp_path):
    file = tmp_path / "model.safetensors"
    file.write_bytes((run / "best.safetensors").read_bytes())
    model = lt.load(file, threads=1, precision="int8")
    expected = model.predict(TEXTS[:9])
    file.unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert copy.predict(TEXTS[:9]) == expected == model.predict(TEXTS[:9])
    assert expected != lt.load(run).predict(TEXTS[:9])
    assert copy._backend.threads == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_predicts_can_predict(run):
    model, stop = lt.load(run, "cpu", threads=2), threading.Event()
    expected = model.predict(TEXTS[:9])

    def keep_busy():
        while not stop.is_set():
            model.predict(["good bad " * 2000])

    def check():
        assert model.predict(TEXTS[:9]) == expected

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        for _ in range(3):
            (child := multiprocessing.get_context("fork").Process(target=check)).start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        stop.set()
        thread.join()
