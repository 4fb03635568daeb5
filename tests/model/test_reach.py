"""Causality and streaming follow from the reach of a model's ops, whatever layer made them."""

import numpy as np
import pytest

from lodtrain import UserError, layers
from lodtrain.graph import Op, Variable
from lodtrain.layers.declare import apply, layer
from tests.model.building import build, untrained

EMBED = "embed: {type: embedding, input: text, size: 4}\n"
LM = "\nlm: {type: language_model, target: text}"
TAGGER = "\nout: {type: classifier, target: tags}"


@pytest.fixture(autouse=True)
def _own_layers(own_registries):
    class Undeclared(Op):
        def infer(self, x):
            return [x.spec]

        def forward(self, context, x):
            return [x], None

    @layer()
    def undeclared(x: Variable) -> Variable:
        return apply(Undeclared(), x)

    @layer()
    def convolved(x: Variable, start: int) -> Variable:
        return layers.sequence_conv(x, 4, padding_start=start)

    @layer()
    def centred(x: Variable) -> Variable:
        return layers.sums(layers.arithmetic.aligned([x, layers.sequence_pool(x, "average")]))

    @layer()
    def wrapped_gru(x: Variable, bidirectional: bool = False) -> Variable:
        return layers.basic_gru(x, None, 4, bidirectional=bidirectional)[0]


def cell(step, **more):
    options = "".join(f", {key}: {value}" for key, value in more.items())
    return f"{{type: recurrent, memories: {{h: {{size: 4, next: new}}}}, step: {{{step}}}{options}}}"


ADD = "new: {type: sums, input: [embed, h]}"
LAYERS = {  # whether it sees no later row, and whether it can read chunks
    "{type: fc, size: 4}": (True, True),
    "{type: basic_lstm, hidden_size: 4}": (True, True),
    "{type: convolved, start: -2}": (True, False),
    "{type: wrapped_gru}": (True, False),
    cell(ADD): (True, True),
    "{type: convolved, start: -1}": (False, False),
    "{type: sequence_conv, num_filters: 4, dilation: 2, padding_start: -4}": (True, False),
    "{type: sequence_conv, num_filters: 4, dilation: 2, padding_start: -3}": (False, False),
    "{type: centred}": (False, False),
    "{type: wrapped_gru, bidirectional: true}": (False, False),
    cell(ADD, reverse="true"): (False, False),
}


@pytest.mark.parametrize("written", LAYERS)
def test_a_layer_is_refused_just_where_it_would_be_wrong(tmp_path, written):
    is_causal, streams = LAYERS[written]
    model = untrained(tmp_path, f"{EMBED}odd: {written}{TAGGER}")
    short, long = (row["odd"] for row in model.predict(["ab b", "ab b cab d"], layer="odd"))
    assert np.allclose(short, long[:2]) == is_causal

    if is_causal:
        build(tmp_path, f"{EMBED}odd: {written}{LM}")
    else:
        with pytest.raises(UserError, match=r"model\.odd: this layer .* would see the tokens"):
            build(tmp_path, f"{EMBED}odd: {written}{LM}")
    if streams:
        stream = model.stream("odd")
        assert np.allclose(stream.feed("ab b")["odd"] + stream.feed("cab d")["odd"], long, atol=1e-6)
    else:
        with pytest.raises(UserError, match=r"model\.odd: this layer .* in chunks"):
            model.stream()


def test_an_op_that_states_no_reach_reads_the_whole_sequence(tmp_path):
    with pytest.raises(UserError, match=r"model\.odd: this layer reads the whole sequence"):
        build(tmp_path, EMBED + "odd: {type: undeclared}" + LM)


@pytest.mark.parametrize(("source", "is_allowed"), [("title", True), ("text", False)])
def test_a_language_model_may_attend_to_another_text_but_not_its_own(tmp_path, source, is_allowed):
    step = "look: {type: attention, input: other, query: h, size: 3}, new: {type: sums, input: [embed, look]}"
    model = f"other: {{type: embedding, input: {source}, size: 4}}\n{EMBED}odd: {cell(step)}{LM}"
    if is_allowed:
        build(tmp_path, model)
    else:
        with pytest.raises(UserError, match="would see the tokens"):
            build(tmp_path, model)


def test_the_last_state_of_a_bidirectional_layer_does_not_stream(tmp_path):
    encoder = "rnn: {type: basic_gru, hidden_size: 3, bidirectional: true}\n"
    model = untrained(tmp_path, EMBED + encoder + "out: {type: classifier, input: rnn.last, target: topic}")
    with pytest.raises(UserError, match="is bidirectional"):
        model.stream()


def test_a_node_knows_its_layer(tmp_path):
    network, _ = build(tmp_path, f"{EMBED}odd: {cell('new: {type: fc, input: [embed, h], size: 4}')}{TAGGER}")
    made = {(node.layer.path, type(node.op).__name__) for node in network.program.nodes}
    assert {(("embed",), "Embedding"), (("odd",), "Recurrent"), (("out",), "Linear")} <= made
