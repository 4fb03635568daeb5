"""evaluate --predictions, and the wrong sequences that it lists."""

import csv
import json

import pytest

import lodtrain as lt
from tests.cli.calling import caller
from tests.tasks import trained

EMBED = {"embed": {"type": "embedding", "input": "text", "size": 8}}
POOL = {"pool": {"type": "sequence_pool", "pool_type": "sum"}}


def rows_of(task):
    task.model.evaluate(predictions=task.folder / "out.csv")
    with (task.folder / "out.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_example_and_head_agrees_with_the_scores(tmp_path, capsys):
    examples = [{"text": "=a " + "b " * (n * 5 % 7), "kind": "xyz"[n % 3], "size": n / 7} for n in range(40)]
    fields = {"text": {"type": "tokens"}, "kind": {"type": "label"}, "size": {"type": "number"}}
    heads = {
        "out": {"type": "classifier", "target": "kind"},
        "guess": {"type": "regressor", "input": "pool", "target": "size"},
    }
    task = trained(tmp_path, examples, fields, EMBED | POOL | heads, held_out=12, epochs=1)
    rows = rows_of(task)
    pairs = zip(task.test, task.model.predict(task.test), rows[::2], rows[1::2], strict=True)
    for line, (example, record, kind, size) in enumerate(pairs, 1):
        assert kind["key"] == size["key"] and kind["key"].endswith(f"test.jsonl:{line}")
        assert kind["example"] == str(line)
        assert (kind["truth"], kind["answer"]) == (example["kind"], record["out"]["label"])
        numbers = [float(cell) for cell in (kind["probability"], size["truth"], size["answer"])]
        expected = [record["out"]["probability"], example["size"], record["guess"]["value"]]
        assert numbers == pytest.approx(expected, rel=1e-4)
        assert kind["text"] == f"'{example['text'].strip()}"
    assert sum(float(row["loss"]) for row in rows) / 12 == pytest.approx(task.scores["loss"], rel=1e-5)

    call, data = caller(capsys), (tmp_path / "test.jsonl").read_bytes()
    call("evaluate", tmp_path / "run", "--predictions", tmp_path / "out.csv")
    refusal = call("evaluate", tmp_path / "run", "--predictions", tmp_path / "test.jsonl", status=2)
    assert "no former predictions" in refusal and (tmp_path / "test.jsonl").read_bytes() == data


def test_a_group_is_named_by_its_key(tmp_path):
    rows = [{"user": f"u{n // 2}", "text": "ab"[n % 2], "amount": n} for n in range(20)]
    fields = {"text": {"type": "tokens"}, "amount": {"type": "series"}}
    model = EMBED | {"out": {"type": "regressor", "target": "amount"}}
    first, second = rows_of(trained(tmp_path, rows, fields, model, {"group_by": "user"}, 4, epochs=1))
    assert (first["key"], second["key"]) == ("u8", "u9")
    assert json.loads(second["truth"]) == pytest.approx([18, 19])


@pytest.mark.parametrize("stream", [False, True])
def test_a_language_model_has_only_losses(tmp_path, stream):
    model = EMBED | {"out": {"type": "language_model", "target": "text"}}
    options = {"batch_size": 2, "epochs": 1} | ({"bptt": 4} if stream else {})
    task = trained(
        tmp_path,
        [{"text": "a b"}] * 20,
        {"text": {"type": "tokens"}},
        model,
        {"stream": stream},
        2,
        **options,
    )
    if stream:
        with pytest.raises(lt.UserError, match="one long example"):
            rows_of(task)
    else:
        assert [(row["truth"], row["answer"], float(row["loss"]) > 0) for row in rows_of(task)] == [
            ("a b", "", True)
        ] * 2


def test_a_decoders_wrong_words_are_listed_worst_first(tmp_path, capsys):
    words = [("ab", "A B"), ("ba", "B A")] * 40 + [("ab", "A B"), ("ab", "A A"), ("ba", "A A B B B")]
    fields = {"text": {"type": "tokens", "split": "chars"}, "sounds": {"type": "tokens"}}
    rnn = {"rnn": {"type": "basic_lstm", "hidden_size": 8, "bidirectional": True}}
    model = EMBED | rnn | {"out": {"type": "decoder", "target": "sounds", "hidden_size": 16}}
    task = trained(
        tmp_path, [{"text": text, "sounds": sounds} for text, sounds in words], fields, model, held_out=3
    )
    assert task.scores["details"]["out"]["mistakes"] == [
        {"input": "ba", "true": "A A B B B", "predicted": "B A", "edits": 4},
        {"input": "ab", "true": "A A", "predicted": "A B", "edits": 1},
    ]
    assert "A A B B B" in caller(capsys)("evaluate", tmp_path / "run")
    assert [row["answer"] for row in rows_of(task)] == ["A B", "A B", "B A"]
