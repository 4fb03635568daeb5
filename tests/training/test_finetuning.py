import json
import logging
import shutil

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.errors import UserError
from lodtrain.training import Trainer, load_config, load_data
from tests.tasks import write_jsonl
from tests.training import tasks

EMBED = {"embed": {"type": "embedding", "input": "text", "size": 4}}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    lt.train(tasks.classifier(folder), ["train.epochs=1"], folder / "base")
    return folder


def start(config, *overrides):
    options = load_config(config, overrides)
    return Trainer(options, load_data(options))


def test_patterns_and_renames_choose_what_is_loaded(home, caplog):
    caplog.set_level(logging.INFO)
    rule = {"path": str(home / "base"), "ignore": ["*_bw_*"], "rename": {"out_*": "head_*"}}
    model = ["model.out=null", "model.head={type: classifier, target: mood}"]
    plain = start(home / "moods.yaml", *model).parameters()
    tuned = start(home / "moods.yaml", *model, f"train.init_from={json.dumps(rule)}").parameters()
    base = checkpoint.load(home / "base").parameters
    for name, values in tuned.items():
        assert np.array_equal(values, plain[name] if "_bw_" in name else base[name.replace("head", "out")])
    assert "head_w from out_w" in caplog.text and "new: encoder_bw_w_0" in caplog.text
    assert "not used: encoder_bw_w_0" in caplog.text


def test_another_shape_is_named_and_left_out(home, caplog):
    tuned = start(home / "moods.yaml", f"train.init_from={home / 'base'}", "model.embed.size=5").parameters()
    assert "not loaded: encoder_fw_w_0, which is (16, 32) there and (13, 32) here" in caplog.text
    assert "not loaded: embed_w" in caplog.text
    assert np.array_equal(tuned["out_w"], checkpoint.load(home / "base").parameters["out_w"])


@pytest.mark.parametrize(
    ("kind", "head", "axes"),
    [
        ("label", "classifier", {}),
        ("labels", "classifier", {}),
        ("tags", "crf", {"out_transition": (2, 0)}),
        ("tokens", "ctc", {}),
        ("tokens", "decoder", {"out_embed_w": (0, None)}),
    ],
)
def test_rows_and_columns_follow_their_tokens(tmp_path, kind, head, axes):
    """The second data set lacks `a`, adds `d` and reverses the frequencies."""

    def configure(letters):
        examples = [{"text": f"{it} {it}{it}", "y": f"{it} {it}" if kind == "tags" else it} for it in letters]
        write_jsonl(tmp_path / "train.jsonl", examples)
        pool = {"pool": {"type": "sequence_pool", "pool_type": "max"}} if kind.startswith("label") else {}
        fields = {"text": {"type": "tokens"}, "y": {"type": kind}}
        config = {
            "data": {"train": "train.jsonl", "valid": None, "fields": fields},
            "model": EMBED | pool | {"out": {"type": head, "target": "y"}},
            "train": {"epochs": 2},
        }
        (tmp_path / "c.yaml").write_text(json.dumps(config))
        return tmp_path / "c.yaml"

    lt.train(configure("aaabbc"), output=tmp_path / "base")
    base, config = checkpoint.load(tmp_path / "base"), configure("cccddb")
    trainer = start(config, f"train.init_from={tmp_path / 'base'}")
    options = load_config(config)
    plain = Trainer(options, load_data(trainer.config)).parameters()
    # For each axis, the place of the vocabulary's first entry, or None if it has no vocabulary.
    for name, firsts in ({"embed_w": (0, None), "out_w": (None, 0), "out_b": (0,)} | axes).items():
        field = "text" if name == "embed_w" else "y"
        old, new = base.fields[field]["vocabulary"], trainer.network.fields[field].vocabulary.entries

        def at(entries, token, firsts=firsts):
            return tuple(slice(None) if it is None else it + entries.index(token) for it in firsts)

        tuned = trainer.parameters()[name]
        assert new[: len(old)] == old
        for token in "abc":
            assert np.array_equal(tuned[at(new, token)], base.parameters[name][at(old, token)]), name
        assert np.array_equal(tuned[at(new, "d")], plain[name][at(new, "d")]), name
    if head == "ctc":
        assert trainer.parameters()["out_b"][-1] == base.parameters["out_b"][-1] != 0


def test_normalisers_are_kept_and_the_classes_of_another_task_are_not(tmp_path, caplog):
    def configure(offset, classes):
        write_jsonl(tmp_path / "train.jsonl", [{"x": offset + n, "y": classes[n % 2]} for n in range(8)])
        return {
            "data": {
                "train": str(tmp_path / "train.jsonl"),
                "valid": None,
                "fields": {"x": {"type": "number"}, "y": {"type": "label"}},
            },
            "model": {"hidden": {"type": "fc", "size": 3}, "out": {"type": "classifier", "target": "y"}},
            "train": {"epochs": 1},
        }

    lt.train(configure(0, "ab"), output=tmp_path / "base")
    lt.train(configure(100, "cd"), [f"train.init_from={tmp_path / 'base'}"], tmp_path / "tuned")
    fields = checkpoint.load(tmp_path / "tuned").fields
    assert fields["x"]["mean"] == [3.5] and fields["y"]["vocabulary"] == ["c", "d"]
    assert "data.fields.x: train's mean is 44 standard deviations from the former" in caplog.text


def test_frozen_parameters_stay_and_resuming_needs_no_source(home, tmp_path):
    source = shutil.copy(home / "base/best.safetensors", tmp_path)
    config, run = home / "moods.yaml", tmp_path / "run"
    overrides = [f"train.init_from={source}", "train.freeze=[embed_w, encoder_fw_*]", "train.epochs=2"]
    lt.train(config, overrides, tmp_path / "whole")
    lt.train(config, [*overrides, "train.max_steps=4"], run)
    (tmp_path / "best.safetensors").unlink()
    with pytest.raises(UserError, match=r"train\.freeze was"):
        lt.train(config, [*overrides, "train.freeze=embed_w"], run, resume=True)
    lt.train(config, [*overrides, "train.init_from=moved"], run, resume=True)
    assert tasks.tensors(run / "last.safetensors") == tasks.tensors(tmp_path / "whole/last.safetensors")
    before, after = tasks.tensors(home / "base"), tasks.tensors(run / "last.safetensors")
    same = [name for name in before if before[name] == after[name]]
    assert same == ["embed_w", "encoder_fw_w_0", "encoder_fw_b_0"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("freeze=encoder", "'encoder' fits no parameter. Did you mean 'encoder_*'?"),
        ("freeze=['*']", "leaves no parameter to train"),
        ("init_from=nowhere", "no such checkpoint"),
        ("init_from={path: base, only: [lstm_*]}", "'lstm_*' fits no parameter"),
        ("init_from={path: base, ignore: ['*']}", "fits this model"),
        ("init_from={path: base, rename: {out_*: x}}", "as many *"),
        ("init_from={path: base, rename: {out_w: out_x}}", "which the model lacks"),
        ("init_from={path: base, rename: {out_w: out_b, embed_w: out_b}}", "would both be 'out_b'"),
    ],
)
def test_mistakes_are_refused(home, monkeypatch, override, message):
    monkeypatch.chdir(home)
    with pytest.raises(UserError) as caught:
        start("moods.yaml", f"train.{override}")
    assert message in str(caught.value) and f"train.{override.partition('=')[0]}" in str(caught.value)


def test_input_classes_are_kept_and_another_spelling_is_no_new_class(tmp_path):
    def configure(shop, classes):
        write_jsonl(tmp_path / "train.jsonl", [{"shop": shop, "y": classes[n % 2]} for n in range(8)])
        fields = {"shop": {"type": "label"}, "y": {"type": "label"}}
        return {
            "data": {"train": str(tmp_path / "train.jsonl"), "valid": None, "test": 0.25, "fields": fields},
            "model": {
                "embed": {"type": "embedding", "size": 3},
                "out": {"type": "classifier", "target": "y"},
            },
            "train": {"epochs": 1},
        }

    lt.train(configure("old", [0, 1]), output=tmp_path / "base")
    config, start_from = configure("new", [0.0, 1.0]), f"train.init_from={tmp_path / 'base'}"
    splits = load_data(load_config(config, [start_from]))
    assert [field.vocabulary.entries for field in splits.fields.values()] == [["old", "new"], ["0", "1"]]
    assert set(splits.train["y"].rows.ravel()) == {0, 1}
    lt.train(config, [start_from], tmp_path / "tuned")
    assert lt.load(tmp_path / "tuned").evaluate()["examples"] == 2
