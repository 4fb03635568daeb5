"""Ops that work along each sequence."""

from functools import partial

import numpy as np

from lodtrain import layers
from lodtrain.layers.basic import joined
from tests.ops.case import Floats, Lengths, case
from tests.ops.oracles import log_softmax

POOLS = {
    "sum": lambda x: x.sum(0),
    "average": lambda x: x.mean(0),
    "sqrt": lambda x: x.sum(0) / len(x) ** 0.5,
    "max": lambda x: x.max(0),
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
}


def _pooled(kind, x):
    return POOLS[kind](x) if len(x) else np.full(x.shape[1], -2.0)


for kind in POOLS:
    case(
        f"pool {kind}",
        partial(layers.sequence_pool, pool_type=kind, pad_value=-2),
        partial(_pooled, kind),
        Floats(19),
    )
case(
    "pool of the inner level",
    lambda x: layers.sequence_pool(x, "max", pad_value=-2),
    lambda x: np.array([_pooled("max", word) for word in x]),
    Floats(19, depth=2),
)

case("reverse", layers.sequence_reverse, lambda x: [it[::-1] for it in x], Floats(19, depth=2))
case("repeat", lambda x: layers.sequence_repeat(x, 3), lambda x: x.repeat(3, 0), Floats(19))
case("softmax", layers.sequence_softmax, lambda x: np.exp(log_softmax(x.T).T), Floats(3, scale=5))


def _convolved(x, w, b, size, start, stride, dilation=1):
    def row(t):
        return x[t] if 0 <= t < len(x) else np.zeros(x.shape[1])

    taps = [start + k * dilation for k in range(size)]
    windows = [np.concatenate([row(t + tap) for tap in taps]) for t in range(0, len(x), stride)]
    return np.array([window @ w + b for window in windows])


for size, start, stride in [(3, -1, 1), (4, -3, 2), (2, 1, 1)]:
    case(
        f"conv of {size} from {start}, stride {stride}",
        partial(
            layers.sequence_conv, num_filters=19, filter_size=size, filter_stride=stride, padding_start=start
        ),
        partial(_convolved, size=size, start=start, stride=stride),
        Floats(7),
    )

case(
    "dilated conv, centred",
    partial(layers.sequence_conv, num_filters=19, filter_size=3, dilation=2),
    partial(_convolved, size=3, start=-2, stride=1, dilation=2),
    Floats(7),
)
case(
    "dilated conv, causal with a stride",
    partial(
        layers.sequence_conv, num_filters=3, filter_size=2, filter_stride=2, padding_start=-3, dilation=3
    ),
    partial(_convolved, size=2, start=-3, stride=2, dilation=3),
    Floats(7),
)


def _beside(x, *rows):
    return np.hstack([x, *(np.tile(row, (len(x), 1)) for row in rows)])


def _three_levels(chars, words, document):
    return [_beside(word, row, document) for word, row in zip(chars, words, strict=True)]


THREE_LEVELS = Floats(5, depth=2), Floats(19), Floats(3, depth=0)
case("inputs of three levels joined", lambda *xs: joined(xs), _three_levels, *THREE_LEVELS)
case(
    "fc over three levels",
    lambda *xs: layers.fc(xs, 21),
    lambda a, b, c, w, bias: [rows @ w + bias for rows in _three_levels(a, b, c)],
    *THREE_LEVELS,
)
case(
    "expand rows",
    lambda x, row: layers.concat([x, layers.sequence_expand(row, x)], 1),
    _beside,
    Floats(2),
    Floats(19, depth=0),
)
case(
    "expand sequences",
    lambda x, y: layers.reduce_sum(layers.sequence_pool(layers.sequence_expand(x, y), "sqrt"), 0),
    lambda x, y: len(y) * x.sum(0) / max(len(x), 1) ** 0.5,
    Floats(19, lengths=lambda lengths: (lengths + 3) % 4),
    Floats(1),
    axes=(None,),
)
case(
    "fusion_seqexpand_concat_fc",
    lambda *xs: layers.fusion_seqexpand_concat_fc(xs, 37, "relu"),
    lambda x, a, b, w, bias: np.maximum(_beside(x, a, b) @ w + bias, 0),
    Floats(19),
    Floats(5, depth=0),
    Floats(21, depth=0),
)

for width in (1, 5):
    case(
        f"pad with a filler of {width}",
        lambda x, filler: layers.sequence_pad(x, filler, 12),
        lambda x, filler: (np.vstack([x, np.broadcast_to(filler, (12 - len(x), 5))]), len(x)),
        Floats(5),
        Floats(width, depth=0, axis=None),
    )
case("unpad", layers.sequence_unpad, lambda x, length: x[:length], Floats(5, 19, depth=0), Lengths(5))
