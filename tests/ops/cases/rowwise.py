"""Ops that treat each row alone, and reductions."""

import math

import numpy as np

from lodtrain import layers
from lodtrain.graph import current_program
from lodtrain.layers.basic import joined
from lodtrain.layers.declare import apply
from lodtrain.ops.elementwise import FullLike
from lodtrain.ops.linear import Linear, TiedLinear
from lodtrain.ops.loss import SoftmaxCrossEntropy, WideCrossEntropy
from lodtrain.ops.shape import Identity
from tests.ops.case import Floats, Ids, case
from tests.ops.oracles import ACTIVATIONS, log_softmax

for name in ("sigmoid", "tanh", "relu"):
    case(name, getattr(layers, name), ACTIVATIONS[name], Floats(19, scale=3))
case("exp", layers.exp, np.exp, Floats(19))
case("abs", layers.abs, np.abs, Floats(19))
case("log", lambda x: layers.log(x * x + 0.1), lambda x: np.log(x * x + 0.1), Floats(19))
case("sqrt", lambda x: layers.sqrt(x * x + 0.1), lambda x: np.sqrt(x * x + 0.1), Floats(19))
case("softplus", layers.softplus, lambda x: np.log(1 + np.exp(x)), Floats(19, scale=5))
case(
    "gelu", layers.gelu, lambda x: x * (1 + np.vectorize(math.erf, "d")(x / 2**0.5)) / 2, Floats(19, scale=3)
)
case(
    "softmax of a row",
    layers.softmax,
    lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    Floats(19, scale=3),
)
case("softmax of three axes", layers.softmax, lambda x: np.exp(log_softmax(x)), Floats(3, 7, depth=0))
case("tanh of three axes", layers.tanh, np.tanh, Floats(3, 7, depth=0))
case("scale", lambda x: layers.scale(x, -1.5, 2), lambda x: 2 - 1.5 * x, Floats(19))
case("full_like", lambda x: layers.elementwise_add(x, apply(FullLike(1), x)), lambda x: x + 1, Floats(19))
case("identity", lambda x: apply(Identity(), x), lambda x: x, Floats(3, depth=2))

case("add", layers.elementwise_add, np.add, Floats(19), Floats(19))
case("mul", layers.elementwise_mul, np.multiply, Floats(19), Floats(19))
case("sub", layers.elementwise_sub, np.subtract, Floats(19), Floats(1))
case("div", lambda x, y: x / (y * y + 0.5), lambda x, y: x / (y * y + 0.5), Floats(19), Floats(19))
case("max", layers.elementwise_max, np.maximum, Floats(19), Floats(19))
case("min", layers.elementwise_min, np.minimum, Floats(1), Floats(19))
case(
    "arithmetic with numbers and a coarser operand",
    lambda x, y: (2 - x) / 4 + 3 / (1 + x * x) - (-y - 1),
    lambda x, y: (2 - x) / 4 + 3 / (1 + x * x) - (-y - 1),
    Floats(19),
    Floats(19, depth=0),
)


def _vectors(x, dtype):
    first, second, single = (layers.parameter(size, dtype=dtype) for size in (19, 19, 1))
    mixed = layers.softmax(first) * single - layers.gelu(second) + layers.constant(2, 19, dtype)
    return mixed - x, joined([single, x, layers.constant(3, 2, dtype)])


def _vectors_oracle(x, first, second, single):
    gelu = second * (1 + np.vectorize(math.erf)(second / 2**0.5)) / 2
    beside = np.c_[np.full(len(x), single[0]), x, np.full((len(x), 2), 3)]
    return np.exp(log_softmax(first)) * single - gelu + 2 - x, beside


case("parameters and constants", _vectors, _vectors_oracle, Floats(19))
case("mul by a column", layers.elementwise_mul, np.multiply, Floats(1), Floats(19))
case("mul by a vector", layers.elementwise_mul, np.multiply, Floats(19), Floats(19, depth=0, axis=None))
case(
    "one variable used thrice",
    lambda x: layers.sums([x, layers.elementwise_mul(x, x)]),
    lambda x: x + x * x,
    Floats(5),
)

case(
    "sum of each row", lambda x: layers.reduce_sum(x, 1, True), lambda x: x.sum(1, keepdims=True), Floats(19)
)
case("sum of all", layers.reduce_sum, lambda x: x.sum().reshape(1), Floats(19), axes=(None,))
case("sum of the rows", lambda x: layers.reduce_sum(x, 0), lambda x: x.sum(0), Floats(19), axes=(None,))

case("concat", lambda *xs: layers.concat(xs, 1), lambda *xs: np.hstack(xs), Floats(19), Floats(1), Floats(5))
case("split", lambda x: layers.split(x, [3, 17, 1]), lambda x: tuple(np.hsplit(x, [3, 20])), Floats(21))
case(
    "layers on a view of some columns",
    lambda x: layers.layer_norm(layers.fc(layers.tanh(layers.split(x, 2)[1]), 5)),
    lambda x, w, b, gain, shift: _normalized(np.tanh(x[:, 19:]) @ w + b) * gain + shift,
    Floats(38),
)


def _normalized(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


case("layer_norm", layers.layer_norm, lambda x, w, b: _normalized(x) * w + b, Floats(37))

case("fc", lambda x: layers.fc(x, 37, act="tanh"), lambda x, w, b: np.tanh(x @ w + b), Floats(19))
case("fc without bias", lambda x: layers.fc(x, 1, bias_attr=False), lambda x, w: x @ w, Floats(70, depth=0))
case(
    "fc used twice",
    lambda x: layers.fc(layers.fc(x, 19, "w", "b"), 19, "w", "b"),
    lambda x, w, b: (x @ w + b) @ w + b,
    Floats(19),
)
case(
    "fc with an addend",
    lambda x, addend, w: apply(Linear(), w, None, addend, x),
    lambda x, addend, w: x @ w + addend,
    Floats(19),
    Floats(5),
    Floats(19, 5, depth=0, axis=None),
)

case(
    "embedding",
    lambda ids, dtype: layers.embedding(ids, [7, 19], dtype=dtype, dropout_prob=0.3, word_dropout=0.2),
    lambda ids, table: [table[word[:, 0]] for word in ids],
    Ids(7, 1, depth=2),
)


def _tied(ids, bias, dtype):
    x = layers.embedding(ids, [21, 19], "table", dtype)
    return apply(TiedLinear(), current_program().variables["table"], bias, x)


case(
    "tied weights",
    _tied,
    lambda ids, bias, table: table[ids] @ table.T + bias,
    Ids(21),
    Floats(21, depth=0, axis=None),
)
case("dropout", lambda x: layers.dropout(x, 0.4), lambda x: x, Floats(37))
case("dropout per sequence", lambda x: layers.dropout(x, 0.4, True), lambda x: x, Floats(37, depth=2))
case("dropout of a row an example", lambda x: layers.dropout(x, 0.4), lambda x: x, Floats(37, depth=0))


def _cross_entropy(logits, labels, smoothing):
    classes = logits.shape[1]
    wanted = (1 - smoothing) * (labels == np.arange(classes)) + smoothing / classes
    return -(wanted * log_softmax(logits)).sum(1, keepdims=True) * ((labels >= 0) & (labels < classes))


for share in (0.0, 0.1):
    case(
        f"cross-entropy, smoothing {share}",
        lambda logits, labels, share=share: apply(SoftmaxCrossEntropy(share), logits, labels),
        lambda logits, labels, share=share: _cross_entropy(logits, labels, share),
        Floats(19, scale=4),
        Ids(23, 1, low=-3),
    )

for name, most_kept in (("kept", 10**6), ("computed again", 0)):
    case(
        f"wide cross-entropy, {name}",
        lambda x, y, labels, weight, bias, most=most_kept: apply(
            WideCrossEntropy(0.1, most_kept=most), labels, weight, bias, x, y
        ),
        lambda x, y, labels, weight, bias: _cross_entropy(np.c_[x, y] @ weight + bias, labels, 0.1),
        Floats(3),
        Floats(2),
        Ids(23, 1),
        Floats(5, 21, depth=0, axis=None),
        Floats(21, depth=0, axis=None),
    )
case(
    "wide cross-entropy, tied",
    lambda x, labels, table: apply(WideCrossEntropy(is_tied=True), labels, table, None, x),
    lambda x, labels, table: _cross_entropy(x @ table.T, labels, 0),
    Floats(5),
    Ids(21, 1),
    Floats(21, 5, depth=0, axis=None),
)
