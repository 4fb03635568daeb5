"""Passes: rewrites of the forward graph that leave its results alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from itertools import accumulate

from lodtrain.graph import Node, Variable
from lodtrain.graph.plan import PASSES
from lodtrain.ops import checks
from lodtrain.ops.expand import Broadcast, SequenceExpand
from lodtrain.ops.linear import Linear, TiedLinear
from lodtrain.ops.loss import BlockedCrossEntropy, SoftmaxCrossEntropy
from lodtrain.ops.shape import Concat

_MANY_CLASSES = 1024  # fewer scores a row take no more room than the layers before them


def private_producers(nodes: list[Node], kept: Collection[Variable]) -> dict[Variable | None, Node]:
    """The node behind each variable that a rewrite may remove: one with a single reader, and not fetched."""
    readers = Counter(variable for node in nodes for variable in node.inputs)
    return {
        variable: node
        for node in nodes
        for variable in node.outputs
        if readers[variable] == 1 and variable not in kept and not variable.stop_gradient
    }


def fuse_expand_concat_fc(nodes: list[Node], kept: Collection[Variable]) -> list[Node]:
    """sequence_expand -> concat -> fc becomes one Linear, which builds neither matrix."""
    producers = private_producers(nodes, kept)

    def unexpanded(
        part: Variable | None, parts: Collection[Variable | None]
    ) -> tuple[Variable | None, int | None]:
        if (node := producers.get(part)) and isinstance(node.op, Broadcast | SequenceExpand):
            x, like = node.inputs
            if like in parts and isinstance(node.op, Broadcast):
                return x, node.op.level
            if like in parts and isinstance(node.op, SequenceExpand) and x and like and x.lod_level == 0:
                innermost = node.op.ref_level in (-1, checks.one_level_up(like))
                return (x, -1) if innermost else (part, None)
        return part, None

    def fused(node: Node) -> Node:
        if not isinstance(node.op, Linear) or node.op.spread != (None,):
            return node
        concat = producers.get(node.inputs[3])
        if not concat or not isinstance(concat.op, Concat) or concat.op.axis != 1:
            return node
        xs, spread = zip(*(unexpanded(part, concat.inputs) for part in concat.inputs), strict=True)
        widths = [part.width for part in concat.inputs[:-1] if part]
        starts = node.op.starts and tuple(accumulate(widths, initial=node.op.starts[0]))
        return node._replace(op=Linear(spread, starts), inputs=(*node.inputs[:3], *xs))

    return [fused(node) for node in nodes]


def block_wide_softmax(nodes: list[Node], kept: Collection[Variable]) -> list[Node]:
    """fc -> cross-entropy over many classes becomes one op, whose memory does not grow as rows x classes."""
    producers = private_producers(nodes, kept)

    def fused(node: Node) -> Node:
        if not isinstance(node.op, SoftmaxCrossEntropy) or not (fc := producers.get(node.inputs[0])):
            return node
        classes = fc.outputs[0].width
        if classes < _MANY_CLASSES or not isinstance(fc.op, Linear | TiedLinear) or not fc.op.rowwise:
            return node
        return node._replace(
            op=BlockedCrossEntropy(fc.op, node.op, classes), inputs=(node.inputs[1], *fc.inputs)
        )

    return [fused(node) for node in nodes]


PASSES.extend([block_wide_softmax, fuse_expand_concat_fc])
