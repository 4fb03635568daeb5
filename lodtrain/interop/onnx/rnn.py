"""basic_lstm and basic_gru as ONNX's own LSTM and GRU nodes. States stay (directions, sequences, size)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from lodtrain.backends import Activation
from lodtrain.graph.onnx import Graph, Padded
from lodtrain.lod import Array
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer, TopState
from lodtrain.ops.states import StackStates


class _Direction(NamedTuple):
    """One direction's parameters, with the gates in ONNX's order."""

    weight: Array  # (gates * size, input + size)
    bias: Array  # the input's bias, then the state's


def lstm(graph: Graph, op: Lstm, x: Padded, keys: object, *rest: Padded | None) -> list[Padded]:
    def reordered(array: Array) -> Array:
        i, j, f, o = np.split(array, 4)
        return np.concatenate([i, o, f, j])

    directions = []
    for weight, bias in zip(rest[2::2], rest[3::2], strict=True):
        assert weight
        with_forget_bias = _bias(graph, bias, 4 * op.size) + np.repeat([0, 0, op.forget_bias, 0], op.size)
        biases = np.concatenate([reordered(with_forget_bias), np.zeros(4 * op.size)])
        directions.append(_Direction(reordered(graph.constants[weight.name].T), biases))
    return _layer(graph, "LSTM", op, x, rest[:2], directions, [op.gate, op.activation, op.activation])


def gru(graph: Graph, op: Gru, x: Padded, keys: object, *rest: Padded | None) -> list[Padded]:
    size, directions = op.size, []
    for start in range(1, len(rest), 5):
        gates, candidate, gate_bias, candidate_bias, reset_bias = rest[start : start + 5]
        assert gates and candidate
        r, u = np.split(graph.constants[gates.name].T, 2)
        r_bias, u_bias = np.split(_bias(graph, gate_bias, 2 * size), 2)
        state_bias = [np.zeros(2 * size), _bias(graph, reset_bias, size)]
        biases = np.concatenate([u_bias, r_bias, _bias(graph, candidate_bias, size), *state_bias])
        directions.append(_Direction(np.concatenate([u, r, graph.constants[candidate.name].T]), biases))
    activations = [op.gate, op.activation]
    return _layer(
        graph, "GRU", op, x, rest[:1], directions, activations, linear_before_reset=int(op.reset_after)
    )


def stack_states(graph: Graph, op: StackStates, x: Padded) -> Padded:
    rows = graph("Reshape", x.name, [-1, op.count, x.width // op.count])
    return Padded(graph("Transpose", rows, perm=[1, 0, 2]))


def top_state(graph: Graph, op: TopState, states: Padded, x: Padded) -> Padded:
    top = graph("Gather", states.name, range(-op.directions, 0), axis=0)
    shape = graph("Concat", graph("Shape", x.lengths[-1]), [op.directions * states.width], axis=0)
    return Padded(graph("Reshape", graph("Transpose", top, perm=[1, 0, 2]), shape), x.lengths[:-1])


def _bias(graph: Graph, bias: Padded | None, size: int) -> Array:
    return graph.constants[bias.name] if bias else np.zeros(size)


def _layer(
    graph: Graph,
    node_type: str,
    op: RnnLayer,
    x: Padded,
    initial: Sequence[Padded | None],
    directions: Sequence[_Direction],
    activations: list[Activation],
    **attributes: Any,
) -> list[Padded]:
    rows, lengths = x.name, x.lengths[-1]
    if x.depth > 1:
        rows = graph("Reshape", rows, graph("Concat", [-1], graph("Shape", rows, start=-2), axis=0))
        lengths = graph("Reshape", lengths, [-1])
    rows = graph("Transpose", rows, perm=[1, 0, 2])  # ONNX Runtime lacks the batch-first layout
    empty = graph("Unsqueeze", graph("Equal", lengths, 0), [1])

    def add_node(source: str, first: int, count: int) -> list[str]:
        """A node for `count` directions from `first` on. Returns its output, and its last states."""
        weights, biases = map(np.stack, zip(*directions[first : first + count], strict=True))
        place = op.depth * op.directions + first
        starts = [
            graph.sliced(state.name, place, place + count, axis=0) if state else "" for state in initial
        ]
        out, *lasts = graph.outputs_of(
            1 + len(initial),
            node_type,
            source,
            weights[..., : -op.size],
            weights[..., -op.size :],
            biases,
            graph("Cast", lengths, to=TensorProto.INT32),
            *starts,
            hidden_size=op.size,
            direction="bidirectional" if count == 2 else ("forward", "reverse")[first],
            **_activations(activations * count),
            **attributes,
        )
        # ONNX leaves the last state of an empty sequence undefined. Here it is the initial one.
        return [
            out,
            *(graph("Where", empty, start or 0.0, last) for start, last in zip(starts, lasts, strict=True)),
        ]

    if op.separate and op.directions == 2:
        halves = graph.outputs_of(2, "Split", rows, axis=-1, num_outputs=2)
        pairs = zip(*(add_node(half, side, 1) for side, half in enumerate(halves)), strict=True)
        out, *lasts = (graph("Concat", *pair, axis=-3) for pair in pairs)
    else:
        out, *lasts = add_node(rows, 0, op.directions)
    shape = graph("Concat", graph("Shape", x.name, end=-1), [op.directions * op.size], axis=0)
    out = graph("Reshape", graph("Transpose", out, perm=[2, 0, 1, 3]), shape)
    return [x.holding(out), *map(Padded, lasts)]


def _activations(activations: list[Activation]) -> dict[str, Any]:
    """ONNX has no identity among a cell's activations, so that is Affine with 1 and 0."""
    names = [
        "Affine" if activation is Activation.identity else activation.name.title()
        for activation in activations
    ]
    if affine := names.count("Affine"):
        return {"activations": names, "activation_alpha": [1.0] * affine, "activation_beta": [0.0] * affine}
    return {"activations": names}
