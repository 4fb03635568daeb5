"""Each head learns a generated task, and gives the same answers however its examples are batched."""

import math
import random

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from tests.tasks import Task, assert_close, assert_independent_of_batching, train, trained, write_jsonl

TEXT = {"text": {"type": "tokens"}}
EMBED = {"embed": {"type": "embedding", "input": "text", "size": 16}}
ENCODER = EMBED | {"rnn": {"type": "basic_lstm", "hidden_size": 16}}
POOL = {"pool": {"type": "sequence_pool", "pool_type": "max"}}


def texts(count=400, letters="abcdef", shortest=0):
    generator = random.Random(1)
    return [generator.choices(letters, k=generator.randint(shortest, 8)) for _ in range(count)]


def head(kind, target, **options):
    return {"out": {"type": kind, "target": target, **options}}


def test_classifier(tmp_path):
    examples = [{"text": " ".join(it), "has": "yes" if "a" in it else "no"} for it in texts()]
    task = trained(
        tmp_path, examples, TEXT | {"has": {"type": "label"}}, ENCODER | POOL | head("classifier", "has")
    )
    assert min(task.metrics().values()) > 0.95
    assert list(task.metrics()) == ["accuracy", "macro_f1", "auc"]
    labels = [example["has"] for example in examples]
    majority = max(("yes", "no"), key=labels[:-60].count)
    assert task.baseline()["accuracy"] == pytest.approx(labels[-60:].count(majority) / 60)
    assert_independent_of_batching(task, top_k=2)

    odd = write_jsonl(tmp_path / "odd.jsonl", [{"text": "a", "has": "yes"}, {"text": "a", "has": "maybe"}])
    scores = task.model.evaluate(odd)
    assert scores["metrics"]["out"]["accuracy"] == 0.5
    assert scores["details"]["out"]["confusions"] == [{"true": "maybe", "predicted": "yes", "count": 1}]


def test_tagger_and_regressor_on_one_encoder(tmp_path):
    examples = [{"text": it, "before": ["-", *it][:-1], "count": 100 + 10 * it.count("a")} for it in texts()]
    fields = TEXT | {"before": {"type": "tags"}, "count": {"type": "number"}}
    counter = {"counter": {"type": "regressor", "input": "rnn.last", "target": "count"}}
    task = trained(tmp_path, examples, fields, ENCODER | head("classifier", "before") | counter, epochs=8)
    assert task.metrics()["accuracy"] > 0.95 > 0.3 > task.baseline()["accuracy"]
    assert task.metrics("counter")["rmse"] < task.baseline("counter", "mean")["rmse"] / 3
    errors = [
        it["counter"]["value"] - true["count"]
        for it, true in zip(task.model.predict(task.test), task.test, strict=True)
    ]
    assert task.metrics("counter")["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-4)
    assert task.model.predict(["b a c"])[0]["out"] == {"tags": ["-", "b", "a"]}
    assert_independent_of_batching(task, top_k=2)


def test_several_labels(tmp_path):
    examples = [{"text": it, "found": sorted({*it} & {*"abc"})} for it in texts()]
    model = EMBED | POOL | head("classifier", "found", class_weights="balanced", label_smoothing=0.05)
    task = trained(tmp_path, examples, TEXT | {"found": {"type": "labels"}}, model)
    assert min(task.metrics().values()) > 0.95 > 0.7 > task.baseline()["micro_f1"]
    assert sorted(task.model.predict(["c d a"])[0]["out"]["labels"]) == ["a", "c"]
    assert_independent_of_batching(task, top_k=2)
    odd = write_jsonl(tmp_path / "odd.jsonl", [{"text": "a", "found": ["a", "z"]}])
    assert task.model.evaluate(odd)["metrics"]["out"]["micro_f1"] == pytest.approx(2 / 3)


def test_pairs_through_a_shared_encoder(tmp_path):
    pairs = zip(texts(letters="ab", shortest=1), reversed(texts(letters="ab", shortest=1)), strict=True)
    examples = [{"text": one, "other": two, "same": one[-1] == two[-1]} for one, two in pairs]
    fields = TEXT | {"other": {"type": "tokens", "vocabulary": "text"}, "same": {"type": "label"}}
    again = {
        "embed2": {"like": "embed", "input": "other"},
        "rnn2": {"like": "rnn"},
        "both": {"type": "elementwise_mul", "input": ["rnn.last", "rnn2.last"]},
    }
    task = trained(tmp_path, examples, fields, ENCODER | again | head("classifier", "same"))
    assert task.metrics()["accuracy"] > 0.95 > 0.7 > task.baseline()["accuracy"]


def test_regressor_for_each_step_with_a_feature(tmp_path):
    generator = np.random.default_rng(0)
    examples = []
    for n in range(300):
        steps, offset = generator.normal(size=n % 6), generator.normal()
        both = np.stack([50 * (steps.cumsum() + offset), -steps], axis=1)
        examples.append({"x": steps.tolist(), "offset": offset, "y": both.tolist()})
    fields = {"x": {"type": "series"}, "offset": {"type": "number"}, "y": {"type": "series"}}
    model = {"rnn": {"type": "basic_gru", "input": ["x", "offset"], "hidden_size": 24}}
    task = trained(tmp_path, examples, fields, model | head("regressor", "y", loss="huber"), epochs=8)
    assert task.metrics()["rmse"] < task.baseline()["rmse"] / 3
    assert np.shape(task.model.predict([{"x": [1, 2, 3], "offset": 0}])[0]["out"]["values"]) == (3, 2)
    assert_independent_of_batching(task)


def test_forecast(tmp_path):
    load = [500 + 100 * math.sin(hour * math.tau / 12) for hour in range(400)]
    (tmp_path / "load.csv").write_text(
        "hour,load\n" + "".join(f"{n},{it:.4f}\n" for n, it in enumerate(load))
    )
    data = {
        "train": "load.csv",
        "test": {"last": 0.2},
        "order_by": "hour",
        "window": {"length": 12, "horizon": 4},
        "fields": {"load": {"type": "series"}, "next": {"type": "series", "column": "load", "future": True}},
    }
    train(
        tmp_path,
        data,
        {"rnn": {"type": "basic_gru", "hidden_size": 16}} | head("regressor", "next", input="rnn.last"),
    )
    task = Task(tmp_path, [])
    naive = [load[now + ahead] - load[now] for now in range(331, 396) for ahead in range(1, 5)]
    assert task.baseline(name="last value")["mae"] == pytest.approx(np.abs(naive).mean(), rel=1e-4)
    assert task.metrics()["rmse"] < task.baseline(name="mean")["rmse"] / 10
    assert_close(task.model.evaluate(batch_size=3), task.scores)
    (record,) = task.model.predict(tmp_path / "load.csv", keep=["hour"])
    assert record["hour"] == "399"
    assert record["out"]["values"] == pytest.approx(load[4:8], abs=15)


def test_language_model_on_sequences(tmp_path):
    examples = [{"text": " ".join("abcdef"[n % 5 :])} for n in range(260)]
    task = trained(tmp_path, examples, TEXT, ENCODER | head("language_model", "text", tie_weights=True))
    assert "out_w" not in checkpoint.load(tmp_path / "run").parameters
    # One of five starts, and nothing else to guess in the five targets of an average example.
    assert 5**0.2 <= task.metrics()["perplexity"] < 1.5 < 5 < task.baseline()["perplexity"]
    records = [record["out"] for record in task.model.predict(task.test)]
    assert records[0]["tokens"] == 7
    mean = sum(it["log_probability"] for it in records) / sum(it["tokens"] for it in records)
    assert math.exp(-mean) == pytest.approx(task.metrics()["perplexity"])
    assert task.model.generate("b c", temperature=0) == "b c d e f"
    assert len({task.model.generate(seed=seed) for seed in range(20)}) > 2
    assert task.model.generate(seed=3, temperature=3) == task.model.generate(seed=3, temperature=3)
    assert_independent_of_batching(task, top_k=1)


def test_language_model_on_a_stream(tmp_path):
    (tmp_path / "text.txt").write_text("aab\nabb\n" * 200)
    data = {
        "train": "text.txt",
        "test": 0.1,
        "stream": True,
        "fields": {"text": {"type": "tokens", "split": "chars"}},
    }
    # Three steps do not always show which line this is: only the carried state does.
    train(tmp_path, data, ENCODER | head("language_model", "text"), bptt=3, batch_size=5, epochs=3)
    task = Task(tmp_path, [])
    assert task.metrics()["perplexity"] < 1.1 < 2.5 < task.baseline()["perplexity"]
    assert_close(task.model.evaluate(batch_size=3), task.scores)
    assert task.model.generate("aab\nabb\naa", max_tokens=9, temperature=0) == "aab\nabb\naab\nabb\naab"


@pytest.mark.parametrize("trainable", [False, True])
def test_pretrained_vectors(tmp_path, trainable):
    (tmp_path / "vectors.txt").write_text("a 1 2\nb -1 0.5\nunused 3 3\n")
    examples = [{"text": it, "has": "a" in it} for it in texts(100)]
    embed = EMBED["embed"] | {"size": 2, "vectors": "vectors.txt", "param_attr": {"trainable": trainable}}
    model = {"embed": embed} | POOL | head("classifier", "has")
    trained(tmp_path, examples, TEXT | {"has": {"type": "label"}}, model, max_steps=1)
    (tmp_path / "vectors.txt").unlink()
    rows = lt.load(tmp_path / "run").predict(["a b"], layer="embed")[0]["embed"]
    assert np.allclose(rows, [[1, 2], [-1, 0.5]], atol=0.03)
    assert (rows != [[1, 2], [-1, 0.5]]) == trainable


def test_vectors_keep_the_first_words_that_train_lacks(tmp_path):
    (tmp_path / "vectors.txt").write_text("4 2\na 1 2\nNew 3 4\nnew 5 6\nrare 7 8\n")
    examples = [{"text": it, "has": "a" in it} for it in texts(100)]
    embed = EMBED["embed"] | {"size": 2, "vectors": "vectors.txt", "extra_words": 3}
    fields = {"text": {"type": "tokens", "lower": True}, "has": {"type": "label"}}
    trained(tmp_path, examples, fields, {"embed": embed} | POOL | head("classifier", "has"), max_steps=1)
    (tmp_path / "vectors.txt").unlink()
    lt.train(tmp_path / "config.yaml", ["train.max_steps=2"], tmp_path / "run", resume=True)
    new, rare, unknown = lt.load(tmp_path / "run").predict(["NEW rare zzz"], layer="embed")[0]["embed"]
    assert new == [5, 6] and rare == unknown
    with pytest.raises(lt.UserError, match="`vectors`, which is not set"):
        lt.train(tmp_path / "config.yaml", ["model.embed.vectors=null"], tmp_path / "other")
