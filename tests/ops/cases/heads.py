"""The ops behind a config's heads and carried states."""

from functools import partial

import numpy as np

from lodtrain import layers
from lodtrain.layers.declare import apply
from lodtrain.ops.pointwise_loss import PointwiseLoss
from lodtrain.ops.states import ContinuePool, StackStates
from tests.ops.case import Floats, Ids, case
from tests.ops.oracles import ACTIVATIONS

sigmoid = ACTIVATIONS["sigmoid"]
LOSSES = {
    "mse": lambda x, y: (x - y) ** 2,
    "mae": lambda x, y: abs(x - y),
    "huber": lambda x, y: np.where(abs(x - y) <= 1, (x - y) ** 2 / 2, abs(x - y) - 0.5),
    "logistic": lambda x, y: -y * np.log(sigmoid(x)) - (1 - y) * np.log(sigmoid(-x)),
}
for kind, loss in LOSSES.items():
    case(f"{kind} loss", partial(apply, PointwiseLoss(kind)), loss, Floats(5, scale=2), Floats(5))

case(
    "stack states", partial(apply, StackStates(3)), lambda x: x.reshape(3, 5), Floats(15, depth=0), axes=(1,)
)

POOLS = {
    "sum": lambda rows: rows.sum(0),
    "average": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "max": lambda rows: rows.max(0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
}


def continued(kind, before, seen, x):
    return apply(ContinuePool(kind), before, seen, layers.sequence_pool(x, kind, pad_value=7.0), x)


def pooled_at_once(kind, before, seen, x):
    """Invents equal earlier rows whose pool is `before`, and pools them together with x."""
    count = int(seen[0])
    row = before / max(count, 1) ** {"sum": 1, "sqrt": 0.5}.get(kind, 0)
    rows = np.concatenate([np.tile(row, (count, 1)), x])
    return POOLS[kind](rows) if len(rows) else np.full_like(before, 7.0)


for kind in POOLS:
    inputs = Floats(5, depth=0), Ids(3, 1, depth=0), Floats(5)
    case(f"continue {kind} pool", partial(continued, kind), partial(pooled_at_once, kind), *inputs)
