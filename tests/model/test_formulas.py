"""Formulas, vectors, and cutting columns, from YAML."""

import numpy as np
import pytest

from lodtrain import UserError, config
from lodtrain.model import ModelConfig
from tests.model.building import FIRST_LINE, build, examples, untrained

MODEL = """
embed: {type: embedding, input: text, size: 6}
gain: {type: parameter, size: 3, value: 2}
parts: {type: split, into: [a, b]}
mixed: (1 - parts.a) * gain / 4 - max(tanh(parts.b), -0.1) + level
level: {type: fc, input: age, size: 1}
total:
  type: recurrent
  input: mixed
  memories: {sum: {size: 3, next: added, init: -1.5}}
  step: {added: sum + mixed * gain}
out: {type: classifier, input: total.last, target: topic}
"""


def values(model, layer):
    return np.array(model.predict([examples()[5]], layer=layer)[0][layer])


def test_a_formula_computes_what_it_says(tmp_path):
    model = untrained(tmp_path, MODEL)
    a, b = np.hsplit(values(model, "embed"), 2)
    mixed = (1 - a) * 2 / 4 - np.maximum(np.tanh(b), -0.1) + values(model, "level")
    np.testing.assert_allclose(values(model, "mixed"), mixed, atol=1e-5)
    np.testing.assert_allclose(values(model, "total.last"), 2 * mixed.sum(0) - 1.5, atol=1e-4)


def test_a_formula_is_stored_and_read_back(tmp_path):
    stored = config.dump(build(tmp_path, MODEL)[0].config)
    assert stored["model"]["total"]["step"]["added"]["formula"] == "sum + mixed * gain"
    assert config.dump(config.parse(stored, ModelConfig, "stored")) == stored


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("* gain / 4", "* gian / 4", 3, "Did you mean 'gain'"),
        ("* gain / 4", "* gain / 0", 3, "divides by zero"),
        ("* gain / 4", "* gain / 1e999", 3, "too large"),
        ("* gain / 4", "** 2", 3, "cannot read '(1 - parts.a) ** 2'"),
        ("* gain / 4", "* * 4", 3, "cannot read"),
        ("* gain / 4", "* embed", 3, "do not fit"),
        ("tanh(parts.b)", "tanhh(parts.b)", 3, "Did you mean 'tanh'"),
        ("tanh(parts.b)", "layer_norm(parts.b)", 3, "a layer of its own"),
        ("tanh(parts.b)", "tanh(parts.b, 2)", 3, "tanh takes 1"),
        ("tanh(parts.b)", "parts.b.sum()", 3, "cannot read"),
        ("tanh(parts.b)", "parts.c", 3, "no output 'c'"),
        ("tanh(parts.b)", "text", 3, "embedding"),
        ("[a, b]", "[a, b, c, d]", 2, "no 4 equal parts"),
        ("[a, b]", "[a, a]", 2, "a name of its own"),
        ("[a, b]", "[a, b], sizes: [1, 2]", 2, "add up to 3"),
        ("value: 2", "input: embed", 1, "has no input"),
        ("next: added", "next: gain", 8, "the same for every row"),
        ("{type: fc, input: age, size: 1}", "fc", 4, "expected a mapping"),
    ],
)
def test_a_mistake_is_reported_at_its_line(tmp_path, old, new, line, words):
    assert old in MODEL
    with pytest.raises(UserError) as refusal:
        build(tmp_path, MODEL.replace(old, new))
    assert words in str(refusal.value)
    assert f"job.yaml:{FIRST_LINE + line}:" in str(refusal.value)
