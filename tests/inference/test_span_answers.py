import csv
import io
import json

import pytest

import lodtrain as lt
from tests.cli.calling import caller
from tests.exports import sentences
from tests.tasks import assert_independent_of_batching, train, trained, write_jsonl

ENCODER = {
    "embed": {"type": "embedding", "input": "words", "size": 12},
    "rnn": {"type": "basic_lstm", "hidden_size": 12, "bidirectional": True},
}


def found(record):
    return [(span["start"], span["end"], span["label"]) for span in record["out"]["spans"]]


@pytest.fixture(scope="module", params=["crf", "classifier"])
def task(request, tmp_path_factory):
    fields = {
        "words": {"type": "tokens", "column": "text", "split": "text", "lower": True, "normalize": "nfd"},
        "spans": {"type": "spans", "over": "words"},
    }
    examples = [{"text": text, "spans": spans} for text, spans in sentences(140)]
    model = ENCODER | {"out": {"type": request.param, "target": "spans"}}
    return trained(tmp_path_factory.mktemp("spans"), examples, fields, model, held_out=12, epochs=8)


def test_answers_are_spans_of_the_users_own_text(task):
    assert task.metrics()["span_f1"] == 1
    text = " 🎉  E\u0301MILE’s friend left\nNew  York."
    record, empty = task.model.predict([text, ""], keep=["text"])
    assert [(span["text"], span["label"]) for span in record["out"]["spans"]] == [
        ("E\u0301MILE", "PER"),
        ("New  York", "LOC"),
    ]
    for span in record["out"]["spans"]:
        assert text[span["start"] : span["end"]] == span["text"] and 0.5 < span["probability"] < 1
    assert record["text"] == text and empty["out"] == {"spans": []}
    assert_independent_of_batching(task)


def test_scores_are_those_of_characters_even_where_tags_cannot_hold_the_spans(task):
    text = "Anna's friend left New York. (1)"
    truths = [
        [(0, 4, "PER"), (19, 27, "LOC")],
        [(0, 3, "PER"), (1, 4, "PER"), (19, 26, "LOC")],  # cut
        [(0, 13, "PER"), (0, 4, "PER"), (19, 27, "LOC"), (23, 27, "TOWN"), (19, 27, "ORG")],  # nested
    ]
    file = write_jsonl(task.folder / "odd.jsonl", [{"text": text, "spans": spans} for spans in truths])
    assert found(task.model.predict([text])[0]) == truths[0]
    result = task.model.evaluate(file)
    assert result["metrics"]["out"]["span_f1"] == pytest.approx(2 * 4 / (6 + 10))
    counts = {label: row["count"] for label, row in result["details"]["out"]["classes"].items()}
    assert counts == {"PER": 5, "LOC": 3, "TOWN": 1, "ORG": 1}


def test_each_command_takes_spans_or_refuses_them(task, capsys):
    call, run, test = caller(capsys), task.folder / "run", task.folder / "test.jsonl"
    rows = csv.DictReader(io.StringIO(call("predict", run, test, "--format", "csv")))
    assert [json.loads(row["out.spans"]) for row in rows] == [
        record["out"]["spans"] for record in task.model.predict(test)
    ]
    assert "no spans" in call("predict", run, test, "--format", "conll", status=2)
    assert "no top-k" in call("predict", run, test, "--top-k", 2, status=2)
    assert "spans: spans" in call("check", task.folder / "config.yaml")
    assert "B-LOC" in (run / "report.html").read_text()
    pytest.importorskip("onnxruntime")
    call("export", run, "--output", task.folder / "model.onnx")


@pytest.fixture(scope="module")
def column_tagger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    places = ["Oslo B-LOC", "U.S. B-LOC", "New B-LOC\nYork I-LOC"]
    blocks = [f"Anna B-PER\n's O\nfriend O\nleft O\n{places[n % 3]}\n{',.'[n % 2]} O\n\n" for n in range(90)]
    (folder / "train.conll").write_text("".join(blocks))
    fields = {"words": {"type": "tokens", "column": 0}, "tags": {"type": "tags", "column": 1}}
    train(
        folder,
        {"train": "train.conll", "fields": fields},
        ENCODER | {"out": {"type": "crf", "target": "tags"}},
    )
    return folder / "run"


def test_a_tagger_of_ready_made_words_takes_raw_text(column_tagger, tmp_path, capsys):
    text, expected = "Anna’s  friend left U.S.,", [(0, 4, "PER"), (20, 24, "LOC")]
    model = lt.load(column_tagger)
    assert list(map(found, model.predict([text, {"text": text}], spans=True))) == [expected] * 2
    assert len(model.predict([text])[0]["out"]["tags"]) == 4
    (listed,) = model.predict([["Anna", "'s", "friend", "left", "New", "York", "."]], spans=True)
    assert [span["text"] for span in listed["out"]["spans"]] == ["Anna", "New York"]
    for name, content in (("new.txt", f"{text}\n"), ("new.csv", f'id,text\n1,"{text}"\n')):
        (tmp_path / name).write_text(content, encoding="utf-8")
        assert (
            found(json.loads(caller(capsys)("predict", column_tagger, tmp_path / name, "--spans")))
            == expected
        )


def test_only_a_tagger_of_text_has_spans(tmp_path):
    examples = [{"x": [1.0, -1.0], "tags": ["up", "down"]}] * 4
    fields = {"x": {"type": "series"}, "tags": {"type": "tags"}}
    model = trained(tmp_path, examples, fields, {"out": {"type": "crf", "target": "tags"}}, held_out=1).model
    with pytest.raises(lt.UserError, match="this head tags none"):
        model.predict(examples, spans=True)
    with pytest.raises(lt.UserError, match="only a tagger"):
        model.predict(examples, spans=True, layer="out")
