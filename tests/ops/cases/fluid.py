"""The ops behind Fluid's layers."""

import numpy as np

from lodtrain import layers
from lodtrain.layers.declare import apply
from lodtrain.layers.dynamic import DynamicGru
from lodtrain.layers.initializers import Xavier
from lodtrain.layers.parameters import named_parameter
from lodtrain.ops import sequence_edits as edits
from lodtrain.ops.axes import Repeat, Reshape, ReshapeRows, Slice, Transpose, Unflatten
from lodtrain.ops.elementwise import FullLike
from lodtrain.ops.labels import CheckLabels, InTopK, NegativeLog
from lodtrain.ops.recurrent.op import DropLevels
from lodtrain.ops.values import Cast, Discrete, Given
from tests.ops.case import Floats, Ids, Lengths, case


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


def _on(op):
    return lambda *inputs: apply(op, *inputs)


def _own_lod(x):
    """A row for each row of x, by way of a dense tensor."""
    return apply(edits.ResetLoD(), apply(DropLevels(), x), x)


def _second_half(x, lengths):
    half = apply(Discrete("floor_divide", "int64"), lengths, apply(FullLike(2), lengths))
    return apply(edits.SequenceSlice(), x, half, apply(Discrete("subtract", "int64"), lengths, half))


def _by_rank(x, sequences):
    """Rows that are alike, since which sequence gets which depends on the batch."""
    rows = apply(Repeat((0,), (0,)), apply(Reshape((1, 3)), x), layers.sequence_pool(sequences, "sum"))
    return apply(edits.LongestFirst(), rows, sequences)


def _negative_log(x, labels):
    return apply(NegativeLog(), layers.sigmoid(x), apply(CheckLabels(19, ignored=3), labels))


case("given", lambda x: x * apply(Given((2,), (3, -1), x.dtype)), lambda x: x * [3, -1], Floats(2))
case("reshape rows", _on(ReshapeRows((2, 3))), lambda x: x.reshape(-1, 2, 3), Floats(6))
case(
    "flatten and unflatten",
    lambda x: apply(Unflatten((0, 1)), layers.tanh(apply(Reshape((-1, 3)), x)), x),
    np.tanh,
    Floats(2, 3, depth=0),
)
case("transpose", _on(Transpose((0, 3, 1, 2))), lambda x: x.transpose(2, 0, 1), Floats(2, 3, 4, depth=0))
case("slice", _on(Slice(1, 2, -3)), lambda x: x[:, 2:-3], Floats(19))
case("repeat a column", _on(Repeat((1,), (1,))), lambda x, y: x + 0 * y, Floats(1), Floats(19))
case("cast", lambda ids, dtype: apply(Cast(dtype), ids), lambda ids: ids, Ids(9, 2))
case("compare", _on(Discrete("less", "bool")), np.less, Ids(3, 2), Ids(3, 2))
case(
    "negative log",
    _negative_log,
    lambda x, labels: np.log1p(np.exp(-np.take_along_axis(x, labels, 1))) * (labels != 3),
    Floats(19),
    Ids(5, 1),
)
case(
    "in top k",
    _on(InTopK(2)),
    lambda x, labels: (np.argsort(-x)[:, :2] == labels).any(1, keepdims=True),
    Floats(4),
    Ids(4, 1),
)
case(
    "concat sequences",
    _on(edits.SequenceConcat()),
    lambda x, y: np.concatenate([x, y]),
    Floats(19),
    Floats(19, lengths=lambda lengths: lengths % 3),
)
case(
    "expand ids",
    lambda ids, x: apply(edits.ResetLoD(), apply(edits.ExpandIds(), ids, x), x),
    lambda ids, x: np.tile(ids, (len(x), 1)),
    Ids(5, 2, depth=0),
    Floats(1),
)
case("slice sequences", _second_half, lambda x, _: x[len(x) // 2 :], Floats(19), Lengths(99))
case("reshape sequences", _on(edits.SequenceReshape(2)), lambda x: x.reshape(-1, 2), Floats(6))
case(
    "scatter",
    _on(edits.SequenceScatter()),
    lambda x, index, updates: x + np.bincount(index[:, 0], updates[:, 0], 3),
    Floats(3, depth=0),
    Ids(3, 1),
    Floats(1),
)
case(
    "enumerate",
    _on(edits.SequenceEnumerate(2, 7)),
    lambda ids: np.c_[ids, np.append(ids, 7)[1:]],
    Ids(5, 1),
)
case("mask", _on(edits.SequenceMask(4)), lambda length: np.arange(4) < length, Lengths(3))
case("reset LoD", _own_lod, lambda x: x, Floats(19))
case("longest first", _by_rank, lambda x, _: x, Floats(3, depth=0, axis=None), Floats(2))
