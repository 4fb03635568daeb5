import json
from pathlib import Path

import numpy as np
import pytest

from lodtrain import config
from lodtrain.data import DataOptions, load_split, load_splits, read_vectors, restore_fields, store_fields
from lodtrain.data.vocabulary import Vocabulary
from lodtrain.errors import UserError
from tests.data.helpers import RAW_SERIES, REVIEWS, contents, read


@pytest.mark.parametrize(
    ("options", "entries"),
    [
        ({}, ["b", "A", "a", "c"]),
        ({"lower": True}, ["a", "b", "c"]),
        ({"min_count": 2}, ["b"]),
        ({"max_size": 2}, ["b", "A"]),
    ],
)
def test_a_vocabulary_goes_by_count_then_spelling(configure, options, entries):
    splits = load_splits(configure({"a.txt": "c b <unk> a b A"}, {"text": {"type": "tokens"} | options}), 1)
    assert splits.fields["text"].vocabulary.entries == ["<unk>", "</s>", *entries]
    assert splits.train["text"].rows[2, 0] == 0


def test_nfd_splits_accents_off_and_text_joins_them_again(configure):
    fields = {"text": {"type": "tokens", "split": "chars", "normalize": "nfd"}}
    splits = load_splits(configure({"a.txt": "é a"}, fields, stream=True), 1)
    assert contents(splits.train)["text"] == [["e", "\u0301", " ", "a", "</s>"]]
    assert splits.fields["text"].text(splits.train["text"].rows) == "é a\n"


def test_a_shared_vocabulary_counts_both_fields(configure):
    fields = {"a": {"type": "tokens", "min_count": 2}, "b": {"type": "tokens", "vocabulary": "a"}}
    options = configure({"a.csv": "a,b\nx y,x z\n"}, fields)
    assert read(options) == {"a": [["x", "<unk>"]], "b": [["x", "<unk>"]]}
    restored = restore_fields(options, store_fields(load_splits(options, 1).fields))
    assert restored["a"].vocabulary is restored["b"].vocabulary


def test_classes_that_train_lacks_keep_their_names(configure, caplog):
    files = {"a.tsv": "one\tmany\n10\tx|y\n9\t['y', 'z']\n", "b.tsv": "one\tmany\nnew\tq,x,r\n10\t\n"}
    splits = load_splits(configure(files, {"one": "label", "many": "labels"}, test="b.tsv"), 1)
    batch = splits.test.take([0, 1])
    assert batch.feed["one"].rows.tolist() == [[2], [1]]
    assert splits.fields["one"].names([2, 1], batch.unseen["one"]) == ["new", "10"]
    assert splits.train["many"].rows.tolist() == [[1, 1, 0], [0, 1, 1]]
    assert batch.feed["many"].rows.tolist() == [[1, 0, 0], [0, 0, 0]]
    assert batch.missed["many"].tolist() == [2, 0]
    assert "test: 'one' has 1 class(es) that train lacks: 'new'" in caplog.text


def test_statistics_come_from_train_and_a_constant_has_scale_one(configure):
    files = {"a.csv": "a,b\n" + "1,0.1\n3,0.1\n" * 3, "b.csv": "a,b\n5,2.1\n"}
    splits = load_splits(configure(files, {"x": {"type": "number", "column": ["a", "b"]}}, test="b.csv"), 1)
    np.testing.assert_allclose(splits.test["x"].rows, [[3, 2]], rtol=1e-6)


def test_unscale_undoes_scale_and_transform(configure):
    splits = load_splits(
        configure({"a.csv": "x\n0\n-20\n9000\n"}, {"x": {"type": "number", "transform": "asinh"}}), 1
    )
    raw = np.arcsinh([[0], [-20], [9000]])
    np.testing.assert_allclose(splits.train["x"].rows, (raw - raw.mean()) / raw.std(), rtol=1e-6)
    np.testing.assert_allclose(splits.fields["x"].unscale(splits.train["x"].rows), np.sinh(raw), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"missing": "previous"}, [[1, 1, 5], [], [4, 6]]),
        ({"missing": "mean"}, [[1, 4, 5], [], [4, 6]]),
        ({"missing": "zero"}, [[1, 0, 5], [], [0, 6]]),
    ],
)
def test_fill_rules(configure, options, expected):
    lines = '{"x": [1, null, 5]}\n{"x": []}\n{"x": [null, 6]}\n'
    assert read(configure({"a.jsonl": lines}, {"x": RAW_SERIES | options}))["x"] == expected


def test_scale_by_example(configure):
    lines = '{"x": [1000000001, 1000000003]}\n{"x": []}\n{"x": [7, 7]}\n'
    found = read(configure({"a.jsonl": lines}, {"x": {"type": "series", "scale": "example"}}))
    assert found["x"] == [[-1, 1], [], [0, 0]]


def test_stored_fields_encode_as_the_fitted_ones(configure):
    options = configure({"a.csv": "text,topic,x\na b,p,1\nc,q,2.5\n"}, REVIEWS | {"x": "number"})
    splits = load_splits(options, 1)
    fields = restore_fields(options, json.loads(json.dumps(store_fields(splits.fields))))
    assert load_split(options, fields, 1, "train").fingerprint() == splits.train.fingerprint()


@pytest.mark.parametrize(
    "damage",
    [
        {"text": None},
        {"text": {"vocabulary": ["a", "b"]}},
        {"topic": {"vocabulary": ["p", "p"]}},
        {"topic": {"vocabulary": [["p"]]}},
        {"x": {"mean": [0.0], "std": [0.0]}},
        {"x": {"mean": [float("nan")], "std": [1.0]}},
        {"x": {"mean": [0.0, 1.0], "std": [1.0]}},
    ],
)
def test_damaged_state_is_refused(configure, damage):
    options = configure({"a.csv": "text,topic,x\na,p,1\n"}, REVIEWS | {"x": "number"})
    with pytest.raises(UserError, match=f"m.safetensors: .*{next(iter(damage))!r}"):
        restore_fields(options, store_fields(load_splits(options, 1).fields) | damage, "m.safetensors")


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"a": {"type": "tokens", "split": ["chars", "words"]}}, {}, "outermost first"),
        ({"a": {"type": "tokens", "vocabulary": "b"}, "b": "label"}, {}, "no field of this kind"),
        ({"a": {"type": "series", "future": True}}, {}, "needs data.window"),
        ({"a": "series"}, {"window": {"length": 2, "horizon": 1}}, "no field holds the horizon"),
        ({"a": "series"}, {"order_by": "t"}, "Add group_by or window"),
        (REVIEWS, {"stream": True}, "a stream has one field"),
        (REVIEWS, {"valid": 0.5, "test": {"last": 0.5}}, "nothing to train on"),
        (REVIEWS, {"pattern": "(.*"}, "not a regular expression"),
        (REVIEWS, {"pattern": "(.*)"}, "name a group"),
    ],
)
def test_options_that_do_not_go_together(configure, fields, options, message):
    with pytest.raises(UserError, match=message):
        configure({"a.csv": ""}, fields, **options)


def test_a_path_in_an_override_starts_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/a.yaml").write_text("train: gone.txt\nvalid: null\nfields: {text: {type: tokens}}")
    (tmp_path / "here.txt").write_text("found")
    monkeypatch.chdir(tmp_path)
    stored = config.dump(config.load(Path("configs/a.yaml"), ["train=here.txt"], DataOptions))
    monkeypatch.chdir("configs")
    assert read(config.parse(stored, DataOptions, "stored")) == {"text": [["found"]]}


WORDS = Vocabulary(["<unk>", "</s>", "the", "new york", "paris", "rare"])


@pytest.mark.parametrize("header", ["", "5 2\n"])
def test_vectors_prefer_the_exact_spelling(tmp_path, caplog, header):
    caplog.set_level("INFO")
    (tmp_path / "a.vec").write_text(header + "The 9 9\nthe 1 2 \nnew york 3 4\nParis 5 6\nPARIS 9 9\n")
    vectors = read_vectors(tmp_path / "a.vec", WORDS, 2)
    assert vectors.rows[2:].tolist() == [[1, 2], [3, 4], [5, 6], [0, 0]]
    assert vectors.found.tolist() == [False, False, True, True, True, False]
    assert "3 of 4 tokens (75.0%)" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<unk> 1 2\nder 1 2\n", "none of the 4 tokens"),
        ("the 1 2 3\n", "a.vec:1: these vectors have 3 numbers, not 2"),
        ("9 300\n", "a.vec:1: these vectors have 300 numbers, not 2"),
        ("the 1 2\nparis 1\n", "a.vec:2: 1 numbers here and 2 above"),
        ("the 1 nan\n", "a.vec:1: .* finite"),
    ],
)
def test_wrong_vectors(tmp_path, text, message):
    (tmp_path / "a.vec").write_text(text)
    with pytest.raises(UserError, match=message):
        read_vectors(tmp_path / "a.vec", WORDS, 2)


def test_fewer_vectors_than_the_header_promises_get_a_warning(tmp_path, caplog):
    (tmp_path / "v.txt").write_text("5 2\na 1 2\nb 3 4\n")
    read_vectors(tmp_path / "v.txt", Vocabulary(["<unk>", "</s>", "a"]), 2)
    assert "promises 5 vectors, and it has 2" in caplog.text
