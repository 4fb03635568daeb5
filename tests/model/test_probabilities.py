"""Calibration, thresholds, and a class's own score as the monitor."""

import itertools
import json
import logging

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.model.heads.calibration import best_temperature, losses_by_temperature
from lodtrain.model.heads.threshold import Threshold, best_cut
from tests.cli.calling import caller
from tests.tasks import assert_independent_of_batching, train, trained, write_jsonl

WIDTH = 24


def noisy(count, seed):
    """Only the first number tells of the class, and not surely. A small train learns the rest by heart."""
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(count, WIDTH))
    is_spam = rows[:, 0] + 0.7 * generator.normal(size=count) > 0.4
    return [
        {"x": row, "y": "spam" if spam else "ham", "set": ["spam" if spam else "ham"]}
        for row, spam in zip(rows.round(3).tolist(), is_spam.tolist(), strict=True)
    ]


def fit(folder, head, target="y", valid="valid.jsonl", **options):
    write_jsonl(folder / "valid.jsonl", noisy(600, 1))
    fields = {"x": {"type": "number"}, target: {"type": "label" if target == "y" else "labels"}}
    model = {"out": {"type": "classifier", "target": target} | head}
    options = {"epochs": 4, "optimizer": {"type": "adam", "lr": 0.3}} | options
    return trained(folder, noisy(80, 0) + noisy(600, 2), fields, model, {"valid": valid}, 600, **options)


def on_valid(task, name="spam"):
    return task.model.evaluate(task.folder / "valid.jsonl")["details"]["out"]["classes"][name]


@pytest.mark.parametrize("true", [0.6, 1, 3.3])
def test_the_temperature_that_made_the_data_is_found(true):
    generator = np.random.default_rng(0)
    margins = 3 * generator.normal(size=20_000)
    signs = np.where(generator.logistic(size=len(margins)) < margins, 1, -1)
    losses = losses_by_temperature(lambda tried: np.logaddexp(0, -signs * margins * true / tried).sum())
    assert best_temperature(losses) == pytest.approx(true, rel=0.04)


def test_a_few_right_answers_do_not_make_a_model_sure():
    assert best_temperature(losses_by_temperature(lambda tried: 5 * np.logaddexp(0, -4 / tried))) > 0.8


def test_calibration_keeps_the_answers_and_makes_their_probabilities_true(tmp_path_factory, capsys):
    plain, task = (fit(tmp_path_factory.mktemp("run"), {"calibrate": on}) for on in (False, True))
    assert task.metrics() == plain.metrics()
    before, after = (one.scores["details"]["out"]["calibration_error"] for one in (plain, task))
    answers = [record["out"] for record in task.model.predict(task.test, top_k=1)]
    mean = np.mean([answer["probability"] for answer in answers])
    assert abs(mean - task.metrics()["accuracy"]) <= after + 1e-9 and after < 0.08 and before > 0.15
    assert all(answer["top_k"][0]["probability"] == answer["probability"] for answer in answers)
    assert f"by {after:.3f}" in caller(capsys)("evaluate", task.folder / "run")
    pytest.importorskip("onnxruntime")
    caller(capsys)("export", task.folder / "run", "--output", task.folder / "model.onnx")


def test_sets_of_labels_are_calibrated(tmp_path):
    task = fit(tmp_path, {"calibrate": True}, "set", monitor="out.f1.spam")
    temperature = checkpoint.load(tmp_path / "run").training["statistics"]["out"]["temperature"]
    (scores,), (answer,) = (
        task.model.predict(task.test[:1], **asked) for asked in ({"layer": "out"}, {"top_k": 1})
    )
    expected = 1 / (1 + np.exp(-max(scores["out"]) / temperature))
    assert temperature > 1.5 and answer["out"]["top_k"][0]["probability"] == pytest.approx(expected)


def test_a_crfs_spans_are_calibrated(tmp_path):
    """Valid calls a name what train does only half of the time."""
    for split, kinds in (("train", ["PER"] * 9 + ["LOC"]), ("valid", ["PER", "LOC"])):
        texts = [{"text": "Anna left", "spans": [[0, 4, kind]]} for kind in kinds * 20]
        write_jsonl(tmp_path / f"{split}.jsonl", texts)
    fields = {"text": {"type": "tokens"}, "spans": {"type": "spans", "over": "text"}}
    model = {
        "embed": {"type": "embedding", "size": 8},
        "out": {"type": "crf", "target": "spans", "calibrate": True},
    }
    train(
        tmp_path,
        {"train": "train.jsonl", "valid": "valid.jsonl", "fields": fields},
        model,
        monitor="out.recall.PER",
        optimizer={"type": "adam", "lr": 0.1},
    )
    stored, loaded = checkpoint.load(tmp_path / "run"), lt.load(tmp_path / "run")
    (first, second), (start, end, *steps) = (
        loaded.predict(["Anna left"], layer="out")[0]["out"],
        stored.parameters["out_transition"],
    )
    paths = np.array(
        [
            start[a] + first[a] + steps[a][b] + second[b] + end[b]
            for a, b in itertools.product(range(5), repeat=2)
        ]
    )
    places, people = 5, 15  # B-LOC O, and B-PER O

    def loss(temperature):
        return 20 * (
            2 * np.logaddexp.reduce(paths / temperature) - (paths[places] + paths[people]) / temperature
        )

    temperature = stored.training["statistics"]["out"]["temperature"]
    assert 1.2 < temperature == pytest.approx(best_temperature(losses_by_temperature(loss)), rel=0.02)
    (span,) = loaded.predict(["Anna left"])[0]["out"]["spans"]
    allowed = [(a, b) for a in (0, 1, 3) for b in (0, 1, 3, a + 1)]
    weights = {path: np.exp(paths[5 * path[0] + path[1]] / temperature) for path in allowed}
    assert span["probability"] == pytest.approx(
        sum(weights[3, b] for b in (0, 1, 3)) / sum(weights.values()), rel=1e-4
    )


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"precision": 1.0}, (4.5, 1, 1 / 4)),
        ({"precision": 0.6}, (2.5, 3 / 4, 3 / 4)),
        ({"precision": 0.5}, (0.5, 4 / 7, 1)),
        ({"recall": 0.5}, (2.5, 3 / 4, 3 / 4)),  # equal scores cannot be parted
        ({"recall": 1.0}, (0.5, 4 / 7, 1)),
    ],
)
def test_the_cut_gives_the_most_of_the_other_measure(wanted, expected):
    margins, positive = np.array([1, 5, 4, 3, 3, 2, 1.5, 0]), np.array([1, 1, 0, 1, 1, 0, 0, 0], bool)
    assert best_cut(margins, positive, Threshold(**wanted)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "wanted", "other"), [("spam", "recall", "precision"), ("ham", "precision", "recall")]
)
def test_a_threshold_is_chosen_on_valid(tmp_path, caplog, name, wanted, other):
    caplog.set_level(logging.INFO, "lodtrain")
    head, monitor = {"threshold": {"label": name, wanted: 0.9}, "calibrate": True}, f"{other}.{name}"
    task = fit(tmp_path, head, monitor=f"out.{monitor}")
    scores, lines = on_valid(task, name), (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    by_epoch = [json.loads(line)["valid"]["metrics"]["out"][monitor] for line in lines]
    assert 0.9 <= scores[wanted] < 0.93 and scores[other] == max(by_epoch) > by_epoch[-1]
    assert f"{other} of {scores[other]:.4g}" in caplog.text
    again = lt.train(tmp_path / "config.yaml", output=tmp_path / "run", resume=True)
    assert again["test"]["metrics"]["out"]["accuracy"] == task.metrics()["accuracy"]
    task.test = task.test[:20]
    write_jsonl(tmp_path / "test.jsonl", task.test)
    del task.scores
    assert_independent_of_batching(task)


@pytest.mark.parametrize(
    ("threshold", "name"), [(0.2, "spam"), ({"label": "ham", "probability": 0.2}, "ham")]
)
def test_a_threshold_is_set_by_hand(tmp_path, threshold, name):
    task = fit(tmp_path, {"threshold": threshold, "calibrate": True})
    answers = [record["out"] for record in task.model.predict(task.test)]
    assert 0.2 < min(answer["probability"] for answer in answers if answer["label"] == name) < 0.25
    assert min(answer["probability"] for answer in answers if answer["label"] != name) >= 0.8


def test_a_precision_out_of_reach_is_reported(tmp_path, caplog):
    same = [{"x": [0] * WIDTH, "y": name} for name in ("spam", "ham")]
    write_jsonl(tmp_path / "same.jsonl", same)
    fit(tmp_path, {"threshold": {"precision": 0.9}}, valid="same.jsonl", epochs=1)
    assert "no threshold reaches a precision of 0.9" in caplog.text
    write_jsonl(tmp_path / "same.jsonl", same[1:])
    with pytest.raises(lt.UserError, match="valid has no 'spam'"):
        lt.train(tmp_path / "config.yaml", output=tmp_path / "other")


@pytest.mark.parametrize(
    ("head", "options", "message"),
    [
        ({"calibrate": True}, {"valid": None}, "calibrate: this is chosen on valid"),
        ({"threshold": {"recall": 0.9}}, {"valid": None}, "threshold: this is chosen on valid"),
        ({"threshold": {"recall": 0.9, "precision": 0.9}}, {}, "give one of"),
        ({"threshold": {"label": "span", "recall": 0.9}}, {}, "Did you mean 'spam'"),
        ({"threshold": {"recall": 0.9}}, {"target": "set"}, "share one probability"),
        ({}, {"monitor": "out.f1.span"}, "Did you mean 'out.f1.spam'"),
    ],
)
def test_what_cannot_be_chosen_is_refused(tmp_path, head, options, message):
    with pytest.raises(lt.UserError, match=message):
        fit(tmp_path, head, **options)
