"""Fluid's basic_gru multiplies each layer's output by 1 - dropout_prob at inference, and lodtrain's does not.

The factor follows the output's columns from op to op, into the rows of the weights that read them.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from lodtrain.backends import Activation
from lodtrain.graph import Node, Variable
from lodtrain.interop.attribution import layer_error
from lodtrain.interop.weights.recipes import rnn_parameters
from lodtrain.lod import Array
from lodtrain.model.build.block import Block
from lodtrain.ops.dropout import Dropout, WeightDropout
from lodtrain.ops.elementwise import Activate, Arithmetic, Scale
from lodtrain.ops.expand import Broadcast, SequenceExpand
from lodtrain.ops.linear import Linear
from lodtrain.ops.pool import SequencePool
from lodtrain.ops.rnn import Gru, RnnLayer, TopState
from lodtrain.ops.sequence import SequenceRepeat, SequenceReverse, SequenceWindows
from lodtrain.ops.shape import Concat, Identity

_REFUSAL = (
    "Fluid's basic_gru multiplies its output by 1 - dropout_prob at inference, and that cannot be folded "
    "into this layer. Remove the GRU's dropout_prob, and follow each of its layers with a scale layer."
)


def row_factors(block: Block) -> dict[str, Array]:
    """For each weight that has to change, a factor on each of its rows."""
    columns: dict[Variable | None, Array] = {}
    rows: dict[Variable, Array] = {}
    makers: dict[Variable | None, Node] = {}
    for node in block.assembly.program.nodes:
        op, output = node.op, node.outputs[0]
        makers.update(dict.fromkeys(node.outputs, node))
        if isinstance(op, Linear | RnnLayer):
            for weight, start, factors in _readers(op, node, columns):
                weight = (makers[weight].inputs[0] if weight in makers else None) or weight
                part = rows.setdefault(weight, np.full(weight.shape[0], np.nan))[start : start + len(factors)]
                if not (np.isnan(part) | (part == factors)).all():  # it is shared with another layer
                    raise layer_error(block, node, _REFUSAL)
                part[:] = factors
        elif isinstance(op, Dropout) and _follows_own_gru(op, makers.get(node.inputs[0])):
            columns[output] = np.full(output.width, 1 - op.probability)
        elif not isinstance(op, WeightDropout) and not columns.keys().isdisjoint(node.inputs):
            passed = _passed_on(node, [columns.get(it, np.ones(it.width)) for it in node.inputs if it])
            if passed is None:
                raise layer_error(block, node, _REFUSAL)
            if (passed != 1).any():
                columns[output] = passed
    return {weight.name: np.nan_to_num(it, nan=1) for weight, it in rows.items() if (it < 1).any()}


def _follows_own_gru(op: Dropout, maker: Node | None) -> bool:
    """Masks are named after their layer, which tells a GRU's dropout from a dropout layer below it."""
    before = maker and maker.op
    return isinstance(before, Gru) and before.name.partition("@")[0] == op.name.partition("@")[0]


def _readers(
    op: Linear | RnnLayer, node: Node, columns: dict[Variable | None, Array]
) -> Iterator[tuple[Variable, int, Array]]:
    """Each weight, a first row, and the factors on the input's columns that the rows from there multiply."""
    xs = node.inputs[3:] if isinstance(op, Linear) else node.inputs[:1]
    factors = [columns.get(x, np.ones(x.width)) for x in xs if x]
    if isinstance(op, RnnLayer):
        sides = np.split(factors[0], op.directions) if op.separate else factors * 2
        for side, slot, weight in rnn_parameters(op, node):
            if weight and slot[0] == "w":
                yield weight, 0, sides[side]
    elif weight := node.inputs[0]:
        for start, part in zip(op.starts or accumulate(map(len, factors), initial=0), factors, strict=False):
            yield weight, start, part


def _passed_on(node: Node, factors: list[Array]) -> Array | None:
    """The factors on an op's output, if scaling its inputs only scales that."""
    match node.op:
        case Dropout() | Identity() | Broadcast() | SequenceExpand() | SequenceReverse() | SequenceRepeat():
            return factors[0]
        case (
            SequencePool(pad_value=0)
            | Scale(bias=0)
            | Activate(activation=Activation.relu | Activation.identity)
        ):
            return factors[0]
        case SequenceWindows(size=size):
            return np.tile(factors[0], size)
        case Concat(axis=1):
            return np.concatenate(factors)
        case Arithmetic(kind="mul"):
            return factors[0] * factors[1]
        case Arithmetic() if np.array_equal(factors[0], factors[1]):
            return factors[0]
        case TopState():  # dropout leaves the last states alone
            return np.ones(1)
    return None
