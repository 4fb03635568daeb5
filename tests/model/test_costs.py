"""Memory and work in proportion to the input, by sizes and counts."""

import tracemalloc

import numpy as np
import pytest

import lodtrain as lt
from lodtrain.advice.check import check
from lodtrain.backends import select
from lodtrain.backends.reference import wide_softmax
from lodtrain.lod import Level
from lodtrain.model import Scorer
from lodtrain.model.metrics import label_sets
from lodtrain.model.search.ctc import prefix_search
from tests.model.building import untrained
from tests.tasks import assert_close, train, trained, write_jsonl


@pytest.fixture(autouse=True)
def _traced_arrays(monkeypatch):
    """tracemalloc sees NumPy's arrays, but not the native kernels' pool."""
    monkeypatch.setenv("LODTRAIN_KERNELS", "numpy")


def peak(work, *arguments, **options):
    tracemalloc.start()
    try:
        work(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


LABELS = 400


@pytest.fixture
def labeller(tmp_path):
    rows = [{"text": f"w{n % 99}", "label": [f"c{n % LABELS}", f"c{n % 99}"]} for n in range(LABELS + 60)]
    model = {
        "embed": {"type": "embedding", "size": 4},
        "pool": {"type": "sequence_pool", "pool_type": "sum"},
        "out": {"type": "classifier", "target": "label"},
    }
    return trained(tmp_path, rows, {"text": {"type": "tokens"}, "label": {"type": "labels"}}, model, epochs=3)


def test_scoring_many_labels_holds_no_score_for_each_row_and_label(labeller):
    few, many = (write_jsonl(labeller.folder / f"{n}.jsonl", labeller.test * n) for n in (5, 35))
    labeller.model.evaluate(few)
    growth = peak(labeller.model.evaluate, many, batch_size=60) - peak(
        labeller.model.evaluate, few, batch_size=60
    )
    assert growth < 30 * 60 * LABELS  # a byte for each further score


def test_a_second_pass_gives_the_auc_that_held_scores_give(labeller, monkeypatch):
    twice = labeller.model.evaluate(batch_size=7)
    monkeypatch.setattr(label_sets, "_FEW_LABELS", LABELS)
    assert labeller.model.evaluate(batch_size=7) == twice
    assert twice["metrics"]["out"]["auc"] > 0.5
    assert twice["details"]["out"]["baselines"]["commonest labels"]["auc"] == 0.5


ATTENDING = """
embed: {type: embedding, input: text, size: 16}
source: {type: tanh}
reader:
  type: recurrent
  input: embed
  memories: {h: {size: 16, next: cell}}
  step:
    look: {type: attention, input: source, query: h, size: 16}
    cell: {type: gru_unit, input: [embed, look], hidden_t_prev: h}
out: {type: classifier, input: reader.last, target: topic}
"""
DECODING = """
embed: {type: embedding, input: text, size: 16}
out: {type: decoder, target: title, hidden_size: 16, beam_size: 1, length_ratio: 0.01}
"""


def test_attention_in_a_step_predicts_in_linear_memory(tmp_path):
    model = untrained(tmp_path, ATTENDING)
    model.predict(["ab"])
    short, long = (peak(model.predict, ["ab " * length]) for length in (50, 200))
    assert long < 5 * short


def test_a_decoder_scores_in_linear_memory(tmp_path):
    model = untrained(tmp_path, DECODING)
    rest = {"topic": "x", "plan": "pro", "age": 1}
    files = [
        write_jsonl(
            tmp_path / f"{n}.jsonl", [{"text": "ab " * n, "title": "b " * n, "tags": "A " * n, **rest}]
        )
        for n in (1, 50, 200)
    ]
    _, short, long = (peak(model.evaluate, file) for file in files)
    assert long < 5 * short


WORDS, LENGTH = 1100, 1000


def language_model(folder, tied):
    (folder / "train.txt").write_text("".join(f"w{n} w{n + 1}\n" for n in range(0, WORDS, 2)))
    (folder / "long.txt").write_text(" ".join(f"w{n * n % WORDS}" for n in range(LENGTH)) + "\nw1\n")
    model = {
        "embed": {"type": "embedding", "size": 4},
        "out": {"type": "language_model", "target": "text", "tie_weights": tied},
    }
    train(folder, {"train": "train.txt", "fields": {"text": {"type": "tokens"}}}, model, max_steps=2)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(wide_softmax, "SCORES_AT_ONCE", 2**14)  # the native kernels' are smaller still


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "ask",
    [
        lambda model, file: model.evaluate(file),
        lambda model, file: model.predict(file, top_k=3),
        lambda model, file: model.generate(file.read_text(), max_tokens=2, seed=1),
    ],
    ids=["evaluate", "predict", "generate"],
)
def test_a_language_model_never_holds_a_long_lines_scores(ask, tied, tmp_path, request):
    language_model(tmp_path, tied)
    whole = ask(lt.load(tmp_path / "run"), tmp_path / "long.txt")
    request.getfixturevalue("small_blocks")
    model = lt.load(tmp_path / "run")
    assert_close(ask(model, tmp_path / "long.txt"), whole, 1e-5)
    assert peak(ask, model, tmp_path / "long.txt") < WORDS * LENGTH  # a byte for each score


def test_the_likeliest_next_tokens_are_those_of_the_last_row(tmp_path):
    language_model(tmp_path, tied=False)
    model, texts = lt.load(tmp_path / "run"), ["w3 w8", "", "w5"]
    for record, vectors in zip(model.predict(texts, top_k=2), model.predict(texts, layer="out"), strict=True):
        powers = np.exp(vectors["out"][-1])
        best = np.sort(powers / powers.sum())[:-3:-1].tolist()
        assert [entry["probability"] for entry in record["out"]["top_k"]] == pytest.approx(best, rel=1e-4)


def test_check_scores_the_longest_example_of_valid(tmp_path, monkeypatch):
    language_model(tmp_path, tied=False)
    scored = []
    monkeypatch.setattr(
        Scorer, "__call__", lambda _, dataset, scope: scored.append(dataset.lengths().tolist())
    )
    check(tmp_path / "config.yaml", [f"data.valid={tmp_path / 'long.txt'}"])
    assert scored == [[LENGTH]]


def test_ctc_search_copies_no_prefix():
    """Frames that are nearly sure, so the prefixes are as long as the input."""

    def allocated(length):
        logs = np.log(np.eye(5)[np.arange(length) % 4] * 0.95 + 0.01)
        largest = []

        class Frames(np.ndarray):
            def __iter__(self):
                for frame in np.asarray(self):
                    before = tracemalloc.get_traced_memory()[0]
                    tracemalloc.reset_peak()
                    yield frame
                    largest.append(tracemalloc.get_traced_memory()[1] - before)

        peak(prefix_search, logs.view(Frames), 4)
        return np.median(largest[-20:])

    assert allocated(600) < 1.5 * allocated(60)


def test_ctcs_loss_without_a_gradient_keeps_no_lattice():
    def loss(length):
        logits, labels = np.zeros((2 * length, 3), np.float32), np.arange(length) % 2
        frames, level = Level.from_lengths([2 * length]), Level.from_lengths([length])
        select("cpu").ctc_loss(logits, logits[:, 0], frames, labels, level, 2, None, np.zeros(1, np.float32))

    loss(1)
    assert peak(loss, 200) < 5 * peak(loss, 50)
