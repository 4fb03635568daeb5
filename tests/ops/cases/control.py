"""Cells, steps of one's own, attention and routing."""

import math
from functools import partial

import numpy as np

from lodtrain import layers
from lodtrain.layers.declare import apply
from lodtrain.ops.routing import Condition
from tests.ops.case import Floats, Mask, case
from tests.ops.oracles import gru_cell, log_softmax, sigmoid


def _lstm_step(gates, cell, forget_bias=0.5):
    i, f, o, j = np.split(gates, 4)
    cell = cell * sigmoid(f + forget_bias) + sigmoid(i) * np.tanh(j)
    return np.tanh(cell) * sigmoid(o), cell


def _lstm_unit(x, hidden, cell, w, b):
    return _lstm_step(np.r_[x, hidden] @ w + b, cell)


def _gru_unit(x, hidden, w_gate, b_gate, w_candidate, b_candidate):
    return gru_cell()(x, (hidden,), w_gate, w_candidate, b_gate, b_candidate)[0]


def _normalized(x, gain, bias):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5) * gain + bias


def _attended(x, query, w, b, score):
    weights = np.exp(log_softmax(np.array([np.tanh(np.r_[row, query] @ w + b) @ score[:, 0] for row in x])))
    return weights @ x, weights[:, None]


def Row(width):
    return Floats(width, depth=0)


case("lstm_step", partial(layers.lstm_step, forget_bias=0.5), _lstm_step, Row(76), Row(19))
case("lstm_unit", partial(layers.lstm_unit, forget_bias=0.5), _lstm_unit, Row(7), Row(19), Row(19))
case("gru_unit", layers.gru_unit, _gru_unit, Row(7), Row(19))
case("rnn_memory_helper", layers.rnn_memory_helper, lambda x: x, Floats(19))
case("attention", lambda x, query: layers.attention(x, 19, query), _attended, Floats(7), Row(5))
case("attention pooling", lambda x: layers.attention(x, 19), lambda x, *p: _attended(x, [], *p), Floats(7))


def _looped(step, x, memories, reverse=False):
    """step(row, *memories) -> (output, next memories), over one sequence."""
    outs = [None] * len(x)
    for t in range(len(x))[:: -1 if reverse else 1]:
        outs[t], memories = step(x[t], *memories)
    return np.array(outs), *memories


def _recurrent(*arguments, **options):
    out, lasts = layers.recurrent(*arguments, **options)
    return out, *lasts


def _shown(states):
    return states[0], states


def _around_lstm_unit(x, hidden, reverse):
    def step(row, h, c):
        return _shown(layers.lstm_unit(row, h, c, forget_bias=0.5))

    return _recurrent(x, step, [hidden, 19], reverse=reverse)


def _lstm_unit_looped(x, hidden, w, b, reverse):
    return _looped(lambda *now: _shown(_lstm_unit(*now, w, b)), x, [hidden, np.zeros(19)], reverse)


for reverse in (False, True):
    case(
        f"recurrent lstm_unit, reverse {reverse}",
        partial(_around_lstm_unit, reverse=reverse),
        partial(_lstm_unit_looped, reverse=reverse),
        Floats(7),
        Row(19),
    )


def _layer_norm_step(x, h, c):
    gates = [layers.layer_norm(layers.fc(it, 76, bias_attr=False)) for it in (x, h)]
    return _shown(layers.lstm_step(layers.sums(gates), c, 0.5))


def _layer_norm_looped(x, h, w_x, gain_x, bias_x, w_h, gain_h, bias_h):
    def step(row, h, c):
        return _shown(
            _lstm_step(_normalized(row @ w_x, gain_x, bias_x) + _normalized(h @ w_h, gain_h, bias_h), c)
        )

    return _looped(step, x, [h, np.zeros(19)])


case(
    "recurrent layer-norm LSTM",
    lambda x, h: _recurrent(x, _layer_norm_step, [h, 19]),
    _layer_norm_looped,
    Floats(7),
    Row(19),
)


def _with_dropout_and_static(x, fixed):
    def step(row, h, fixed):
        h = layers.gru_unit(layers.dropout(row, 0.2), layers.dropout(h, 0.3))
        return layers.fc([row, h, fixed], 5, act="relu"), [h]

    return _recurrent(x, step, [19], [fixed])


def _with_static_looped(x, fixed, *parameters):
    def step(row, h):
        h = _gru_unit(row, h, *parameters[:4])
        return np.maximum(np.r_[row, h, fixed] @ parameters[4] + parameters[5], 0), [h]

    return _looped(step, x, [np.zeros(19)])


case(
    "recurrent with dropout and a static row",
    _with_dropout_and_static,
    _with_static_looped,
    Floats(7),
    Row(3),
)


def _every_function(x, dtype):
    """Vectors from inside and outside the step, and memories that start from them."""
    start, decay = layers.parameter(19, dtype=dtype), layers.softplus(layers.parameter(19, dtype=dtype))

    def step(row, h, n):
        a, b = layers.split(layers.fc([row, layers.dropout(h, 0.3, per_sequence=True), start], 38), 2)
        n = layers.exp(-decay) * n + layers.softplus(a + layers.parameter(19, dtype=dtype) * h)
        h = layers.elementwise_max(layers.gelu(b), layers.softmax(h)) / n - layers.log(n) * 0.1
        return h, [layers.tanh(h), n]

    return _recurrent(x, step, [start, layers.constant(2, 19, dtype)])


def _every_function_looped(x, start, decay, w, bias, peephole):
    def step(row, h, n):
        a, b = np.split(np.r_[row, h, start] @ w + bias, 2)
        n = n / (1 + np.exp(decay)) + np.log1p(np.exp(a + peephole * h))
        gelu = b * (1 + np.vectorize(math.erf)(b / 2**0.5)) / 2
        h = np.maximum(gelu, np.exp(log_softmax(h))) / n - np.log(n) * 0.1
        return h, [np.tanh(h), n]

    return _looped(step, x, [start, np.full(19, 2.0)])


case("recurrent with every function", _every_function, _every_function_looped, Floats(7))


def _tangled(x, fixed):
    """Memories that swap, an operand used twice, and gates that are read again after lstm_step."""

    def step(row, a, b):
        gates = layers.concat([layers.elementwise_mul(a, a), layers.sums([b, b]), row, fixed], 1)
        hidden, cell = layers.lstm_step(gates, a, 0.5)
        return layers.concat([gates, cell], 1), [layers.tanh(layers.sums([hidden, b, fixed])), a]

    return _recurrent(x, step, [fixed, 5])


def _tangled_looped(x, fixed):
    def step(row, a, b):
        gates = np.r_[a * a, b + b, row, fixed]
        hidden, cell = _lstm_step(gates, a)
        return np.r_[gates, cell], [np.tanh(hidden + b + fixed), a]

    return _looped(step, x, [fixed, np.zeros(5)])


case("recurrent with shared operands", _tangled, _tangled_looped, Floats(5), Row(5))
case(
    "recurrent delay",
    lambda x: _recurrent(x, lambda row, before: (before, [row]), [19]),
    lambda x: _looped(lambda row, before: (before, [row]), x, [np.zeros(19)]),
    Floats(19),
)


def _attending(x, source):
    def step(row, h, source):
        h = layers.fc([row, layers.attention(source, 9, h)[0], h], 19, act="tanh")
        return h, [h]

    return _recurrent(x, step, [19], [source])


def _attending_looped(x, source, w, b, score, w_out, b_out):
    def step(row, h):
        h = np.tanh(np.r_[row, _attended(source, h, w, b, score)[0], h] @ w_out + b_out)
        return h, [h]

    return _looped(step, x, [np.zeros(19)])


case(
    "recurrent attention",
    _attending,
    _attending_looped,
    Floats(7),
    Floats(5, lengths=lambda n: (n * 2 + 1) % 5),
)


def _nested(x, fixed):
    def step(row, h, fixed):
        h = layers.fc([row, h, fixed], 19, act="tanh")
        return h, [h]

    return layers.recurrent(x, step, [19], [fixed])[1]


def _nested_looped(x, fixed, w, b):
    def step(row, h):
        return _shown([np.tanh(np.r_[row, h, fixed] @ w + b)])

    return np.array([_looped(step, word, [np.zeros(19)])[1] for word in x])


case("recurrent over the inner level", _nested, _nested_looped, Floats(7, depth=2), Row(3))


def _routed(x, mask):
    def pooled(part):
        return layers.dropout(layers.sequence_pool(layers.fc(part, 7), "sum"), 0.3)

    return layers.branch(x, mask, pooled, partial(layers.sequence_pool, pool_type="sum"))


case("branch", _routed, lambda x, mask, w, b: (x @ w + b if mask[0] else x).sum(0), Floats(7), Mask())
case(
    "branch of nested sequences by length",
    lambda x: layers.branch(x, apply(Condition(True, above=1, below=5), x), layers.tanh),
    lambda x: [np.tanh(it) if 1 < len(x) < 5 else it for it in x],
    Floats(7, depth=2),
)
case(
    "split and merge of an inner level",
    lambda x, mask: layers.merge_lod_tensor(
        *map(layers.scale, layers.split_lod_tensor(x, mask, 1), (2, -1)), x, mask, 1
    ),
    lambda x, mask: [it * (2 if chosen[0] else -1) for it, chosen in zip(x, mask, strict=True)],
    Floats(7, depth=2),
    Mask(depth=1),
)
