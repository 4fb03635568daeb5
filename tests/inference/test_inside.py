"""`predict --layer` inside a layer, and `inspect --data`."""

import json
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint
from lodtrain.data.readers import UNSTATED
from lodtrain.inference import diagnosis
from tests.cli.calling import caller
from tests.model.building import FIELDS, examples, untrained
from tests.model.test_cells import BRANCH, LAYER_NORM_LSTM
from tests.tasks import write_jsonl

MODEL = """
embed: {type: embedding, input: text, size: 4}
encoder: %s
out: {type: classifier, input: encoder.last, target: topic}
"""
LSTM_NAMES = ("input_gate", "forget_gate", "output_gate", "candidate", "cell")
OWN = """{type: recurrent, memories: {h: {size: 3, next: new}}, step: {
  wx: {type: fc, input: [embed, h], size: 6}, parts: {type: split, into: [a, b]},
  gain: {type: parameter, size: 3},
  ahead: {type: fc, input: [embed, later], size: 3, act: sigmoid},
  new: sigmoid(parts.a) * h + (1 - sigmoid(parts.a)) * parts.b * ahead + gain}}
later: {type: fc, input: age, size: 2}"""


def looker(model):
    """A function of a name, which gives its rows in one example."""
    return lambda name: np.array(model.predict(examples(), layer=name)[6][name])


def before(rows, bidirectional=False):
    """The state that each row began with."""
    shifted, half = np.roll(rows, 1, 0), rows.shape[1] // 2
    shifted[0] = 0
    if bidirectional:
        shifted[:, half:] = before(rows[::-1, half:])[::-1]
    return shifted


@pytest.mark.parametrize(
    ("model", "inner", "hidden"),
    [
        (
            MODEL % "{type: basic_lstm, hidden_size: 3, bidirectional: true, num_layers: 2}",
            "encoder.{}",
            "encoder",
        ),
        (
            MODEL % "{type: basic_lstm, hidden_size: 3, bidirectional: true, num_layers: 2}",
            "encoder.{}_0",
            "encoder.hidden_0",
        ),
        (
            MODEL % "{type: lstm_unit, hidden_size: 3, bidirectional: true, forget_bias: 2}",
            "encoder.{}",
            "encoder",
        ),
        (LAYER_NORM_LSTM, "encoder.cell.{}", "encoder"),
    ],
    ids=["top", "below", "unit", "step"],
)
def test_an_lstms_gates_give_its_states(tmp_path, kernels, model, inner, hidden):
    look = looker(untrained(tmp_path, model))
    i, f, o, j, c = (look(inner.format(name)) for name in LSTM_NAMES)
    np.testing.assert_allclose(c, f * before(c, True) + i * j, atol=1e-6)
    np.testing.assert_allclose(look(hidden), o * np.tanh(c), atol=1e-6)
    assert c.all() and (i > 0).all() and (j < 0).any()


@pytest.mark.parametrize("kind", ["basic_gru", "gru_unit"])
def test_a_grus_gates_give_its_state(tmp_path, kind):
    model = untrained(tmp_path, MODEL % f"{{type: {kind}, hidden_size: 3}}")
    x, h, r, u, n = map(
        looker(model), ["embed", "encoder", "encoder.reset_gate", "encoder.update_gate", "encoder.candidate"]
    )
    (weight,) = (array for name, array in model._scope.items() if "candidate" in name and array.ndim == 2)
    np.testing.assert_allclose(n, np.tanh(np.hstack([x, r * before(h)]) @ weight), atol=1e-6)
    np.testing.assert_allclose(h, u * before(h) + (1 - u) * n, atol=1e-6)


def test_fluids_cells_show_their_gates(tmp_path):
    projected = MODEL.replace("size: 4", "size: 12")
    look = looker(untrained(tmp_path, projected % "{type: dynamic_lstm, size: 12}"))
    i, f, o, j, c = (look(f"encoder.{name}") for name in LSTM_NAMES)
    np.testing.assert_allclose([c, look("encoder")], [f * before(c) + i * j, o * np.tanh(c)], atol=1e-6)
    look = looker(untrained(tmp_path, projected % "{type: dynamic_gru, size: 4}"))
    h, u, n = map(look, ["encoder", "encoder.update_gate", "encoder.candidate"])
    np.testing.assert_allclose(h, (1 - u) * before(h) + u * n, atol=1e-6)


def test_a_steps_layers_are_seen_at_every_row_and_in_a_stream(tmp_path):
    model = untrained(tmp_path, MODEL % OWN)
    names = ["", ".wx", ".parts.b", ".ahead", ".new.sigmoid(parts.a)"]
    h, wx, b, ahead, gate = (looker(model)("encoder" + name) for name in names)
    np.testing.assert_array_equal(b, wx[:, 3:])
    np.testing.assert_allclose(gate, 1 / (1 + np.exp(-wx[:, :3])), atol=1e-6)
    np.testing.assert_allclose(h, gate * before(h) + (1 - gate) * b * ahead, atol=1e-6)
    stream, example = model.stream("encoder.wx"), examples()[6]
    chunks = [stream.feed(example | {"text": word})["encoder.wx"] for word in example["text"].split()]
    np.testing.assert_allclose(np.vstack(chunks), wx, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "name", "words"),
    [
        (MODEL % OWN, "encoder.ahaed", "Did you mean 'encoder.ahead'"),
        (BRANCH, "route.then.rnn.cell", "only some examples"),
        (
            MODEL
            % OWN.replace("input: age, size: 2", "size: 2").replace(
                "later: {type: fc", "later: {type: parameter"
            ),
            "later",
            "the same for every example",
        ),
    ],
    ids=["misspelt", "branch", "vector"],
)
def test_a_value_that_no_example_has_is_refused(tmp_path, model, name, words):
    with pytest.raises(lt.UserError, match=words):
        untrained(tmp_path, model).predict(examples(), layer=name)


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    """Of a model with dropout and a branch."""
    monkeypatch.chdir(tmp_path)
    write_jsonl(Path("train.jsonl"), examples())
    model = BRANCH.replace("size: 4}", "size: 4, dropout_prob: 0.5}").replace(
        "hidden_size: 3", "hidden_size: 3, forget_bias: 2.2"
    )
    Path("job.yaml").write_text(FIELDS + model.replace("\n", "\n  "))
    lt.train("job.yaml", ["train.max_steps=2", "model.out.bias_attr.trainable=false", "threads=1"], "run")
    return lambda *arguments, **options: caller(capsys)("inspect", "run", *arguments, **options)


def by_name(text):
    found = json.loads(text)
    return found, *(
        {row.pop("name"): row for row in found[key]} for key in ("activations", "gates", "parameters")
    )


def test_inspect_agrees_with_predict_and_with_finite_differences(inspect, monkeypatch):
    monkeypatch.setattr(diagnosis, "batch_rows", lambda network: 10)
    found, activations, gates, parameters = by_name(inspect("--data", "train.jsonl", "--json"))
    model = lt.load("run")
    rows = np.array([record["route"] for record in model.predict(examples(), layer="route")])
    expected = {"mean": rows.mean(), "std": rows.std(), "min": rows.min(), "max": rows.max()}
    assert activations["route"] == pytest.approx(
        expected | {"width": 3, "zero": (rows == 0).mean(), "non_finite": 0}, abs=1e-6
    )
    assert activations["route.then.pool"]["width"] == 3 and activations["route.else.pool"]["width"] == 4
    assert list(gates) == [f"route.then.rnn.{name}_gate" for name in ("input", "forget", "output")]
    forget = gates["route.then.rnn.forget_gate"]
    assert forget["closed"] == 0 < forget["open"] == forget["saturated"] < 1
    assert gates["route.then.rnn.input_gate"]["saturated"] == 0

    def loss(place, change):
        stored = checkpoint.load("run")
        stored.parameters["out_w"].flat[place] += change
        checkpoint.save("moved.safetensors", stored)
        return lt.load("moved.safetensors").evaluate("train.jsonl")["loss"]

    assert found["loss"] == pytest.approx(loss(0, 0), rel=1e-5)
    slopes = [(loss(place, 0.05) - loss(place, -0.05)) / 0.1 for place in range(6)]
    assert parameters["out_w"]["gradient_norm"] == pytest.approx(np.linalg.norm(slopes), rel=1e-2)
    assert parameters["out_b"]["gradient_norm"] is None


def test_inspect_takes_patterns_and_a_side_that_no_example_took(inspect):
    write_jsonl(Path("short.jsonl"), examples(3))
    _, activations, gates, parameters = by_name(inspect("route.then.*", "--data", "short.jsonl", "--json"))
    assert not parameters and {row["mean"] for row in (*activations.values(), *gates.values())} == {None}
    text = inspect("embed*", "--data", "short.jsonl")
    assert "gradient_norm" in text and "embed_w" in text and "saturated" not in text
    assert "fits no layer or parameter" in inspect("nothing", "--data", "short.jsonl", status=2)
    assert "one of --data" in inspect("--values", "--data", "short.jsonl", status=2)
    assert "describe the file" in inspect("--encoding", "cp1252", status=2)


def test_inspect_carries_a_streams_state_from_batch_to_batch(tmp_path, monkeypatch):
    (text := tmp_path / "text.txt").write_text("a b c a c b b a\n" * 5)
    data = {"train": str(text), "valid": None, "stream": True, "fields": {"text": {"type": "tokens"}}}
    layers = {"embed": {"type": "embedding", "size": 4}, "rnn": {"type": "basic_gru", "hidden_size": 3}}
    layers["out"] = {"type": "language_model", "target": "text"}
    lt.train(
        {"data": data, "model": layers, "train": {"max_steps": 1, "batch_size": 1}}, output=tmp_path / "run"
    )
    whole = diagnosis.diagnose(tmp_path / "run", text, UNSTATED, [])
    monkeypatch.setattr(diagnosis, "batch_rows", lambda network: 4)
    parts = diagnosis.diagnose(tmp_path / "run", text, UNSTATED, [])
    assert parts["loss"] == pytest.approx(whole["loss"])
    assert len(whole["gates"]) == 2 and parts["gates"] == [pytest.approx(gate) for gate in whole["gates"]]
