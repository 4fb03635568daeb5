"""Fluid's basic_gru multiplies each layer's output by 1 - dropout_prob at inference, and lodtrain's does not.

The factor follows the output's columns from op to op, into the rows of the weights that read them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from lodtrain.backends import Activation
from lodtrain.errors import UserError
from lodtrain.graph import Node, Variable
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

_ColumnFactors: TypeAlias = dict[Variable | None, Array]  # only of the variables that have one other than 1

_REFUSAL = (
    "Fluid's basic_gru multiplies its output by 1 - dropout_prob at inference, and that cannot be folded "
    "into this layer. Remove the GRU's dropout_prob, and follow each of its layers with a scale layer."
)


def row_factors(block: Block) -> dict[str, Array]:
    """For each weight that has to change, a factor on each of its rows."""
    columns: _ColumnFactors = {}
    rows: dict[Variable, Array] = {}
    makers: dict[Variable | None, Node] = {}
    for node in block.assembly.program.nodes:
        op, output = node.op, node.outputs[0]
        makers.update(dict.fromkeys(node.outputs, node))
        if isinstance(op, Linear | RnnLayer):
            for weight, start, factors in _weights_reading(op, node, columns):
                if weight in makers:  # WeightDropout stands between the parameter and the layer
                    weight = makers[weight].inputs[0] or weight
                # NaN marks the rows that no layer has read yet.
                part = rows.setdefault(weight, np.full(weight.shape[0], np.nan))[start : start + len(factors)]
                agrees = np.isnan(part) | (part == factors)
                if not agrees.all():  # a layer that shares the rows needs other factors
                    raise UserError(_REFUSAL, node.layer.where)
                part[:] = factors
        elif isinstance(op, Dropout) and _follows_own_gru(op, makers.get(node.inputs[0])):
            columns[output] = np.full(output.width, 1 - op.probability)
        elif not isinstance(op, WeightDropout) and not columns.keys().isdisjoint(node.inputs):
            passed = _output_factors(node, _input_factors(node.inputs, columns))
            if passed is None:
                raise UserError(_REFUSAL, node.layer.where)
            if (passed != 1).any():
                columns[output] = passed
    return {
        weight.name: np.nan_to_num(factors, nan=1) for weight, factors in rows.items() if (factors < 1).any()
    }


def _input_factors(inputs: Sequence[Variable | None], columns: _ColumnFactors) -> list[Array]:
    return [columns.get(variable, np.ones(variable.width)) for variable in inputs if variable]


def _follows_own_gru(op: Dropout, maker: Node | None) -> bool:
    """Masks are named after their layer, which tells a GRU's dropout from a dropout layer below it."""
    before = maker and maker.op
    return isinstance(before, Gru) and before.name.partition("@")[0] == op.name.partition("@")[0]


def _weights_reading(
    op: Linear | RnnLayer, node: Node, columns: _ColumnFactors
) -> Iterator[tuple[Variable, int, Array]]:
    """Each weight, a first row, and the factors on the input's columns that the rows from there multiply."""
    if isinstance(op, RnnLayer):
        [whole] = _input_factors(node.inputs[:1], columns)
        sides = np.split(whole, op.directions) if op.separate else [whole] * op.directions
        for side, slot, weight in rnn_parameters(op, node):
            if weight and slot.startswith("w"):
                yield weight, 0, sides[side]
        return
    weight, _bias, _addend, *inputs = node.inputs
    if weight:
        factors = _input_factors(inputs, columns)
        for start, part in zip(op.starts or accumulate(map(len, factors), initial=0), factors, strict=False):
            yield weight, start, part


def _output_factors(node: Node, factors: list[Array]) -> Array | None:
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
        case Arithmetic(kind="add" | "sub") if np.array_equal(factors[0], factors[1]):
            return factors[0]
        case TopState():  # dropout leaves the last states alone
            return np.ones(1)
    return None
