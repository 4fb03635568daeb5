import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain.checkpoint import Checkpoint, load, save
from tests.cli.calling import caller
from tests.training import tasks


def config(**rnn):
    layers = {
        "fc": {"type": "fc", "size": 2, "act": "relu"},
        "rnn": {"type": "basic_gru", "hidden_size": 2} | rnn,
    }
    return {
        "seed": 1,
        "data": {"train": "a.txt", "fields": {"text": {"type": "tokens"}}},
        "model": layers | {"out": {"type": "language_model", "target": "text"}},
    }


A = Checkpoint(
    config(),
    {"text": {"vocabulary": ["a", "b", "\x1b[2J"]}},
    {"fc_w": np.array([[3, 0], [0, 4]], np.float32), "fc_b": np.zeros(2, np.float32)},
    {"step": 5, "statistics": {"out": [1, 2]}},
)


def changed(**parameters):
    return replace(A, parameters=A.parameters | {k: np.array(it, np.float32) for k, it in parameters.items()})


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save("a", A)
    return caller(capsys)


def test_inspect_filters_by_pattern(call):
    (found,) = json.loads(call("inspect", "a", "*_w", "--json"))["parameters"]
    assert (found["name"], found["norm"]) == ("fc_w", 5)
    assert "fc_b" not in call("inspect", "a", "*_w") and "relu" in call("inspect", "a")
    assert "Did you mean 'fc_*'?" in call("inspect", "a", "fc", status=2)


def test_inspect_shows_values_histograms_and_vocabularies(call):
    assert call("inspect", "a", "fc_w", "--values") == "3.0 0.0\n0.0 4.0\n"
    assert json.loads(call("inspect", "a", "fc_b", "--values", "--json"))["parameters"][0]["values"] == [0, 0]
    assert "takes one parameter" in call("inspect", "a", "--values", status=2)
    weight, bias = json.loads(call("inspect", "a", "--histogram", "--json"))["parameters"]
    assert {round(it["from"], 1): it["count"] for it in weight["histogram"] if it["count"]} == {
        0: 2,
        3: 1,
        3.8: 1,
    }
    assert bias["histogram"] == [{"from": 0, "to": 0, "count": 2}]
    assert call("inspect", "a", "fc_w", "--histogram").count("#") == 100
    assert call("inspect", "a", "--vocabulary", "text").split() == ["id", "text", *"0a1b2", r"'\x1b[2J'"]
    assert "Did you mean 'text'" in call("inspect", "a", "--vocabulary", "txt", status=2)
    assert "one of" in call("inspect", "a", "fc_w", "--vocabulary", "text", status=2)


def test_diff_finds_every_kind_of_change(call):
    save("a", changed(gone=[1]))
    other = changed(fc_w=[[3, 0.6], [-0.8, 4]], fc_b=[0, 0, 0], new=[1, 2])
    save(
        "b",
        replace(other, config=A.config | {"seed": 2}, fields={"text": {"vocabulary": ["b", "a", "c", "d"]}}),
    )
    found = json.loads(call("diff", "a", "b", "--json"))
    assert found.pop("parameters") == [
        pytest.approx({"name": "fc_w", "distance": 1, "relative": 0.2, "largest": 0.8})
    ]
    assert found == {
        "a": "a",
        "b": "b",
        "added": [{"name": "new", "shape": [2]}],
        "removed": [{"name": "gone", "shape": [1]}],
        "reshaped": [{"name": "fc_b", "a": [2], "b": [3]}],
        "fields": [{"name": "text", "change": "2 entries added, 1 removed, 2 renumbered"}],
        "config": [{"key": "seed", "a": 1, "b": 2}],
    }
    assert ["fc_b", "reshaped", "2", "3"] in [it.split() for it in call("diff", "a", "b").splitlines()]
    assert call("diff", "a", "a").endswith("All parameters are equal.\n")


def test_a_parameter_that_became_nan_is_not_called_unchanged(call):
    save("b", changed(fc_b=[np.nan, 0]))
    assert call("diff", "a", "b").endswith("unchanged: fc_w\n")
    assert json.loads(call("diff", "a", "b", "--json"))["parameters"][1]["distance"] is None


def test_average_is_the_mean_and_replaces_no_file_unasked(call):
    save(
        "b",
        replace(
            changed(fc_b=[3, 6]),
            config=config(dropout_prob=0.5, recurrent_dropout=0.1, param_attr={"weight_decay": 1}),
        ),
    )
    assert len(json.loads(call("average", "a", "a", "b", "--output", "mean", "--json"))["averaged"]) == 3
    mean = load("mean")
    assert mean.parameters["fc_b"].tolist() == [1, 2] and mean.parameters["fc_b"].dtype == np.float32
    assert mean.training["statistics"] == A.training["statistics"]
    assert "--overwrite" in call("average", "a", "a", "--output", "mean", status=2)
    call("average", "a", "a", "--output", "mean", "--overwrite")
    assert load("mean").parameters["fc_b"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (changed(fc_b=[1]), "'fc_b' is (1,), and (2,) in a"),
        (changed(fc_b=[1, np.inf]), "'fc_b' is not finite"),
        (replace(A, fields={"text": {"vocabulary": ["b", "a", "c"]}}), "'text' was fitted to other data"),
        (replace(A, config=config(activation="tanh")), 'model.rnn.activation is "tanh"'),
    ],
)
def test_average_refuses_other_models(call, other, cause):
    save("b", other)
    assert cause in call("average", "a", "b", "--output", "mean", status=2)
    assert not Path("mean").exists()


def test_an_average_of_a_runs_saves_is_a_whole_model(call, tmp_path):
    lt.train(tasks.classifier(tmp_path), ["train.epochs=4", "train.keep=2"], "run")
    call("average", *Path("run").glob("step-*"), "--output", "mean")
    result = lt.load("mean").evaluate()
    assert result["metrics"]["out"]["accuracy"] > 0.9
    assert result["details"]["out"]["baselines"]["majority class"]["accuracy"] == 0.5
    assert load("mean", resume=True).resume == {}
