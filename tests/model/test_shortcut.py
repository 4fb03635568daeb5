"""A head's shortcut: what it learns, how it is mixed with the network, and what it survives."""

import json
import random
import tracemalloc

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.data import load_splits
from lodtrain.errors import UserError
from lodtrain.model.shortcut import Features
from lodtrain.training import Trainer, load_config
from lodtrain.training.shortcuts import Shortcuts
from tests.model.building import build, untrained
from tests.tasks import assert_independent_of_batching, trained
from tests.training import tasks

FIELDS = {
    "text": {"type": "tokens"},
    "letters": {"type": "tokens", "column": "text", "split": ["words", "chars"]},
}
EMBED = {"embed": {"type": "embedding", "input": "text", "size": 8}}
POOLED = EMBED | {"pool": {"type": "sequence_pool", "pool_type": "average"}}
SPELLED = {"input": "letters", "size": 4096}
SHORTCUT = "model.out.shortcut={input: text, size: 512}"
VALID = {"valid": 0.2}


def coined(count=260):
    """Every word is new, so only its spelling tells a name, which ends in -son, from the rest."""
    generator = random.Random(0)
    for _ in range(count):
        names = [generator.random() < 0.25 for _ in range(3)]
        words = ["".join(generator.choices("bcdfgaeiu", k=4)) + ("son" if name else "") for name in names]
        yield {
            "text": " ".join(words),
            "any": "yes" if any(names) else "no",
            "set": ["name"] * any(names) + ["other"] * (not names[0] or not any(names)),
            "number": 10.0 + 5 * any(names),
            "tags": ["B-PER" if name else "O" for name in names],
        }


@pytest.mark.parametrize(
    ("head", "target", "kind", "metric", "good"),
    [
        ("classifier", "any", "label", "accuracy", lambda score: score > 0.95),
        ("classifier", "set", "labels", "micro_f1", lambda score: score > 0.85),
        ("regressor", "number", "number", "rmse", lambda score: score < 1.2),
        ("classifier", "tags", "tags", "span_f1", lambda score: score > 0.95),
        ("crf", "tags", "tags", "span_f1", lambda score: score > 0.95),
    ],
)
def test_it_learns_what_the_network_cannot_see(tmp_path, head, target, kind, metric, good):
    out = {"type": head, "target": target, "shortcut": SPELLED}
    model = (EMBED if kind == "tags" else POOLED) | {"out": out}
    task = trained(tmp_path, list(coined()), FIELDS | {target: {"type": kind}}, model, VALID, epochs=1)
    alone = task.scores["shortcut"]["out"]
    assert good(task.metrics()[metric]) and good(alone[metric]) and not good(task.baseline()[metric])
    assert task.baseline(name="shortcut") == alone
    assert_independent_of_batching(task)


def test_valid_gives_the_say_to_the_side_that_knows(tmp_path):
    def shares(folder, network_reads, shortcut_reads):
        generator = random.Random(1)
        rows = [
            {"clue": word, "noise": f"w{generator.randrange(150)}", "label": word}
            for word in generator.choices("ab", k=400)
        ]
        fields = {"clue": {"type": "tokens"}, "noise": {"type": "tokens"}, "label": {"type": "label"}}
        out = {"type": "classifier", "target": "label", "shortcut": {"input": shortcut_reads, "size": 1024}}
        model = POOLED | {"embed": EMBED["embed"] | {"input": network_reads}, "out": out}
        folder.mkdir()
        task = trained(folder, rows, fields, model, VALID, epochs=2, monitor="loss")
        assert task.metrics()["accuracy"] == 1
        return tasks.metrics(folder / "run")[-1]["mix"]["out"], task.scores["shortcut"]["out"]["accuracy"]

    by_network, blind = shares(tmp_path / "a", "clue", "noise")
    by_shortcut, seeing = shares(tmp_path / "b", "noise", "clue")
    assert blind < 0.7 and seeing == 1
    assert by_network["network"] > 0.5 > by_network["shortcut"]
    assert by_shortcut["shortcut"] > 0.5 > by_shortcut["network"]


@pytest.fixture
def config(tmp_path):
    return tasks.classifier(tmp_path, noise=0.1)


def parameters(run):
    return checkpoint.load(run / "last.safetensors").parameters


def test_the_network_learns_as_it_would_alone(config, tmp_path):
    lt.train(config, [], tmp_path / "plain")
    lt.train(config, [SHORTCUT], tmp_path / "both")
    plain, both = parameters(tmp_path / "plain"), parameters(tmp_path / "both")
    assert both.keys() - plain.keys() == {
        f"out_{name}" for name in ("shortcut_w", "shortcut_b", "mix_network", "mix_shortcut")
    }
    assert all(np.array_equal(values, both[name]) for name, values in plain.items())


def test_a_resumed_run_ends_with_the_same_bits(config, tmp_path, caplog):
    lt.train(config, [SHORTCUT], tmp_path / "whole")
    lt.train(config, [SHORTCUT, "train.max_steps=14"], tmp_path / "cut")
    caplog.clear()
    lt.train(config, [SHORTCUT, "train.max_steps=30"], tmp_path / "cut", resume=True)
    whole, cut = (tasks.tensors(tmp_path / name / "last.safetensors") for name in ("whole", "cut"))
    assert whole == cut and "Fitting" not in caplog.text
    assert tasks.metrics(tmp_path / "whole")[-1] == tasks.metrics(tmp_path / "cut")[-1]


def test_train_evaluate_and_the_report_show_it_alone(config, tmp_path, caplog):
    caplog.set_level("INFO")
    result = lt.train(config, [SHORTCUT], tmp_path / "run")
    assert result["test"]["shortcut"] == lt.load(tmp_path / "run").evaluate()["shortcut"]
    lines = tasks.metrics(tmp_path / "run")
    (alone,) = {json.dumps(line["valid"]["shortcut"]) for line in lines}
    assert f"shortcut alone out.accuracy {json.loads(alone)['out']['accuracy']:.4g}" in caplog.text
    assert "test, shortcut alone" in (tmp_path / "run/report.html").read_text()


def test_without_valid_the_sides_count_equally(config, tmp_path):
    lt.train(config, [SHORTCUT, "data.valid=null"], tmp_path / "run")
    assert tasks.metrics(tmp_path / "run")[-1]["mix"] == {"out": {"network": 0.5, "shortcut": 0.5}}


def test_its_parameters_are_loaded_and_frozen_like_others(config, tmp_path):
    lt.train(config, [SHORTCUT], tmp_path / "first")
    start = [SHORTCUT, "seed=2", f"train.init_from={tmp_path / 'first/last.safetensors'}"]
    lt.train(config, [*start, "train.freeze=[out_shortcut_*, out_mix_*]"], tmp_path / "frozen")
    lt.train(config, start, tmp_path / "tuned")
    first, frozen, tuned = (parameters(tmp_path / name) for name in ("first", "frozen", "tuned"))
    for name in ("out_shortcut_w", "out_mix_network", "out_mix_shortcut"):
        np.testing.assert_array_equal(frozen[name], first[name])
    assert not np.array_equal(tuned["out_shortcut_w"], first["out_shortcut_w"])


@pytest.mark.slow
def test_fitting_holds_a_batch_of_features_at_a_time(config):
    def peak(count):
        rows = (f"{n},{' '.join(f'w{n * k % 97}' for k in range(200))},{'ab'[n % 2]}\n" for n in range(count))
        config.with_name("train.csv").write_text("id,text,mood\n" + "".join(rows))
        options = load_config(config, [SHORTCUT, "data.test=null"])
        shortcuts = Shortcuts(Trainer(options, load_splits(options.data, options.seed)))
        tracemalloc.start()
        try:
            shortcuts.fit()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 1.3 * peak(200)


def test_beside_features_that_cannot_memorise_the_network_learns_what_is_left(tmp_path, monkeypatch):
    monkeypatch.setattr(Features, "kinds", [])

    class Slope(Features):
        reads, memorises = "a number", False
        suits = staticmethod(lambda source, target: True)

        def __init__(self, options, assembly, name, target, width):
            super().__init__(options, assembly, name, target, width)
            self.slope = self.parameter("w", 1)
            self.scores = lt.layers.elementwise_mul(assembly.inputs[self.field.name], self.slope)

        def fit(self, fit):
            feed = fit.train.take(np.arange(len(fit.train))).feed
            fit.parameters[self.slope][:] = np.linalg.lstsq(feed["x"].rows, feed["y"].rows)[0][0]

    rows = [{"x": x, "y": 3 * x + abs(x)} for x in np.random.default_rng(0).normal(size=400).tolist()]
    model = {
        "hidden": {"type": "fc", "input": "x", "size": 8, "act": "relu"},
        "out": {"type": "regressor", "target": "y", "shortcut": "x"},
    }
    task = trained(tmp_path, rows, {"x": {"type": "number"}, "y": {"type": "number"}}, model)
    assert task.metrics()["rmse"] < 0.1 < 0.4 < task.scores["shortcut"]["out"]["rmse"] < 1


LAYERS = """
embed: {type: embedding, input: text, size: 4}
pool: {type: sequence_pool, pool_type: max}
"""


@pytest.mark.parametrize(
    ("shortcut", "message"),
    [("txt", "Did you mean 'text'"), ("age", "a shortcut reads a tokens field.*'age' is none")],
)
def test_a_field_without_features_is_refused_at_its_line(tmp_path, shortcut, message):
    with pytest.raises(UserError, match=rf"job.yaml:\d+: model.out.shortcut.*{message}"):
        build(tmp_path, LAYERS + f"out: {{type: classifier, target: topic, shortcut: {shortcut}}}")


def test_a_tagger_refuses_a_field_of_other_lengths(tmp_path):
    model = untrained(
        tmp_path,
        "embed: {type: embedding, input: text, size: 4}\n"
        "out: {type: classifier, target: tags, shortcut: {input: title, size: 64}}",
    )
    with pytest.raises(UserError, match="equally long"):
        model.predict([{"text": "ab b", "title": "d"}])


def test_a_model_with_one_cannot_stream(tmp_path):
    model = untrained(tmp_path, LAYERS + "out: {type: classifier, target: topic, shortcut: text}")
    with pytest.raises(UserError, match="reads whole sequences for its shortcut"):
        model.stream()
