"""Passes: rewrites of the forward graph that leave its results alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from itertools import accumulate

from lodtrain.backends import Activation
from lodtrain.graph import Node, Op, Variable
from lodtrain.graph.plan import PASSES, RUN_PASSES
from lodtrain.ops import checks
from lodtrain.ops.attention import Attend
from lodtrain.ops.elementwise import Activate, Arithmetic
from lodtrain.ops.expand import Broadcast, SequenceExpand
from lodtrain.ops.linear import Linear, SharedLinear, TiedLinear
from lodtrain.ops.loss import SoftmaxCrossEntropy, WideCrossEntropy
from lodtrain.ops.pool import SequencePool
from lodtrain.ops.sequence import SequenceSoftmax
from lodtrain.ops.shape import Concat

_MANY_CLASSES = 1024  # fewer scores a row take no more room than the layers before them
# From the end of an attention back: each op, and the place of the input that leads on, which is its last.
_ATTENTION: list[tuple[type[Op], int]] = [
    (SequencePool, 0),
    (Arithmetic, 1),
    (SequenceSoftmax, 0),
    (Linear, 3),
    (Activate, 0),
]
_ATTENTION_SETTINGS = {
    "pool_type": "sum",
    "pad_value": 0,
    "kind": "mul",
    "activation": Activation.tanh,
    "spread": (None,),
}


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
        if fc.outputs[0].width < _MANY_CLASSES:
            return node
        if isinstance(fc.op, TiedLinear):
            return node._replace(
                op=WideCrossEntropy(node.op.smoothing, True), inputs=(node.inputs[1], *fc.inputs)
            )
        if not isinstance(fc.op, Linear) or not fc.op.rowwise or fc.op.starts or fc.inputs[2]:
            return node
        weight, bias, _, *xs = fc.inputs
        return node._replace(
            op=WideCrossEntropy(node.op.smoothing), inputs=(node.inputs[1], weight, bias, *xs)
        )

    return [fused(node) for node in nodes]


def fuse_attention(nodes: list[Node], kept: Collection[Variable]) -> list[Node]:
    """fc -> tanh -> fc -> sequence_softmax -> product -> sum becomes one op, if a query enters the first."""
    producers = private_producers(nodes, kept)

    def fused(pool: Node) -> list[Node]:
        chain = [pool]
        for kind, place in _ATTENTION:
            if not isinstance(chain[-1].op, kind) or len(chain[-1].inputs) != place + 1:
                return [pool]
            if not (producer := producers.get(chain[-1].inputs[place])):
                return [pool]
            chain.append(producer)
        _, product, _, scoring, bend, first = chain
        values, (score, *others, _) = product.inputs[0], scoring.inputs
        settings = vars(pool.op) | vars(product.op) | vars(bend.op) | vars(scoring.op)
        is_whole = (
            settings.pop("starts") in (None, (0,)) and score and score.shape[0] == bend.outputs[0].width
        )
        if settings != _ATTENTION_SETTINGS or not is_whole or any(others) or not score or score.width != 1:
            return [pool]
        if not (values and values.lod_level and (halves := _keys_and_query(first, values.lod_level))):
            return [pool]
        keys, query, projections = halves
        return [*projections, pool._replace(op=Attend(), inputs=(keys, values, query, score))]

    return [part for node in nodes for part in fused(node)]


def _keys_and_query(node: Node, depth: int) -> tuple[Variable, Variable, list[Node]] | None:
    """A projection of rows and of a row a sequence, as its two halves, and the nodes that compute them."""
    op, (weight, bias, addend, *xs), (hidden,) = node.op, node.inputs, node.outputs[:1]
    if (
        not isinstance(op, Linear)
        or op.rowwise
        or hidden.lod_level != depth
        or {*op.spread} - {None, -1, depth - 1}
    ):
        return None
    starts = op.starts or accumulate((x.width for x in xs if x), initial=0)
    parts = list(zip(op.spread, xs, starts, strict=False))

    def half(of_rows: bool, bias: Variable | None, addend: Variable | None) -> Node:
        own, places = zip(
            *((x, start) for spread, x, start in parts if (spread is None) == of_rows), strict=True
        )
        spec = hidden.spec._replace(shape=(-1, hidden.width), lod_level=depth if of_rows else 0)
        out = Variable(hidden.program, f"{hidden.name}/{'keys' if of_rows else 'query'}", spec)
        return Node(Linear((None,) * len(own), places), (weight, bias, addend, *own), (out,), node.layer)

    query = half(False, bias, None)
    if None in op.spread:
        keys = half(True, None, addend)
        return keys.outputs[0], query.outputs[0], [keys, query]
    return addend and (addend, query.outputs[0], [query])


def fuse_shared_inputs(nodes: list[Node], kept: Collection[Variable]) -> list[Node]:
    """Projections of the same input, as a cell has for its gates, become one product."""
    made = {output: place for place, node in enumerate(nodes) for output in node.outputs}
    groups: dict[Variable | None, tuple[int, list[Node]]] = {}
    for place, node in enumerate(nodes):
        if isinstance(node.op, Linear) and node.op.spread == (None,):
            first, group = groups.setdefault(node.inputs[3], (place, []))
            if all(made.get(variable, -1) < first for variable in node.inputs if variable):
                group.append(node)
    replaced: dict[int, list[Node]] = {}
    for x, (_, group) in groups.items():
        if len(group) > 1:
            starts = tuple((node.op.starts or (0,))[0] for node in group if isinstance(node.op, Linear))
            inputs = (x, *(variable for node in group for variable in node.inputs[:3]))
            shared = Node(
                SharedLinear(starts), inputs, tuple(node.outputs[0] for node in group), group[0].layer
            )
            replaced |= {id(node): [] for node in group} | {id(group[0]): [shared]}
    return [part for node in nodes for part in replaced.get(id(node), [node])]


PASSES.extend([block_wide_softmax, fuse_expand_concat_fc])
RUN_PASSES.extend([fuse_attention, fuse_shared_inputs])
