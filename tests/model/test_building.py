import inspect

import numpy as np
import pytest

from lodtrain import Scope, UserError, backends, config, layers
from lodtrain.graph import dense
from lodtrain.model import LayerOptions, ModelConfig, Objective
from lodtrain.options import declarations
from tests.model.building import FIRST_LINE, build, examples, untrained

EMBED = "embed: {type: embedding, input: text, size: 4}\n"
POOL = "pool: {type: sequence_pool, pool_type: max}\n"
RNN = "rnn: {type: basic_lstm, hidden_size: 3}\n"
OUT = "out: {type: classifier, target: topic}\n"
LM = "lm: {type: language_model, target: text}\n"


def shapes(network):
    return {parameter.name: parameter.shape for parameter in network.parameters()}


def test_options_follow_the_function():
    declared = declarations(LayerOptions.members["basic_gru"])
    arguments = inspect.signature(layers.basic_gru).parameters
    assert set(arguments) - set(declared) == {"sequence_length", "batch_first", "dtype", "name"}
    assert declared["num_layers"].default == 1
    assert declared["hidden_size"].help == "The width of each direction's state."


def test_widths_and_names_are_inferred(tmp_path):
    network, _ = build(
        tmp_path,
        """
        out: {type: classifier, input: [rnn.last, age], target: topic}
        embed: {type: embedding, input: text, size: 4}
        rnn: {type: basic_gru, input: [embed, age], hidden_size: 3, bidirectional: true, bias_attr: false}
        """,
    )
    sides = {
        f"rnn_{side}_w_0_{it}": (8, n) for side in ("fw", "bw") for it, n in (("gate", 6), ("candidate", 3))
    }
    assert shapes(network) == {"embed_w": (7, 4), **sides, "out_w": (7, 2), "out_b": (2,)}
    assert shapes(network) == {it.name: it.shape for it in network.stepping.parameters()}
    stored = config.dump(network.config)
    assert config.dump(config.parse(stored, ModelConfig, "stored")) == stored
    assert network.monitor() == ("out.accuracy", True)
    assert network.monitor("loss") == ("loss", False)


def test_like_shares_parameters(tmp_path):
    model = untrained(
        tmp_path,
        EMBED
        + RNN
        + "embed2: {like: embed, input: twin}\nrnn2: {like: rnn}\n"
        + "out: {type: classifier, input: [rnn.last, rnn2.last], target: topic}",
    )
    (first,), (second,) = (
        model.predict([{"text": "ab d", "title": "ab d"}], layer=it) for it in ("rnn.last", "rnn2.last")
    )
    assert first["rnn.last"] == second["rnn2.last"]
    assert any(first["rnn.last"])


def test_a_class_that_train_lacks_embeds_as_zeros(tmp_path):
    model = untrained(tmp_path, "plans: {type: embedding, input: plan, size: 2}\n" + OUT)
    known, *unseen = model.predict([{"plan": it} for it in ("pro", "gold", "team")], layer="plans")
    assert all(known["plans"])
    assert unseen == [{"plans": [0, 0]}] * 2


def test_initial_states_are_laid_out_by_layer_then_direction(tmp_path):
    model = untrained(
        tmp_path,
        "start: {type: fc, input: age, size: 12}\n"
        + EMBED
        + "rnn: {type: basic_gru, hidden_size: 3, num_layers: 2, bidirectional: true, init_hidden: start}\n"
        + "out: {type: classifier, input: rnn.last, target: topic}",
    )
    empty = [{"text": "", "age": 50}]
    assert (
        model.predict(empty, layer="rnn.last")[0]["rnn.last"]
        == model.predict(empty, layer="start")[0]["start"][6:]
    )


@pytest.mark.parametrize(
    ("model", "line", "message"),
    [
        (
            EMBED + "pool: {type: sequence_pool, input: embd, pool_type: max}\n" + OUT,
            1,
            "Did you mean 'embed'",
        ),
        (EMBED + POOL + "out: {type: classifier, target: topik}", 2, "Did you mean 'topic'"),
        (EMBED + RNN + "out: {type: classifier, input: rnn.lst, target: topic}", 2, "mean 'rnn.last'"),
        ("a: {type: tanh, input: b}\nb: {type: tanh}\n" + OUT, 0, "a -> b -> a"),
        ("text: {type: embedding, input: text, size: 4}\n" + POOL + OUT, 0, "both a layer and a field"),
        ("a.b: {type: fc, input: age, size: 2}\n" + OUT, 0, "holds no \\."),
        (EMBED + "a: {type: fc, input: age, size: 2}\n" + OUT, 0, "nothing uses this layer"),
        ("embed: {type: embedding, size: 4}\n" + POOL + OUT, 0, "needs an `input`"),
        (EMBED + RNN + OUT, 2, "Add a sequence_pool"),
        (EMBED + POOL + "out: {type: classifier, target: tags}", 2, "one row a step"),
        (EMBED + POOL + "out: {type: classifier, target: age}", 2, "of type number"),
        ("rnn: {type: basic_lstm, input: text, hidden_size: 3}\n" + POOL + OUT, 0, "embedding first"),
        ("rnn: {type: basic_lstm, input: age, hidden_size: 3}\n" + OUT, 0, "expected sequences"),
        ("a: {type: fc, input: [age, plan], size: 2}\n" + OUT, 0, "'plan' holds ids"),
        ("a: {type: embedding, input: age, size: 2}\n" + OUT, 0, "Numbers go to fc"),
        ("a: {type: embedding, input: topic, size: 2}\n" + OUT, 1, "computed from the target"),
        ("a: {type: elementwise_add, input: age}\n" + OUT, 0, "two inputs"),
        (EMBED + "b: {like: embed, input: title}\n" + POOL + OUT, 1, "vocabulary: text"),
        (EMBED + "b: {like: embd}\n" + POOL + OUT, 1, "Did you mean 'embed'"),
        ("a: {like: b, input: age}\nb: {like: a}\n" + OUT, 1, "back to itself"),
        (EMBED + "rnn: {type: basic_gru, hidden_size: 3, init_hidden: age}\n" + POOL + OUT, 1, "size 3"),
        (EMBED + "rnn: {type: basic_gru, hidden_size: 1e7}\n" + POOL + OUT, 1, "GB of memory"),
        ("a: {type: fc, input: age, size: 1e13}\n" + OUT, 0, "GB of memory"),
        ("out: {type: classifier, input: age, target: topic, class_weights: {z: 2}}", 0, "no class 'z'"),
        (EMBED + "rnn: {type: basic_gru, hidden_size: 3, bidirectional: true}\n" + LM, 1, "is bidirectional"),
        (EMBED + "conv: {type: sequence_conv, num_filters: 3}\n" + LM, 1, "padding_start: -2"),
        (EMBED + "conv: {type: sequence_conv, num_filters: 3, dilation: 4}\n" + LM, 1, "padding_start: -8"),
        (EMBED + "back: {type: sequence_reverse}\n" + LM, 1, "would see the tokens"),
        (
            EMBED + RNN + "mix: {type: fc, input: [embed, rnn.last], size: 2}\n" + LM,
            1,
            "would see the tokens",
        ),
        (EMBED + RNN + LM + "out: {type: classifier, target: tags}", 2, "'tags' would no longer line up"),
        (EMBED + RNN + "lm: {type: language_model, target: text, tie_weights: true}", 2, "3 wide"),
        (
            "chars: {type: embedding, input: spelled, size: 2}\n"
            + POOL
            + EMBED
            + "lm: {type: language_model, input: [embed, pool], target: text}",
            3,
            "shows the tokens to predict",
        ),
    ],
)
def test_a_mistake_names_its_line(tmp_path, model, line, message):
    with pytest.raises(UserError, match=rf"job\.yaml:{FIRST_LINE + line}: model\..*{message}"):
        build(tmp_path, model)


def test_all_unknown_names_are_reported_at_once(tmp_path):
    with pytest.raises(UserError, match=r"(?s)'txt'.*'nothing'"):
        build(tmp_path, "a: {type: embedding, input: txt, size: 2}\nout: {type: classifier, target: nothing}")


def test_an_unused_field_is_reported(tmp_path, caplog):
    build(tmp_path, EMBED + POOL + OUT)
    assert "data.fields.age: no layer uses this field" in caplog.text
    assert "fields.text:" not in caplog.text


def test_sequences_of_unequal_length_are_the_users_mistake(tmp_path):
    second = (
        "other: {type: embedding, input: title, size: 2}\nmix: {type: fc, input: [embed, other], size: 2}\n"
    )
    with pytest.raises(UserError, match="must be equally long"):
        untrained(tmp_path, EMBED + second + POOL + OUT).predict(examples())


def test_parts_of_a_batch_add_up_to_its_gradient(tmp_path):
    network, train = build(
        tmp_path,
        "embed: {type: embedding, input: text, size: 4, dropout_prob: 0.3}\n"
        + RNN
        + "tagger: {type: classifier, target: tags, weight: 0.5, reduction: sequence}\n"
        + POOL
        + "out: {type: classifier, target: topic, class_weights: balanced}",
    )
    backend, scope = backends.select("cpu", 1), Scope()
    objective = Objective(network, backend)
    whole = objective(train.take(np.arange(24)), scope, 3)
    assert whole.counts == [24, 24]
    assert objective.loss(whole.sums, whole.counts) == pytest.approx((whole.sums[0] / 2 + whole.sums[1]) / 24)
    expected = {it: dense(backend, gradient).copy() for it, gradient in whole.gradients.items()}
    assert list(expected) == objective.parameters
    for part in np.split(np.arange(24), [5]):
        for it, gradient in objective(train.take(part), scope, 3, counts=whole.counts).gradients.items():
            expected[it] -= dense(backend, gradient)
    assert max(abs(rest).max() for rest in expected.values()) < 1e-6


@pytest.mark.parametrize(
    ("options", "weights", "smoothing"),
    [
        ("class_weights: {x: 3}", {"x": 3, "y": 1}, 0),
        ("class_weights: balanced", {"x": 24 / 2 / 8, "y": 24 / 2 / 16}, 0),
        ("label_smoothing: 0.2", {"x": 1, "y": 1}, 0.2),
    ],
)
def test_the_loss_follows_from_the_probabilities(tmp_path, options, weights, smoothing):
    model = untrained(tmp_path, f"out: {{type: classifier, input: age, target: topic, {options}}}")
    losses = []
    for example, record in zip(examples(), model.predict(examples(), top_k=2), strict=True):
        logs = {it["label"]: np.log(it["probability"]) for it in record["out"]["top_k"]}
        smoothed = (1 - smoothing) * logs[example["topic"]] + smoothing * np.mean(list(logs.values()))
        losses.append(-weights[example["topic"]] * smoothed)
    assert model.evaluate(tmp_path / "train.jsonl")["loss"] == pytest.approx(np.mean(losses), rel=1e-5)
