import numpy as np
import pytest

from lodtrain import UserError
from lodtrain.inference.generation import Sampler
from tests.model.building import build, untrained

CHANCES = np.array([0.1, 0.5, 0.15, 0.25])
EMBED = (
    "embed: {type: embedding, input: text, size: 8, param_attr: {initializer: {type: normal, scale: 3}}}\n"
)
TITLED = (
    "titles: {type: embedding, input: title, size: 3}\n"
    "read: {type: basic_gru, hidden_size: 4, bidirectional: true}\n"
    + EMBED
    + "rnn: {type: basic_gru, hidden_size: 8, init_hidden: read.last}\n"
)
LM = "lm: {type: language_model, target: text}"


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "weights"),
    [
        (1, None, 1, CHANCES),
        (0.5, None, 1, CHANCES**2),
        (0, None, 1, [0, 1, 0, 0]),
        (1, 2, 1, [0, 0.5, 0, 0.25]),
        (1, None, 0.8, [0, 0.5, 0.15, 0.25]),
        (1, 2, 0.6, [0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_chances(temperature, top_k, top_p, weights):
    sampler = Sampler(temperature, top_k, top_p, seed=0)
    shares = np.bincount([sampler(np.log(CHANCES)) for _ in range(3000)], minlength=4) / 3000
    assert shares == pytest.approx(weights / np.sum(weights), abs=0.03)
    assert np.array_equal(shares > 0, np.array(weights) > 0)


@pytest.mark.parametrize("options", [(-1, None, 1), (np.nan, None, 1), (1, 0, 1), (1, None, 0), (1, None, 2)])
def test_impossible_sampling_is_refused(options):
    with pytest.raises(UserError, match="must be"):
        Sampler(*options, seed=0)


@pytest.mark.parametrize(
    "layers",
    [
        EMBED + "rnn: {type: basic_lstm, input: [embed, age], hidden_size: 8}\n",
        EMBED + "conv: {type: sequence_conv, num_filters: 8, padding_start: -2}\n",
        TITLED,
    ],
)
def test_each_token_is_drawn_from_the_scores_of_the_whole_text(tmp_path, layers):
    model = untrained(tmp_path, layers + LM)
    words = build(tmp_path, layers + LM)[0].fields["text"].vocabulary.entries
    given = {"title": "ab d", "age": 30}
    checked = 0
    for start in words[2:]:
        text = model.generate(given | {"text": start}, max_tokens=6, temperature=0).split()
        scores = model.predict([given | {"text": text}], layer="lm")[0]["lm"]
        assert text[1:] == [words[1 + np.argmax(row[1:])] for row in scores[1:-1]]
        checked += len(text) > 2
    assert checked


def test_a_conditional_model_needs_its_other_fields(tmp_path):
    with pytest.raises(UserError, match="also reads 'title'"):
        untrained(tmp_path, TITLED + LM).generate("ab")
