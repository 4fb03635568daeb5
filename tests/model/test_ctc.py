import itertools
import math
import random
import re
from collections import defaultdict

import numpy as np
import pytest

import lodtrain as lt
from lodtrain.model.search.ctc import greedy, prefix_search
from tests.model.building import build
from tests.model.building import examples as table
from tests.ops.oracles import log_softmax
from tests.tasks import assert_independent_of_batching, trained, write_jsonl


def test_greedy_merges_repeats_and_then_drops_blanks():
    assert greedy(np.eye(3)[[2, 0, 0, 2, 0, 1, 1, 2]]) == [0, 0, 1]
    assert greedy(np.zeros((0, 3))) == []


@pytest.mark.parametrize("frames", range(6))
def test_a_wide_beam_gives_every_sequences_exact_probability(frames):
    logs, exact = log_softmax(np.random.default_rng(frames).normal(size=(frames, 3))), defaultdict(float)
    for path in itertools.product(range(3), repeat=frames):
        exact[tuple(it for it, _ in itertools.groupby(path) if it != 2)] += math.exp(
            sum(logs[range(frames), list(path)])
        )
    found = {tuple(labels): math.exp(log) for labels, log in prefix_search(logs, 100)}
    assert found == pytest.approx(exact)
    assert list(found) == sorted(exact, key=exact.get, reverse=True)


def test_a_beam_adds_up_alignments_that_greedy_takes_one_by_one():
    logs = np.log([[0.4, 0.6], [0.4, 0.6]])
    assert greedy(logs) == []
    assert prefix_search(logs, 2) == [
        ([0], pytest.approx(math.log(0.64))),
        ([], pytest.approx(math.log(0.36))),
    ]


def examples(count=260):
    """Each letter sounds for one to three noisy frames, with silence after it."""
    generator, rows = random.Random(0), []
    for n in range(count):
        word = "".join(generator.choices("abcd", k=n % 6))
        sounds = "".join(letter * generator.randint(1, 3) + " " for letter in word) or " "
        frames = [[(sound == it) + generator.gauss(0, 0.1) for it in "abcd"] for sound in sounds]
        rows.append({"sound": frames, "word": word})
    return rows


@pytest.fixture(scope="module", params=[1, 4])
def task(request, tmp_path_factory):
    fields = {"sound": {"type": "series"}, "word": {"type": "tokens", "split": "chars"}}
    model = {
        "encoder": {"type": "basic_gru", "hidden_size": 12, "bidirectional": True},
        "out": {"type": "ctc", "target": "word", "beam_size": request.param},
    }
    return trained(tmp_path_factory.mktemp("ctc"), examples(), fields, model, held_out=24, epochs=8)


def test_it_learns_to_transcribe(task):
    assert task.metrics()["sequence_error"] < 0.1
    assert task.metrics()["token_error"] < 0.03
    assert min(task.baseline().values()) > 0.8
    example = next(it for it in task.test if len(it["word"]) == 5)
    (record,) = (it["out"] for it in task.model.predict([{"sound": example["sound"]}], top_k=3))
    assert record["text"] == record["top_k"][0]["text"] == example["word"]
    assert record["tokens"] == list(example["word"])
    chances = [it["probability"] for it in record["top_k"]]
    assert 1 > sum(chances) > chances[0] > chances[1] > chances[2] > 0


def test_batching_changes_nothing(task):
    assert_independent_of_batching(task, top_k=2)


@pytest.mark.parametrize(("frames", "word"), [(2, "aa"), (1, "abc"), (0, "a"), (2, "?")])
def test_a_target_that_cannot_be_produced_is_wrong_and_has_a_finite_loss(task, tmp_path, frames, word):
    sound = [[1, 0, 0, 0], [0, 0, 0, 0]][:frames]
    scores = task.model.evaluate(write_jsonl(tmp_path / "odd.jsonl", [{"sound": sound, "word": word}]))
    assert scores["metrics"]["out"]["sequence_error"] == 1
    assert 1 < scores["loss"] < 100


@pytest.mark.parametrize(
    ("layer", "frames"),
    [
        ("{type: tanh}", lambda rows: rows),
        ("{type: sequence_repeat, times: 2}", lambda rows: 2 * rows),
        ("{type: sequence_conv, num_filters: 3, filter_stride: 2}", lambda rows: math.ceil(rows / 2)),
    ],
)
def test_targets_that_cannot_fit_are_dropped_from_train_and_counted(tmp_path, caplog, layer, frames):
    def fits(row):
        target = row["text"].split()
        return frames(len(row["title"].split())) >= 2 * len(target) - len(list(itertools.groupby(target)))

    model = (
        f"embed: {{type: embedding, input: title, size: 4}}\nmid: {layer}\nout: {{type: ctc, target: text}}"
    )
    _, train = build(tmp_path, model)
    kept = [len(row["text"].split()) for row in table() if fits(row)]
    assert train.lengths("text").tolist() == kept
    assert f"dropped {24 - len(kept)} of 24 examples" in caplog.text
    assert re.search(r"\.jsonl:\d+: it has \d+ frame\(s\) and needs \d+", caplog.text)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("topic", "a field of type tokens"),
        ("spelled", "one level of `split`"),
        ("title", "computed from the target"),
    ],
)
def test_a_wrong_target_is_refused(tmp_path, target, message):
    with pytest.raises(lt.UserError, match=message):
        build(
            tmp_path,
            f"embed: {{type: embedding, input: title, size: 4}}\nout: {{type: ctc, target: {target}}}",
        )
