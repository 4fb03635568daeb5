import itertools
import random

import numpy as np
import pytest

from lodtrain.errors import UserError
from lodtrain.model.metrics import score
from lodtrain.model.metrics.edit_distance import ERROR_METRICS, edit_distance, error_counts
from lodtrain.model.metrics.ranking import softmax
from tests.model.building import build, untrained
from tests.tasks import assert_close, assert_independent_of_batching, trained, write_jsonl

WORDS = ["ab", "b", "cab", "d", "ee"]
ENCODER = """
embed: {type: embedding, input: text, size: 6}
encoder: {type: basic_gru, hidden_size: 5, bidirectional: true}
"""


def decoder(options="", source="encoder", target="title"):
    # Wide first weights make the choices far from even.
    given = f"input: {source}, target: {target}, param_attr: {{initializer: {{type: normal, scale: 2}}}}"
    return f"{ENCODER}out: {{type: decoder, hidden_size: 7, embedding_size: 3, {given}, {options}}}"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Reverse a word, double each a and drop each e."""
    generator = random.Random(0)
    words = ["".join(generator.choices("abcde", k=generator.randrange(7))) for _ in range(700)]
    return trained(
        tmp_path_factory.mktemp("decoder"),
        [{"word": it, "spelling": it[::-1].replace("a", "aa").replace("e", "")} for it in words],
        fields={name: {"type": "tokens", "split": "chars"} for name in ("word", "spelling")},
        model={
            "embed": {"type": "embedding", "input": "word", "size": 16},
            "encoder": {"type": "basic_lstm", "hidden_size": 24, "bidirectional": True},
            "out": {"type": "decoder", "target": "spelling", "hidden_size": 32, "embedding_size": 8}
            | {"dropout_prob": 0.05, "label_smoothing": 0.02},
        },
        held_out=40,
        epochs=10,
        schedule={"type": "cosine"},
        clip_norm=1,
    )


def test_learns_far_beyond_the_baseline(task):
    assert task.metrics()["sequence_error"] < 0.2 < 0.7 < task.baseline()["sequence_error"]
    assert task.metrics()["token_error"] < 0.06
    predicted = [record["out"]["text"] for record in task.model.predict([it["word"] for it in task.test])]
    wrong = sum(text != it["spelling"] for text, it in zip(predicted, task.test, strict=True))
    assert task.metrics()["sequence_error"] == wrong / len(task.test)


def test_is_independent_of_batching(task):
    assert_independent_of_batching(task, top_k=3)


def test_n_best_starts_with_the_plain_answer(task):
    for plain, several in zip(*(task.model.predict(task.test, top_k=k) for k in (None, 3)), strict=True):
        top = several["out"]["top_k"]
        assert_close(top[0], plain["out"])
        assert len({it["text"] for it in top}) == 3
        assert top[0]["probability"] >= top[1]["probability"] >= top[2]["probability"]


def test_a_token_that_train_lacks_is_wrong(task):
    path = write_jsonl(task.folder / "new.jsonl", [{"word": "bc", "spelling": it} for it in ("cb", "cz")])
    assert task.model.evaluate(path)["metrics"]["out"] == {"sequence_error": 0.5, "token_error": 0.25}


def teacher_forced(model, vocabulary, text, targets):
    """Each target's log-probability, from the Program that trains."""
    records = model.predict([{"text": text, "title": list(it)} for it in targets], layer="out")
    return [
        np.log(softmax(np.array(record["out"])))[
            range(len(it) + 1), [vocabulary.ids[w] for w in (*it, "</s>")]
        ].sum()
        for it, record in zip(targets, records, strict=True)
    ]


@pytest.mark.parametrize("penalty", [0, 1])
def test_a_full_beam_equals_brute_force(tmp_path, penalty):
    config = decoder(f"beam_size: 200, length_ratio: 1, length_penalty: {penalty}")
    model, vocabulary = untrained(tmp_path, config), build(tmp_path, config)[0].fields["title"].vocabulary
    texts = ["ab d", "", "ee b cab", "d"]
    for text, record in zip(texts, model.predict(texts, top_k=12), strict=True):
        every = [it for n in range(len(text.split()) + 1) for it in itertools.product(WORDS, repeat=n)]
        logs = dict(zip(every, teacher_forced(model, vocabulary, text, every), strict=True))
        best = sorted(every, key=lambda it: -logs[it] / (len(it) + 1) ** penalty)[:12]
        found = record["out"]["top_k"]
        assert [tuple(it["tokens"]) for it in found] == best
        assert np.log([it["probability"] for it in found]) == pytest.approx(
            [logs[it] for it in best], abs=1e-4
        )


def test_a_beam_of_one_is_greedy_up_to_each_own_limit(tmp_path):
    config = decoder("beam_size: 1, length_ratio: 1.5")
    model, vocabulary = untrained(tmp_path, config), build(tmp_path, config)[0].fields["title"].vocabulary
    texts, limits, cut_short = ["d", "ab d ee b", "cab b", "ee ee ab"], [2, 6, 3, 5], 0
    for text, limit, record in zip(texts, limits, model.predict(texts), strict=True):
        tokens = record["out"]["tokens"]
        scores = np.array(model.predict([{"text": text, "title": tokens}], layer="out")[0]["out"])
        greedy = [vocabulary[1 + it] for it in scores[:, 1:].argmax(axis=1)]
        assert greedy[:-1] == tokens
        assert len(tokens) == limit or (len(tokens) < limit and greedy[-1] == "</s>")
        cut_short += greedy[-1] != "</s>"
    assert cut_short


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"source": "encoder.last"}, "before the pooling"),
        ({"source": "text"}, "holds ids"),
        ({"target": "text"}, "computed from the target"),
        ({"target": "spelled"}, "one level of `split`"),
        ({"target": "topic"}, "type tokens"),
    ],
)
def test_refusals(tmp_path, changed, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, decoder(**changed))


def test_edit_distance_equals_its_definition():
    def slow(a, b):
        if not a or not b:
            return len(a) + len(b)
        return min(slow(a[1:], b) + 1, slow(a, b[1:]) + 1, slow(a[1:], b[1:]) + (a[0] != b[0]))

    generator = random.Random(0)
    for _ in range(100):
        a, b = (generator.choices(range(3), k=generator.randrange(6)) for _ in range(2))
        assert edit_distance(a, b) == slow(a, b)
    counts = error_counts([[1, 2], [], [3, 3, 4]], [[1, 2], [5], [4]])
    assert score(ERROR_METRICS, counts) == {"sequence_error": 2 / 3, "token_error": 3 / 4}
