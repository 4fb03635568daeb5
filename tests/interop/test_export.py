import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import checkpoint, config
from lodtrain.data import load_splits, store_fields
from lodtrain.model import ModelConfig, Network
from lodtrain.ops.rnn import Lstm
from tests.tasks import write_jsonl
from tests.test_docs import DOCS, blocks

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

FIELDS = """
data:
  train: train.jsonl
  valid: null
  fields:
    text: {type: tokens}
    spelled: {type: tokens, column: text, split: [words, chars]}
    title: {type: tokens}
    tags: {type: tags}
    topic: {type: label}
    themes: {type: labels}
    age: {type: number}
    price: {type: number, transform: asinh}
    signal: {type: series}
    shape: {type: series, column: signal, scale: example}
model:
  embed: {type: embedding, input: text, size: 5, dropout_prob: 0.1, word_dropout: 0.1}
"""
TAGGER = "\n  out: {type: classifier, target: tags}"
LAST = "\n  out: {type: classifier, input: [rnn.last, pool], target: topic}"
POOLS = ["sum", "average", "sqrt", "max", "first", "last"]
MODELS = {
    "stacked lstm": """
  rnn: {type: basic_lstm, hidden_size: 3, num_layers: 2, bidirectional: true, dropout_prob: 0.2,
        forget_bias: 2}
  pool: {type: sequence_pool, pool_type: max}"""
    + LAST,
    "initial states": """
  start: {type: fc, input: age, size: 12}
  rnn: {type: basic_lstm, input: embed, hidden_size: 3, num_layers: 2, bidirectional: true,
        init_hidden: start, init_cell: start, activation: identity, bias_attr: false, weight_dropout: 0.1}
  pool: {type: sequence_pool, pool_type: last}"""
    + LAST,
    "fluid gru": "  rnn: {type: basic_gru, hidden_size: 3, num_layers: 2, activation: relu}" + TAGGER,
    "pytorch gru": """
  rnn: {type: basic_gru, hidden_size: 3, num_layers: 2, bidirectional: true, join_directions: true,
        reset_after: true}"""
    + TAGGER,
    "pools": "".join(
        f"\n  {it}: {{type: sequence_pool, input: embed, pool_type: {it}, pad_value: 2}}" for it in POOLS
    )
    + f"\n  out: {{type: classifier, input: [{', '.join(POOLS)}], target: themes}}",
    "letters": """
  letters: {type: embedding, input: spelled, size: 4}
  rnn: {type: basic_gru, hidden_size: 3, bidirectional: true}
  conv: {type: sequence_conv, input: letters, num_filters: 2, act: relu}
  pool: {type: sequence_pool, pool_type: max}
  out: {type: crf, input: [embed, rnn.last, pool, age], target: tags}""",
    "shortcuts": """
  pool: {type: sequence_pool, pool_type: max}
  out: {type: classifier, target: topic, shortcut: {input: spelled, size: 257}}
  second: {type: regressor, target: price, shortcut: {input: title, size: 64}}""",
    "a tagger's shortcut": """
  out: {type: crf, target: tags, shortcut: {input: spelled, size: 257}}
  second: {type: classifier, target: tags, shortcut: {input: text, size: 64}}""",
    "attention": """
  heading: {type: embedding, input: title, size: 4}
  query: {type: sequence_pool, pool_type: average}
  back: {type: sequence_reverse, input: embed}
  norm: {type: layer_norm, input: [back, query], act: tanh}
  attend: {type: attention, size: 3, query: query}
  half: {type: scale, scale: 0.5, bias: 1}
  out: {type: regressor, target: price}""",
    "ctc": """
  conv: {type: sequence_conv, input: [signal, shape], num_filters: 4, filter_size: 4, filter_stride: 2}
  wide: {type: sequence_conv, num_filters: 4, dilation: 2}
  twice: {type: sequence_repeat, times: 3}
  rnn: {type: basic_lstm, hidden_size: 3, bidirectional: true}
  out: {type: ctc, target: title}
  second: {type: classifier, input: embed, target: tags}""",
    "language model": """
  rnn: {type: basic_lstm, hidden_size: 5, num_layers: 2}
  cell: {type: gru_unit, hidden_size: 5}
  out: {type: language_model, target: text, tie_weights: true}""",
    "own cell": """
  heading: {type: embedding, input: title, size: 4}
  start: {type: fc, input: age, size: 3}
  rnn:
    type: recurrent
    input: embed
    bidirectional: true
    memories: {h: {size: 3, next: cell.hidden, init: start}, c: {size: 3, next: cell.cell}}
    step:
      look: {type: attention, input: heading, query: h, size: 2}
      drop: {type: dropout, dropout_prob: 0.5}
      cell: {type: lstm_unit, input: [embed, drop, age], hidden_t_prev: h, cell_t_prev: c, forget_bias: 1}
  pool: {type: sequence_pool, pool_type: first}"""
    + LAST,
    "formulas": """
  start: {type: parameter, size: 3}
  rnn:
    type: recurrent
    input: embed
    memories: {h: {size: 3, next: new, init: start}, n: {size: 3, next: count, init: 1.5}}
    step:
      drop: {type: dropout, input: h, dropout_prob: 0.5, per_sequence: true}
      both: {type: fc, input: [embed, drop, start], size: 6}
      gates: {type: split, into: [a, b]}
      gain: {type: parameter, size: 3}
      count: exp(-abs(gain)) * n + softplus(gates.a) + sqrt(n)
      new: max(gelu(gates.b), softmax(h)) / count - min(log(count), 1)
  gru: {type: basic_gru, hidden_size: 3, init_hidden: start}
  two: {type: constant, value: 2}
  shifted: start - gru / two
  wide: {type: concat, input: [two, shifted, age]}
  pool: {type: sequence_pool, pool_type: average}"""
    + LAST,
    "branches": """
  long: {type: branch, when: {length: text, above: 2, below: 6},
         then: {rnn: {type: basic_gru, hidden_size: 5}}}
  kind: {type: branch, when: {field: topic, in: [y]}, then: {drop: {type: dropout, dropout_prob: 0.5},
         proj: {type: fc, size: 5}}}
  old: {type: branch, when: {field: age, above: 30}, then: {proj: {type: fc, size: 5}}}"""
    + TAGGER,
}


def examples():
    generator = random.Random(0)
    for n in range(14):
        text = generator.choices(["ab", "b", "cab", "d", "eeee"], k=n * 3 % 7)
        yield {
            "text": " ".join(text),
            "title": " ".join(generator.choices("pqr", k=n % 3)),
            "tags": [{"ab": "B-X", "b": "I-X"}.get(word, "O") for word in text],
            "topic": "xyy"[n % 3],
            "themes": ["a", "b", "c"][: 1 + n % 3],
            "age": 20 + 2 * n,
            "price": 3.0**n / 100,
            "signal": [[generator.randrange(1000, 1100) / 4, 7.1] for _ in range(1 + n % 5)],
        }


EXAMPLES = list(examples())


def save(text, statistics=None, rows=EXAMPLES):
    """A checkpoint with random parameters, biases included."""
    write_jsonl(Path("train.jsonl"), rows)
    Path("job.yaml").write_text(text)
    options = config.load("job.yaml", [], ModelConfig)
    fields, generator = load_splits(options.data, 1).fields, np.random.default_rng(0)
    shapes = {it.name: it.shape for it in Network(options, fields).parameters()}
    values = {name: generator.uniform(-0.6, 0.6, shape).astype(np.float32) for name, shape in shapes.items()}
    contents = config.dump(options), store_fields(fields), values, {"statistics": statistics or {}}
    checkpoint.save("m.safetensors", checkpoint.Checkpoint(*contents))
    return lt.load("m.safetensors")


class Deployed:
    """An exported model, used with nothing but its own metadata."""

    def __init__(self):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession("m.onnx", settings)
        self.metadata = {
            k: json.loads(it) for k, it in self.session.get_modelmeta().custom_metadata_map.items()
        }

    def feed(self, rows):
        feed = {}
        for name, field in self.metadata["inputs"].items():
            cells = [row[field["column"] or name] for row in rows]
            ids = {token: place for place, token in enumerate(field["vocabulary"] or ())}
            if field["type"] == "number":
                feed[name] = np.float32(cells)[:, None]
            elif field["type"] == "label":
                feed[name] = np.array([ids[it] for it in cells])
            elif field["type"] == "series":
                feed[name], feed[f"{name}.lengths"] = pad(cells, np.float32(np.nan))
            elif field["split"] == "words":
                feed[name], feed[f"{name}.lengths"] = pad([[ids[it] for it in x.split()] for x in cells])
            else:
                words = [it.split() for it in cells]
                sizes, feed[f"{name}.lengths"] = pad([list(map(len, it)) for it in words])
                feed[f"{name}.lengths_2"] = sizes
                feed[name] = np.zeros((*sizes.shape, sizes.max(initial=0)), np.int64)
                for (example, word), size in np.ndenumerate(sizes):
                    feed[name][example, word, :size] = (
                        [ids[it] for it in words[example][word]] if size else []
                    )
        return feed

    def run(self, feed):
        names = [it.name for it in self.session.get_outputs()]
        return dict(zip(names, self.session.run(names, feed), strict=True))

    def check_empty_axes(self):
        for batch, steps in ((0, 0), (0, 3), (2, 0)):
            feed = {}
            for given in self.session.get_inputs():
                shape = [batch, *(steps if isinstance(size, str) else size for size in given.shape[1:])]
                feed[given.name] = np.zeros(shape, np.int64 if "int64" in given.type else np.float32)
            results = self.run(feed)
            results.pop("out.transitions", None)
            assert {len(result) for result in results.values()} == {batch}


def pad(sequences, fill=0):
    lengths = np.array(list(map(len, sequences)))
    out = np.full((len(sequences), lengths.max(), *np.shape(max(sequences, key=len))[1:]), fill)
    for row, sequence in zip(out, sequences, strict=True):
        row[: len(sequence)] = sequence
    return out, lengths


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"language model"}))
@pytest.mark.slow
def test_it_equals_the_engine_alone_and_in_batches(name, call):
    model = save(FIELDS + MODELS[name])
    assert "agrees with the engine" in call("export", "m.safetensors", "--output", "m.onnx")
    deployed = Deployed()
    deployed.check_empty_axes()
    for rows in (EXAMPLES, EXAMPLES[:1], EXAMPLES[4:5]):
        results = deployed.run(deployed.feed(rows))
        if "out.values" in results:
            wanted = [it["out"]["value"] for it in model.predict(rows)]
            np.testing.assert_allclose(results["out.values"][:, 0], wanted, rtol=1e-4)
            continue
        scores = results.get("out.scores", results.get("out.emissions"))
        for place, record in enumerate(model.predict(rows, layer="out")):
            got = scores[place]
            if "out.steps" in results:
                got, padding = np.split(got, [results["out.steps"][place]])
                assert not padding.any()
            np.testing.assert_allclose(got.ravel(), np.ravel(record["out"]), atol=1e-4)


def test_a_classifier_carries_its_labels_and_uses_onnx_own_lstm(call):
    model = save(FIELDS + MODELS["stacked lstm"])
    call("export", "m.safetensors", "--output", "m.onnx")
    deployed = Deployed()
    chances, labels = (
        deployed.run(deployed.feed(EXAMPLES))["out.probabilities"],
        deployed.metadata["heads"]["out"]["labels"],
    )
    for row, record in zip(chances, model.predict(EXAMPLES), strict=True):
        assert record["out"] == {
            "label": labels[row.argmax()],
            "probability": pytest.approx(row.max(), abs=1e-5),
        }
    assert [it.name for it in deployed.session.get_inputs()] == ["text", "text.lengths"]
    assert [it.op_type for it in onnx.load("m.onnx").graph.node].count("LSTM") == 3


@pytest.mark.parametrize("options", [[], ["--state"]])
def test_viterbi_over_a_crf_outputs_gives_its_tags(options, call):
    layers = "  rnn: {type: basic_gru, hidden_size: 3}\n  out: {type: crf, target: tags}"
    model = save(FIELDS + layers, {"out": {"scheme": "BIO"}})
    call("export", "m.safetensors", "--output", "m.onnx", *options)
    deployed = Deployed()
    state = {"rnn.state_0": np.zeros((len(EXAMPLES), 3), np.float32)} if options else {}
    results = deployed.run(deployed.feed(EXAMPLES) | state)
    labels = deployed.metadata["heads"]["out"]["labels"]
    start, end, *steps = results["out.transitions"]
    assert start[labels.index("I-X")] == -np.inf
    for rows, length, record in zip(
        results["out.emissions"], results["out.steps"], model.predict(EXAMPLES), strict=True
    ):
        best = [(0.0, [])]
        for row in rows[:length]:
            best = [
                max(
                    (score + (steps[path[-1]] if path else start)[tag] + it, [*path, tag])
                    for score, path in best
                )
                for tag, it in enumerate(row)
            ]
        _, path = max((score + end[path[-1]] if path else 0, path) for score, path in best)
        assert [labels[tag] for tag in path] == record["out"]["tags"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_language_model_reads_whole_or_token_by_token(stream, call):
    Path("text.txt").write_text("ab b cab\nd b\n")
    data = f"data: {{train: text.txt, valid: null, stream: {stream}, fields: {{text: {{type: tokens}}}}}}"
    model = save(f"{data}\nmodel:\n  embed: {{type: embedding, size: 5}}{MODELS['language model']}")
    call("export", "m.safetensors", "--output", "m.onnx")
    deployed = Deployed()
    deployed.check_empty_axes()
    feed = deployed.feed([{"text": "</s> cab b d"}])
    whole = deployed.run(feed)["out.scores"][0]
    logs = whole - np.log(np.exp(whole).sum(axis=1, keepdims=True))
    total = logs[range(4), np.roll(feed["text"][0], -1)].sum()
    assert total == pytest.approx(model.predict(["cab b d"])[0]["out"]["log_probability"], abs=1e-4)

    call("export", "m.safetensors", "--output", "m.onnx", "--state")
    deployed = Deployed()
    deployed.check_empty_axes()
    state = {it.name: np.zeros((1, it.shape[1]), np.float32) for it in deployed.session.get_inputs()[2:]}
    assert list(state) == ["rnn.state_0", "rnn.state_1", "cell.state_0"]
    for token, row in zip(feed["text"][0], whole, strict=True):
        results = deployed.run({"text": [[token]], "text.lengths": [1], **state})
        state = {name: results[name.replace("state", "next_state")] for name in state}
        np.testing.assert_allclose(results["out.scores"][0, 0], row, atol=1e-5)


def test_a_learned_first_state_applies_only_to_a_fresh_chunk(call):
    start = "  start: {type: fc, input: age, size: 3}\n"
    model = save(
        FIELDS + start + "  rnn: {type: basic_gru, input: embed, hidden_size: 3, init_hidden: start}" + TAGGER
    )
    call("export", "m.safetensors", "--output", "m.onnx", "--state")
    deployed, state, rows = Deployed(), np.zeros((1, 3), np.float32), []
    deployed.check_empty_axes()
    for text in ("ab d", "", "cab b"):
        feed = deployed.feed([{"text": text, "age": 31}]) | {
            "rnn.state_0": state,
            "state.fresh": [[float(not rows)]],
        }
        results = deployed.run(feed)
        state = results["rnn.next_state_0"]
        rows += list(results["out.scores"][0, : results["out.steps"][0]])
    np.testing.assert_allclose(
        rows, model.predict([{"text": "ab d cab b", "age": 31}], layer="out")[0]["out"], atol=1e-5
    )


def test_a_forecast_is_in_the_target_units(call):
    rows = [{"load": 500.0 + n * n % 7} for n in range(9)]
    model = save(
        """
data:
  {train: train.jsonl, valid: null, window: {length: 4, horizon: 3},
   fields: {load: {type: series}, ahead: {type: series, column: load, future: true}}}
model:
  rnn: {type: basic_gru, input: load, hidden_size: 3}
  out: {type: regressor, input: rnn.last, target: ahead}""",
        rows=rows,
    )
    call("export", "m.safetensors", "--output", "m.onnx")
    values = Deployed().run({"load": [[[it["load"]] for it in rows[:4]]], "load.lengths": [4]})["out.values"]
    assert values.shape == (1, 3, 1)
    assert Deployed().metadata["inputs"]["load"]["steps"] == 4
    Deployed().check_empty_axes()
    np.testing.assert_allclose(values[0, :, 0], model.predict(rows[:4])[0]["out"]["values"], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "options", "complaint"),
    [
        (
            "  out: {type: decoder, target: title, hidden_size: 3}",
            [],
            "model.out: a decoder cannot be exported",
        ),
        (
            """
  letters: {type: embedding, input: spelled, size: 4}
  cell: {type: lstm_unit, hidden_size: 3}
  out: {type: classifier, input: [embed, cell.last], target: tags}""",
            [],
            "model.cell: this layer cannot be exported",
        ),
        (MODELS["pytorch gru"], ["--state"], "model.rnn: this layer is bidirectional"),
        (TAGGER, ["--state"], "no layer of this model keeps a state"),
        (TAGGER, ["--output", "m.safetensors"], "the name of a checkpoint"),
    ],
)
def test_refusals(model, options, complaint, call):
    save(FIELDS + model)
    assert complaint in call("export", "m.safetensors", "--output", "m.onnx", *options, status=2)
    assert not Path("m.onnx").exists()


def test_a_wrong_translation_is_caught_and_not_written(call, monkeypatch):
    from dataclasses import replace

    from lodtrain.interop.onnx import ops, rnn

    save(FIELDS + MODELS["stacked lstm"])
    monkeypatch.setitem(
        ops.RULES, Lstm, lambda graph, op, *xs: rnn.lstm(graph, replace(op, forget_bias=0), *xs)
    )
    assert "out.scores differs by" in call("export", "m.safetensors", "--output", "m.onnx", status=1)
    assert not Path("m.onnx").exists()


def test_an_output_with_an_example_too_many_is_caught(call, monkeypatch):
    from lodtrain.interop.onnx.translation import Translation

    save(FIELDS + TAGGER)
    monkeypatch.setattr(Translation, "_given_examples", lambda self, name: name)
    assert "at lengths []" in call("export", "m.safetensors", "--output", "m.onnx", status=1)


def test_a_crash_of_onnx_runtime_is_reported(call, monkeypatch):
    save(FIELDS + TAGGER)
    Path("onnxruntime.py").write_text("import os\nos.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    assert "ONNX Runtime cannot run the model" in call(
        "export", "m.safetensors", "--output", "m.onnx", status=1
    )
    assert not Path("m.onnx").exists()


def test_the_metadata_fills_gaps_as_the_engine_does(call):
    rules = {
        "a": "{type: number, column: [x, y], missing: mean}",
        "b": "{type: number, column: [x, y], missing: mean, transform: asinh}",
        "c": "{type: number, column: [x, y], missing: zero}",
        "d": "{type: series, column: s, missing: mean, scale: example}",
        "e": "{type: series, column: s, missing: previous, transform: asinh}",
        "f": "{type: series, column: s, missing: zero, scale: none}",
    }
    model = save(
        f"""
data:
  train: train.jsonl
  valid: null
  fields: {{{", ".join(f"{name}: {rule}" for name, rule in rules.items())}, topic: {{type: label}}}}
model:
  pool: {{type: sequence_pool, input: [d, e, f], pool_type: first}}
  rnn: {{type: basic_gru, input: [d, e, f], hidden_size: 3}}
  out: {{type: classifier, input: [a, b, c, pool, rnn.last], target: topic}}""",
        rows=[{"x": 3**n, "y": -n, "s": [n, 9, n * n], "topic": "pq"[n % 2]} for n in range(6)],
    )
    call("export", "m.safetensors", "--output", "m.onnx")
    deployed, feed = Deployed(), {}
    assert deployed.metadata["inputs"]["a"]["fill"] == pytest.approx([364 / 6, -2.5])
    for name, field in deployed.metadata["inputs"].items():
        if field["type"] == "number":
            feed[name] = np.float32([field["fill"]])
        else:
            [fill] = field["fill"]
            steps = [fill, 4, 4 if field["missing"] == "previous" else fill, 1]
            feed[name], feed[f"{name}.lengths"] = np.float32(steps).reshape(1, 4, 1), [4]
    [record] = model.predict([{"x": None, "y": None, "s": [None, 4, None, 1]}], layer="out")
    np.testing.assert_allclose(deployed.run(feed)["out.scores"].ravel(), np.ravel(record["out"]), atol=1e-5)


def test_columns_that_float32_cannot_hold_get_a_warning(call):
    save(
        """
data:
  train: train.jsonl
  valid: null
  fields:
    year: {type: number}
    raw: {type: number, column: start, scale: none}
    pair: {type: number, column: [year, start]}
    ticks: {type: series, scale: example}
    end: {type: number}
model:
  pool: {type: sequence_pool, input: ticks, pool_type: max}
  out: {type: regressor, input: [year, pair, pool], target: end}
  second: {type: regressor, input: raw, target: year}""",
        rows=[
            {"year": 2000 + n, "start": 1.7e9 + n, "ticks": [1e8, 1e8 + n], "end": -1e9 + n} for n in range(9)
        ],
    )
    printed = call("export", "m.safetensors", "--output", "m.onnx")
    warned = re.findall(r"data.fields.(\w+): .* float32, which rounds values near (\S+)", printed)
    assert warned == [("pair", "1.7e+09"), ("ticks", "1e+08"), ("end", "-1e+09")]


@pytest.mark.parametrize(
    "options",
    [
        {"lower": True, "min_count": 2},
        {"normalize": "nfd", "split": "chars", "max_size": 9},
        {"split": "lines"},
        {"split": ["words", "chars"], "lower": True},
        {"split": ["lines", "words", "chars"]},
    ],
    ids=str,
)
def test_the_manuals_example_gives_the_models_answers(options, call):
    texts = ["Caf\u00e9 GOOD", "cafe\u0301 good", " Bad\tfilm \r\n\n\u0130 x", "10\u00a0000 bad\rbad", ""]
    levels = np.size(options.get("split", "words"))
    pools = [f"\n  pool{level}: {{type: sequence_pool, pool_type: sqrt}}" for level in range(levels)]
    model = save(
        f"""
data:
  train: train.jsonl
  valid: null
  fields: {json.dumps({"text": {"type": "tokens", **options}, "topic": {"type": "label"}})}
model:
  embed: {{type: embedding, size: 5}}{"".join(pools)}
  out: {{type: classifier, target: topic}}""",
        rows=[{"text": text, "topic": "xy"[n % 2]} for n, text in enumerate(texts)],
    )
    call("export", "m.safetensors", "--output", "reviews.onnx")
    [example], names = blocks(DOCS / "interop.md", "python"), {}
    exec(example, names)
    for batch in ([*texts, "New words"], [""]):
        [probabilities] = names["session"].run(["out.probabilities"], names["encode"](batch))
        records = [record["out"] for record in model.predict([{"text": text} for text in batch])]
        assert probabilities.max(axis=1) == pytest.approx([out["probability"] for out in records], abs=1e-5)
        assert ["xy"[best] for best in probabilities.argmax(axis=1)] == [out["label"] for out in records]
