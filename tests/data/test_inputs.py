import io
from types import SimpleNamespace

import numpy as np
import pytest

from lodtrain.data import Inputs, load_splits
from lodtrain.errors import UserError
from tests.data.helpers import RAW_SERIES, REVIEWS, nested

TABLE = {"a.csv": "text,topic\na b,x\nc,y\n"}


def inputs_for(options, *names, keep=()):
    fields = load_splits(options, 1).fields
    return Inputs(options, {name: fields[name] for name in names}, keep), fields


def encoded(inputs, fields, examples):
    batch = inputs.encode(list(examples))
    return {name: nested(fields[name], it, batch.unseen[name]) for name, it in batch.feed.items()}


@pytest.mark.parametrize(
    "piped",
    [
        "b a\n\nnew\n",
        'id,Text\n1,b a\n2,""\n3,new\n',
        '{"text": "b a"}\n{"text": null}\n{"text": "new"}\n',
    ],
)
def test_a_pipe_needs_no_target_and_keeps_empty_texts(configure, monkeypatch, piped):
    inputs, fields = inputs_for(configure(TABLE, REVIEWS), "text")
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BytesIO(piped.encode())))
    assert encoded(inputs, fields, inputs.read("-")) == {"text": [["b", "a"], [], ["<unk>"]]}


@pytest.mark.parametrize("lines", [["a\n"], ["text,id\n", "a,1\n"], ['{"text": "a"}\n']])
def test_an_example_is_yielded_before_the_next_line_is_read(configure, monkeypatch, lines):
    inputs, _ = inputs_for(configure(TABLE, REVIEWS), "text")
    waiting = [line.encode() for line in [*lines, "later\n"]]

    class Pipe(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            return io.BytesIO(waiting.pop(0)).readinto(buffer)

    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=io.BufferedReader(Pipe())))
    assert next(inputs.read("-"))["text"] == "a"
    assert waiting == [b"later\n"]


def test_a_line_that_the_pattern_does_not_match_is_the_input(configure):
    files = {"a.txt": "1 a b\n0 c\n", "b.txt": "1 a\nb c\n"}
    options = configure(files, REVIEWS, pattern="(?P<topic>[01]) (?P<text>.*)")
    inputs, fields = inputs_for(options, "text")
    assert encoded(inputs, fields, inputs.read(options.root / "b.txt")) == {"text": [["a"], ["b", "c"]]}


def test_records_by_column_by_field_name_or_bare(configure):
    options = configure({"a.tsv": "a b\tx\n"}, {"words": {"type": "tokens", "column": 0}}, header=False)
    inputs, fields = inputs_for(options, "words")
    records = [{0: "a"}, {"words": ["b", "a"]}, "b"]
    assert encoded(inputs, fields, inputs.from_records(records)) == {"words": [["a"], ["b", "a"], ["b"]]}
    with pytest.raises(UserError, match="records:2: no column 0"):
        list(inputs.from_records(["a", {"other": "a"}]))


def test_a_series_of_another_width_is_refused(configure):
    inputs, _ = inputs_for(configure({"a.jsonl": '{"x": [[1, 2], [3, 4]]}'}, {"x": "series"}), "x")
    assert inputs.encode(list(inputs.from_records([{"x": np.ones((3, 2))}]))).feed["x"].shape == (3, 2)
    with pytest.raises(UserError, match="3 values a row, but 'x' has 2"):
        inputs.encode(list(inputs.from_records([{"x": np.ones((2, 3))}])))
    with pytest.raises(UserError, match="a number is missing"):
        inputs.encode(list(inputs.from_records([{"x": np.full((2, 2), np.nan)}])))


def test_groups_keep_their_key_and_columns(configure):
    table = {"a.csv": "user,t,x,plan\n007,2,20,pro\nv,1,5,free\n007,1,10,pro\n"}
    options = configure(table, {"x": RAW_SERIES}, group_by="user", order_by="t")
    inputs, fields = inputs_for(options, "x", keep=["plan", "t"])
    first, second = inputs.read(options.root / "a.csv")
    assert (first.key, first.kept("plan"), first.kept("t")) == ({"user": "007"}, "pro", ["1", "2"])
    assert encoded(inputs, fields, [first, second]) == {"x": [[10, 20], [5]]}


def test_the_last_window_is_forecast(configure, caplog):
    fields = {
        "x": RAW_SERIES,
        "y": RAW_SERIES | {"column": "x", "future": True},
        "sale": RAW_SERIES | {"future": True},
    }
    files = {"a.csv": "x,sale\n1,0\n2,0\n3,1\n4,0\n", "b.csv": "x,sale\n3,0\n4,0\n,1\n"}
    options = configure(files, fields, window={"length": 2, "horizon": 1})
    inputs, fitted = inputs_for(options, "x")
    assert encoded(inputs, fitted, inputs.read(options.root / "a.csv")) == {"x": [[3, 4]]}
    for records in ([{"x": 7}, {"x": 8}, {"x": 9}], [{"x": [7, 8, 9]}]):
        assert encoded(inputs, fitted, inputs.from_records(records)) == {"x": [[8, 9]]}
    assert encoded(inputs, fitted, inputs.from_records([{"x": 1}])) == {"x": [[1]]}
    assert "has 1 step(s), and the model was trained on 2 or more" in caplog.text
    inputs, fitted = inputs_for(options, "x", "sale")
    assert encoded(inputs, fitted, inputs.read(options.root / "b.csv")) == {"x": [[3, 4]], "sale": [[1]]}


CONLL = {"a.conll": "a X B\nb Y I\n"}, {"type": "tokens", "column": 0}, {"type": "tags", "column": 2}
CONLLU = (
    {"a.conllu": "1\ta\t_\tX\t_\t_\t_\t_\t_\t_\n"},
    {"type": "tokens", "column": "form"},
    {"type": "tags", "column": "upos"},
)


@pytest.mark.parametrize(
    ("data", "text", "sentences"),
    [
        (CONLL, "a b a\n", [["a", "b", "a"]]),
        (CONLL, "a b a b\nb b a a\n", [["a", "b", "a", "b"], ["b", "b", "a", "a"]]),
        (CONLL, "b\na b a b\n\na\n", [["b"], ["a", "b", "a", "b"], [], ["a"]]),
        (CONLL, "a X B\n\nb Y I\na X B", [["a"], ["b", "a"]]),
        (CONLL, "a\nb\n", [["a", "b"]]),
        (CONLLU, "a b\nb a\n", [["a", "b"], ["b", "a"]]),
    ],
)
def test_a_tagger_tells_plain_sentences_from_columns(configure, tmp_path, data, text, sentences):
    files, words, tags = data
    options = configure(files | {"new.txt": text}, {"words": words, "tags": tags})
    inputs = Inputs(options, {"words": load_splits(options, 1).fields["words"]})
    assert [it[words["column"]] for it in inputs.read(tmp_path / "new.txt")] == sentences


def test_plain_sentences_lack_a_second_input_column(configure, tmp_path):
    files, words, tags = CONLL
    options = configure(
        files | {"new.txt": "a b a b a\n"}, {"w": words, "p": words | {"column": 1}, "t": tags}
    )
    fields = load_splits(options, 1).fields
    with pytest.raises(
        UserError, match=r"new.txt: these look like plain sentences, but the columns \[0, 1\]"
    ):
        list(Inputs(options, {name: fields[name] for name in "wp"}).read(tmp_path / "new.txt"))
