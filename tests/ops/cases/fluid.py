"""The ops behind Fluid's layers."""

import numpy as np

from lodtrain import layers
from lodtrain.layers.dynamic import DynamicGru
from lodtrain.layers.initializers import Xavier
from lodtrain.layers.parameters import named_parameter
from tests.ops.case import Floats, Ids, case


def _dynamic_gru(x):
    weight, bias = (
        named_parameter(*it, x.dtype, Xavier()) for it in [("w", None, (5, 15)), ("b", None, (1, 15))]
    )
    return DynamicGru("sigmoid", "tanh", origin_mode=False).run(x, weight, bias, None)[0]


def _gru_states(x, w, b):
    w_gates, w_candidate = w.reshape(-1)[:50].reshape(5, 10), w.reshape(-1)[50:].reshape(5, 5)
    states = [np.zeros(5)]
    for row in x + b:
        update, reset = np.split(1 / (1 + np.exp(-row[:10] - states[-1] @ w_gates)), 2)
        states.append(
            (1 - update) * states[-1] + update * np.tanh(row[10:] + reset * states[-1] @ w_candidate)
        )
    return np.array(states[1:])


case("dynamic_gru", _dynamic_gru, _gru_states, Floats(15))
case(
    "embedding with padding",
    lambda ids, dtype: layers.embedding(ids, [4, 19], dtype=dtype, padding_idx=-2),
    lambda ids, table: table[ids[:, 0]] * (ids != 2),
    Ids(4, 1),
)
