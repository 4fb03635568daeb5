"""basic_lstm and basic_gru."""

import numpy as np

from lodtrain import layers
from lodtrain.layers.rnn import top_state
from tests.ops.case import Floats, Lengths, case
from tests.ops.oracles import gru_cell, lstm_cell, stack

DROPOUTS = {"dropout_prob": 0.2, "recurrent_dropout": 0.3, "weight_dropout": 0.25}
CELLS = {"lstm": (layers.basic_lstm, lstm_cell, 2), "gru": (layers.basic_gru, gru_cell, 1)}


def stacked(name, kind, size, depth, both, step=None, **options):
    function, cell, kinds = CELLS[kind]

    def build(x, *states, dtype):
        return function(x, *states, size, depth, bidirectional=both, dtype=dtype, **options)

    def oracle(x, *rest):
        return stack(
            step or cell(), x, rest[:kinds], rest[kinds:], size, depth, both, "join_directions" in options
        )

    states = [Floats(depth * (1 + both), size, depth=0, axis=1)] * kinds
    case(f"{kind}, {name}", build, oracle, Floats(7), *states, axes=(0, 1, 1))


def padded(kind, batch_first):
    function, cell, kinds = CELLS[kind]

    def build(x, lengths, *states, dtype):
        return function(x, *states, 5, 2, lengths, 0.0, True, batch_first, dtype=dtype)

    def oracle(x, length, *rest):
        out, *lasts = stack(cell(), x[:length], rest[:kinds], rest[kinds:], 5, 2, True)
        kept = np.r_[lasts[0][-2], rest[0][-1]]
        return np.vstack([out, *[kept] * (len(x) - length)]), *lasts

    axis, states = int(not batch_first), [Floats(4, 5, depth=0, axis=1)] * kinds
    case(
        f"{kind}, padded",
        build,
        oracle,
        Floats(5, 3, depth=0, axis=axis),
        Lengths(5),
        *states,
        axes=(axis, 1, 1),
    )


def nested(kind):
    function, cell, kinds = CELLS[kind]

    def build(x, dtype):
        out, last, *_ = function(x, *[None] * kinds, 5, bidirectional=True, dtype=dtype, **DROPOUTS)
        return out, top_state(last, out)

    def oracle(words, *parameters):
        results = [stack(cell(), word, [None] * kinds, parameters, 5, 1, True) for word in words]
        return [it[0] for it in results], np.array([it[1].reshape(-1) for it in results])

    case(f"{kind}, on the inner level", build, oracle, Floats(3, depth=2))


for kind, (_, cell, _) in CELLS.items():
    stacked("one direction", kind, 37, 1, False)
    stacked("separate stacks, with dropouts", kind, 19, 2, True, **DROPOUTS)
    stacked("joined directions, no bias", kind, 3, 2, True, join_directions=True, bias_attr=False)
    stacked(
        "other activations",
        kind,
        19,
        1,
        False,
        cell(gate="tanh", activation="sigmoid"),
        gate_activation="tanh",
        activation=layers.sigmoid,
    )
    padded(kind, batch_first=kind == "lstm")
    nested(kind)
stacked("relu", "lstm", 5, 1, False, lstm_cell(-0.5, activation="relu"), activation="relu", forget_bias=-0.5)
stacked("reset_after", "gru", 19, 1, True, gru_cell(reset_after=True), reset_after=True, **DROPOUTS)
