import json
from pathlib import Path

import pytest

from lodtrain.advice.check import check
from lodtrain.cli import main
from lodtrain.errors import UserError
from lodtrain.model import Objective

CONFIG = """
device: cpu
data:
  train: train.csv
  valid: valid.csv
  fields: {text: {type: tokens}, age: {type: number}, mood: {type: label}}
model:
  embed: {type: embedding, input: text, size: 4, param_attr: {trainable: false}}
  mix:   {type: fc, input: [embed, age], size: 4}
  again: {like: mix, input: [mix, age]}
  rnn:   {type: basic_gru, hidden_size: 3}
  out:   {type: classifier, input: rnn.last, target: mood}
train: {batch_size: 3}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.yaml").write_text(CONFIG)
    Path("train.csv").write_text("text,age,mood\na,1,up\na b,2,up\nb a,3,up\na b c a,4,down\n")
    Path("valid.csv").write_text("text,age,mood\na b,2,up\na b,3,up\nz,1,odd\n")


def test_layers_have_their_shapes_and_parameters():
    report = check("c.yaml")
    layers = {it["name"]: it for it in report["layers"]}
    assert [(it["shape"][1], it["lod_level"]) for it in layers.values()] == [(4, 1)] * 3 + [(3, 1), (2, 0)]
    assert layers["embed"]["parameters"] == [
        {"name": "embed_w", "shape": [5, 4], "count": 20, "trainable": False}
    ]
    assert layers["again"]["parameters"] == layers["mix"]["parameters"] != []
    assert [it["name"] for it in layers["out"]["parameters"]] == ["out_w", "out_b"]
    assert report["parameter_count"] == 20 + 24 + (7 * 9 + 9) + 8
    assert {"name": "fuse_expand_concat_fc", "layers": ["mix", "again"]} in report["fusions"]
    assert report["estimate"]["steps_per_epoch"] == 2


def test_the_kernels_are_those_that_ran(monkeypatch):
    monkeypatch.setenv("LODTRAIN_KERNELS", "numpy")
    kernels = check("c.yaml")["kernels"]
    assert kernels["gru_backward"] == "numpy"
    assert "lstm_forward" not in kernels


def test_the_data_is_counted():
    report = check("c.yaml")
    assert report["splits"]["valid"] == {"examples": 3, "tokens": 5, "overlap": {"train": 1}}
    text, mood = (report["fields"][name]["splits"] for name in ("text", "mood"))
    assert [it["examples"] for it in text["train"]["lengths"]["histogram"]] == [1, 2, 0, 1]
    assert (text["train"]["unknown_rate"], text["valid"]["unknown_rate"]) == (0, 0.2)
    assert mood["valid"] == {"classes": {"up": 2, "odd": 1, "down": 0}, "not_in_train": ["odd"]}


def test_a_stream_is_counted_in_tokens():
    Path("a.txt").write_text("a b c\n" * 10)
    Path("s.yaml").write_text(
        "data: {train: a.txt, stream: true, fields: {text: {type: tokens}}}\n"
        "model: {embed: {type: embedding, size: 4}, out: {type: language_model, target: text}}"
    )
    splits = check("s.yaml", ["device=cpu"])["splits"]
    assert [(it["tokens"], it["overlap"]) for it in splits.values()] == [(36, {}), (4, {})]


def test_what_train_would_refuse_is_refused():
    with pytest.raises(UserError, match=r"Did you mean 'out.accuracy'"):
        check("c.yaml", ["train.monitor=out.acuracy"])


def test_the_command_prints_and_writes_nothing(capsys):
    def printed(*flags):
        with pytest.raises(SystemExit) as caught:
            main(["check", "c.yaml", "model.rnn.hidden_size=7", *flags])
        assert caught.value.code == 0
        return capsys.readouterr().out

    text = printed()
    for part in ("rows x 7", "embed_w (frozen)", "valid 20.0%", "75.0%", "1 in valid but not in train: odd"):
        assert part in text
    assert json.loads(printed("--json"))["layers"][3]["shape"] == [-1, 7]
    assert sorted(it.name for it in Path().iterdir()) == ["c.yaml", "train.csv", "valid.csv"]


def test_memory_is_measured_on_the_parts_that_accumulate_makes(monkeypatch):
    sizes, plain = [], Objective.__call__

    def counted(objective, batch, *arguments, **options):
        sizes.append(len(batch.examples))
        return plain(objective, batch, *arguments, **options)

    monkeypatch.setattr(Objective, "__call__", counted)
    check("c.yaml", ["train.accumulate=3"])
    assert max(sizes) < 3


def test_an_op_that_runs_in_python_is_named_with_the_reason():
    assert check("c.yaml")["in_python"] == []
    route = "{type: branch, input: embed, when: {length: text, above: 2}, then: {bend: {type: tanh}}}"
    found = check("c.yaml", [f"model.route={route}", "model.rnn.input=[again, route]"])["in_python"]
    assert {"layer": "route", "op": "SplitLoD", "reason": "it has no lowering"} in found
