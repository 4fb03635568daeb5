"""An embedding that is folded into the next projection changes no result."""

import numpy as np
import pytest

import lodtrain as lt
from lodtrain import backends, layers
from lodtrain.graph import Runner
from lodtrain.layers.initializers import Uniform
from lodtrain.ops import lookup


@pytest.mark.parametrize("room", [1000, 14, 5, 0])
@pytest.mark.parametrize("cell", [layers.basic_lstm, layers.basic_gru])
def test_inference_equals_the_unfolded_training_pass(monkeypatch, cell, room):
    monkeypatch.setattr(lookup, "_MOST_FLOATS", room * 4 * 19)
    with lt.program_guard(lt.Program()) as program:
        x = layers.embedding(layers.data("ids", [-1, 1], "int64", 1), [30, 7], "table")
        states = [None] * (2 if cell is layers.basic_lstm else 1)
        out = cell(x, *states, 19, bidirectional=True, bias_attr=lt.ParamAttr(initializer=Uniform()))[0]
    runner, scope, generator = (
        Runner(program, backends.select("cpu"), [out]),
        lt.Scope(),
        np.random.default_rng(0),
    )
    for lengths in ([2, 1], [0], [4, 0, 9], [7, 6], [13], [2, 1], [20, 11], [20, 11]):
        feed = {"ids": lt.LoDTensor.from_lengths(generator.integers(30, size=(sum(lengths), 1)), [lengths])}
        folded, plain = (runner(feed, scope, training)[0][out].rows for training in (False, True))
        np.testing.assert_allclose(folded, plain, atol=1e-6)
        if lengths == [20, 11]:
            scope["table"] = generator.normal(size=(30, 7))
