"""The textbook form of the recurrent cells: one sequence, one step and one layer at a time."""

import numpy as np

ACTIVATIONS = {
    "identity": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}
sigmoid = ACTIVATIONS["sigmoid"]


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)


def lstm_cell(forget_bias=1.0, gate="sigmoid", activation="tanh", mask=1.0):
    gate, activation = ACTIVATIONS[gate], ACTIVATIONS[activation]

    def step(x, state, w, b=0.0):
        hidden, cell = state
        i, j, f, o = np.split(np.r_[x, hidden * mask] @ w + b, 4)
        cell = cell * gate(f + forget_bias) + gate(i) * activation(j)
        return activation(cell) * gate(o), cell

    return step


def gru_cell(gate="sigmoid", activation="tanh", reset_after=False, mask=1.0):
    gate, activation = ACTIVATIONS[gate], ACTIVATIONS[activation]

    def step(x, state, w_gate, w_candidate, b_gate=0.0, b_candidate=0.0, b_reset=0.0):
        (hidden,) = state
        fed = hidden * mask
        r, u = np.split(gate(np.r_[x, fed] @ w_gate + b_gate), 2)
        w_x, w_h = w_candidate[: len(x)], w_candidate[len(x) :]
        recalled = r * (fed @ w_h + b_reset) if reset_after else (r * fed) @ w_h
        return (u * hidden + (1 - u) * activation(x @ w_x + b_candidate + recalled),)

    return step


def stack(step, x, initial, parameters, size, layers=1, bidirectional=False, join=False):
    """A sequence's output, then its last states (L * D, H) of each kind. Parameters are in creation order."""
    directions = 1 + bidirectional
    each = len(parameters) // (layers * directions)
    states = [np.zeros((layers * directions, size)) if it is None else np.array(it, float) for it in initial]
    below = [x] * directions
    for depth in range(layers):
        outs = np.zeros((directions, len(x), size))
        for side in range(directions):
            own = parameters[(side * layers + depth) * each :][:each]
            state = [kind[depth * directions + side] for kind in states]
            for t in range(len(x))[:: -1 if side else 1]:
                state = step(below[side][t], state, *own)
                outs[side, t] = state[0]
            for kind, last in zip(states, state, strict=True):
                kind[depth * directions + side] = last
        below = [np.hstack(outs)] * directions if join else outs
    return np.hstack(outs), *states
