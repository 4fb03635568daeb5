import csv
import dataclasses
import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.inference import WRITERS
from tests.cli.calling import caller
from tests.model.building import untrained
from tests.tasks import assert_close, train

EMBED = {"embed": {"type": "embedding", "input": "page", "size": 4}}
POOLED = """
embed: {type: embedding, input: text, size: 4}
pool: {type: sequence_pool, pool_type: average}
out: {type: classifier, input: [pool, age], target: topic}
"""


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    """A long table of events, with a static column."""
    folder = tmp_path_factory.mktemp("churn")
    rows = [
        f"u{user},{time},{'quit' if user % 2 and time == 1 else 'home'},{20 + user % 7},{user % 2}\n"
        for time in range(3)
        for user in range(60)
    ]
    (folder / "events.csv").write_text("user,time,page,age,churn\n" + "".join(rows))
    fields = {
        "page": {"type": "tokens"},
        "age": {"type": "number"},
        "left": {"type": "label", "column": "churn"},
    }
    model = EMBED | {
        "rnn": {"type": "basic_gru", "hidden_size": 8},
        "churn": {"type": "classifier", "input": ["rnn.last", "age"], "target": "left"},
    }
    data = {"train": "events.csv", "group_by": "user", "order_by": "time", "fields": fields}
    train(folder, data, model, epochs=10)
    return folder


def written(model, form, path, **options):
    predictor = model.predictor(**options)
    examples = list(predictor.inputs.read(path))
    writer = WRITERS[form](predictor)
    return "".join(writer(part, predictor(part)) for part in (examples[:1], examples[1:]))


def test_records_hold_the_group_key_and_kept_columns(churn):
    records = lt.load(churn / "run").predict(churn / "events.csv", keep=["churn"])
    assert [it["user"] for it in records] == [f"u{user}" for user in range(60)]
    assert (
        [it["churn"]["label"] for it in records] == [it["input.churn"] for it in records] == ["0", "1"] * 30
    )


def test_csv_keeps_text_from_being_a_formula(churn):
    users = ["=1+1", "@x", "-5", "a;=b", "+cmd|x", "plain"]
    (churn / "new.csv").write_text("user,time,page,age\n" + "".join(f"{it},0,home,20\n" for it in users))
    text = written(lt.load(churn / "run"), "csv", churn / "new.csv", top_k=1)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["user"] for row in rows] == ["'=1+1", "'@x", "-5", "a;=b", "'+cmd|x", "plain"]
    assert '"a;=b"' in text
    assert list(rows[0])[1:4] == ["churn.label", "churn.probability", "churn.top_k.1.label"]


def test_tags_go_back_into_their_file(tmp_path):
    (tmp_path / "train.conll").write_text("the D\ncat N\n\n" * 20)
    fields = {"page": {"type": "tokens", "column": 0}, "tags": {"type": "tags", "column": 1}}
    model = EMBED | {"out": {"type": "classifier", "target": "tags"}}
    train(tmp_path, {"train": "train.conll", "format": "conll", "fields": fields}, model, epochs=20)
    (tmp_path / "new.conll").write_text("cat\nthe\n\nthe\n")
    assert written(lt.load(tmp_path / "run"), "conll", tmp_path / "new.conll") == "cat N\nthe D\n\nthe D\n\n"


def test_long_sequences_are_split_over_batches(tmp_path):
    model = untrained(tmp_path, POOLED)
    examples = [{"text": "ab d " * size + "b", "age": size % 50} for size in (3000, 0, 5000, 2, 1)]
    assert_close(model.predict(examples), [model.predict([it])[0] for it in examples])
    assert model.predict([]) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict("a text"), "in a list"),
        (lambda model: model.predict([{"text": "b"}]), "no column 'age'"),
        (lambda model: model.predict([], layer="pol"), "Did you mean 'pool'"),
        (lambda model: model.predict([], top_k=0), "at least 1"),
        (lambda model: model.generate(), "no language_model head"),
        (lambda model: model.evaluate(), "no test split"),
        (lambda model: WRITERS["conll"](model.predictor()), "a tagger's tags"),
    ],
)
def test_a_wrong_request_is_refused(tmp_path, call, message):
    with pytest.raises(lt.UserError, match=message):
        call(untrained(tmp_path, POOLED))


def test_loading_lists_every_parameter_that_does_not_fit(churn, tmp_path):
    stored = checkpoint.load(churn / "run")
    parameters = stored.parameters | {"churn_b": stored.parameters["churn_b"][:1]}
    del parameters["embed_w"]
    checkpoint.save(tmp_path / "odd.safetensors", dataclasses.replace(stored, parameters=parameters))
    with pytest.raises(lt.UserError, match=r"(?s)'embed_w' is absent.*'churn_b' is \(1,\)"):
        lt.load(tmp_path / "odd.safetensors")


def test_predicting_imports_nothing_of_training(churn):
    script = (
        "import sys, pathlib, lodtrain; lodtrain.load('run').predict(pathlib.Path('events.csv')); "
        "print({'lodtrain.training', 'tqdm', 'yaml', 'omegaconf', 'pooch', 'filelock', 'platformdirs'}"
        " & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=churn, text=True) == "set()\n"


def test_a_new_file_may_be_utf_8_though_train_was_not(tmp_path):
    table = "text,label\n" + "café,a\nnaïve,b\n" * 8
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    old.write_text(table, "cp1252")
    new.write_text(table, "utf-8")
    fields = {"text": {"type": "tokens"}, "label": {"type": "label"}}
    config = {
        "data": {"train": str(old), "encoding": "cp1252", "fields": fields},
        "model": {
            "words": {"type": "embedding", "input": "text", "size": 4},
            "pooled": {"type": "sequence_pool", "pool_type": "max"},
            "out": {"type": "classifier", "target": "label"},
        },
        "train": {"epochs": 1},
    }
    lt.train(config, output=tmp_path / "run")
    model = lt.load(tmp_path / "run")
    assert model.predict(old) == model.predict(new) == model.predict(["café", "naïve"] * 8)
    assert model.evaluate(old) == model.evaluate(new)


def test_threads_share_a_model(churn):
    rows = [
        [{"user": 1, "time": time, "page": "home", "age": age} for time in range(age % 5 + 1)]
        for age in range(64)
    ]
    expected = list(map(lt.load(churn / "run").predict, rows))
    model = lt.load(churn / "run")
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(model.predict, rows)) == expected
    finally:
        sys.setswitchinterval(interval)
    assert list(map(model.predict, rows)) == expected


def test_a_checkpoint_keeps_the_decimal_mark(tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n1.234,5;1\n2.500;2\n")
    data = {"train": "a.csv", "valid": None, "fields": {"x": {"type": "number"}, "y": {"type": "number"}}}
    train(tmp_path, data, {"out": {"type": "regressor", "input": "x", "target": "y"}}, epochs=1)
    written, plain, small = lt.load(tmp_path / "run").predict([{"x": "2.500"}, {"x": 2500}, {"x": 2.5}])
    assert written == plain != small


def test_a_stated_format_and_encoding_overrule_the_file(tmp_path, capsys):
    call = caller(capsys)
    (tmp_path / "a.conll").write_text("Ада B-PER\nspi O\n\n" * 4)
    fields = {"page": {"type": "tokens", "column": 0}, "tags": {"type": "tags", "column": 1}}
    train(
        tmp_path, {"train": "a.conll", "fields": fields}, EMBED | {"out": {"type": "crf", "target": "tags"}}
    )
    run, new = tmp_path / "run", tmp_path / "new.csv"

    def lengths(*options):
        return [
            len(json.loads(line)["out"]["tags"]) for line in call("predict", run, new, *options).splitlines()
        ]

    new.write_text("text O\nspi O\nspi O\n")
    assert lengths("--input-format", "conll") == [3]
    assert lengths("--input-format", "text") == [2, 2, 2]
    assert lengths("--input-format", "csv") == [2, 2]
    assert "Did you mean 'conll'" in call("predict", run, new, "--input-format", "conl", status=2)
    new.write_text("Ада B-PER\nspi O\n\n" * 4, "cp1251")
    stated = call("evaluate", run, "--data", new, "--input-format", "conll", "--encoding", "cp1251")
    assert stated == call("evaluate", run, "--data", tmp_path / "a.conll")
    assert "none is named" in call("evaluate", run, "--encoding", "cp1251", status=2)
