"""The table from op types to ONNX nodes. A rule takes the graph, the op and its inputs, in the op's order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import numpy as np

from lodtrain.backends import Activation
from lodtrain.graph import Node, Op, Variable
from lodtrain.graph.onnx import Graph, NoOnnxForm, Operand, Padded, with_width_of
from lodtrain.interop.onnx import rnn
from lodtrain.interop.onnx.dilated import dilated_features
from lodtrain.model.shortcut.series import DilatedFeatures
from lodtrain.ops.dropout import Dropout, WeightDropout, WordDropout
from lodtrain.ops.elementwise import Activate, Arithmetic, Full, Map, Normalize, Scale, Softmax
from lodtrain.ops.embedding import Embedding
from lodtrain.ops.expand import Broadcast, RepeatVector
from lodtrain.ops.lags import Lags, Unfold
from lodtrain.ops.linear import Linear, TiedLinear
from lodtrain.ops.lstm_step import LstmStep
from lodtrain.ops.pool import PoolType, SequencePool
from lodtrain.ops.recurrent.op import DropLevels, Recurrent, RowKeys, RowPerSequence
from lodtrain.ops.recurrent.step import Kind
from lodtrain.ops.rnn import Gru, Lstm, TopState
from lodtrain.ops.routing import Condition, MergeLoD, SplitLoD
from lodtrain.ops.sequence import SequenceRepeat, SequenceReverse, SequenceSoftmax, SequenceWindows
from lodtrain.ops.shape import Concat, Identity, Split, Unpack
from lodtrain.ops.states import StackStates

UNUSED = Padded("")  # stands for the keys of dropout masks, which inference does not read
_LOWEST = float(np.finfo(np.float32).min)


def translate(graph: Graph, node: Node, values: dict[Variable, Padded]) -> None:
    """Add a node's ONNX form to the graph, and its outputs to `values`."""
    rule = RULES.get(type(node.op))
    if rule is None:
        raise NoOnnxForm(f"its {type(node.op).__name__} op has no ONNX form")
    result = rule(graph, node.op, *(values[variable] if variable else None for variable in node.inputs))
    results = [result] if isinstance(result, Padded) else result
    for variable, value in zip(node.outputs, results, strict=True):
        values[variable] = with_width_of(variable, value)


def _total(graph: Graph, terms: Iterable[str]) -> str:
    return reduce(partial(graph, "Add"), terms)


def _unchanged(graph: Graph, op: Op, x: Padded, *_: object) -> Padded:
    return x


def _embedding(graph: Graph, op: Embedding, table: Padded, ids: Padded) -> Padded:
    if op.padding is None:
        return ids.holding(graph("Gather", table.name, ids.name))
    rows = graph.constants[table.name].copy()
    rows[op.padding] = 0
    return ids.holding(graph("Gather", rows, ids.name))


def _linear(
    graph: Graph, op: Linear, weight: Padded, bias: Padded | None, addend: Padded | None, *xs: Padded
) -> Padded:
    finest = max(filter(None, (addend, *xs)), key=lambda x: x.depth)
    whole = graph.constants[weight.name]
    starts = op.starts or accumulate((x.width for x in xs), initial=0)
    terms = []
    for x, start in zip(xs, starts, strict=False):
        rows = weight.name if x.width == len(whole) else whole[start : start + x.width]
        terms.append(graph.unsqueezed(x.holding(graph("MatMul", x.name, rows)), finest.depth))
    return finest.holding(_total(graph, [*terms, *(term.name for term in (bias, addend) if term)]))


def _tied_linear(graph: Graph, op: TiedLinear, table: Padded, bias: Padded | None, x: Padded) -> Padded:
    out = graph("MatMul", x.name, graph("Transpose", table.name))
    return x.holding(graph("Add", out, bias.name) if bias else out)


def _activation(graph: Graph, op: Activate, x: Padded) -> Padded:
    return x if op.activation is Activation.identity else x.holding(graph(op.activation.name.title(), x.name))


def _scale(graph: Graph, op: Scale, x: Padded) -> Padded:
    return x.holding(graph("Add", graph("Mul", x.name, float(op.scale)), float(op.bias)))


def _arithmetic(graph: Graph, op: Arithmetic, x: Padded, y: Padded) -> Padded:
    return (y if y.depth > x.depth else x).holding(graph(op.kind.title(), x.name, y.name))


def _map(graph: Graph, op: Map, x: Padded) -> Padded:
    if op.function == "gelu":
        below = graph("Add", graph("Mul", graph("Erf", graph("Mul", x.name, 0.5**0.5)), 0.5), 0.5)
        return x.holding(graph("Mul", x.name, below))
    return x.holding(graph(op.function.title(), x.name))


def _repeat_vector(graph: Graph, op: RepeatVector, vector: Padded, like: Padded) -> Padded:
    return like.holding(_expanded(graph, vector, like, like.depth))


def _expanded(graph: Graph, x: Padded, like: Padded, depth: int) -> str:
    """x, broadcast along the batch axis of `like` and its first `depth` time axes."""
    return graph("Expand", x.name, graph("Concat", graph("Shape", like.name, end=depth + 1), [1], axis=0))


def _normalize(graph: Graph, op: Normalize, x: Padded) -> Padded:
    return x.holding(graph("LayerNormalization", x.name, np.ones(x.width), epsilon=float(op.epsilon)))


def _concat(graph: Graph, op: Concat, *xs: Padded) -> Padded:
    return xs[0].holding(graph("Concat", *(x.name for x in xs), axis=-1 if op.axis else 0))


def _split(graph: Graph, op: Split, x: Padded) -> list[Padded]:
    return list(map(x.holding, graph.outputs_of(len(op.sizes), "Split", x.name, op.sizes, axis=-1)))


def _unpack(graph: Graph, op: Unpack, packed: Padded) -> list[Padded]:
    parts = {graph.fresh_name("Unpack"): part for part in op.views(graph.constants[packed.name])}
    graph.constants.update(parts)
    return list(map(Padded, parts))


def _lstm_step(graph: Graph, op: LstmStep, gates: Padded, before: Padded) -> list[Padded]:
    i, f, o, j = graph.outputs_of(4, "Split", gates.name, axis=-1, num_outputs=4)
    kept = graph("Mul", before.name, graph("Sigmoid", graph("Add", f, float(op.forget_bias))))
    cell = graph("Add", kept, graph("Mul", graph("Sigmoid", i), graph("Tanh", j)))
    return [gates.holding(graph("Mul", graph("Tanh", cell), graph("Sigmoid", o))), gates.holding(cell)]


def _broadcast(graph: Graph, op: Broadcast, x: Padded, like: Padded) -> Padded:
    return like.holding(_expanded(graph, Padded(graph.unsqueezed(x, like.depth)), like, like.depth))


def _pool(graph: Graph, op: SequencePool, x: Padded) -> Padded:
    pooled = _POOLS[op.pool_type](graph, x)
    out = graph("Where", graph("Equal", graph.length(x), 0), float(op.pad_value), pooled)
    return Padded(graph("Squeeze", out, [-2]), x.lengths[:-1])


def _sum(graph: Graph, x: Padded) -> str:
    return graph("ReduceSum", graph.masked(x), [-2])


def _row_at(graph: Graph, x: Padded, position: Operand) -> str:
    return graph("ReduceSum", graph("Where", graph("Equal", graph.positions(x), position), x.name, 0.0), [-2])


# Each keeps the time axis, with size 1.
_POOLS: dict[PoolType, Callable[[Graph, Padded], str]] = {
    "sum": _sum,
    "average": lambda graph, x: graph("Div", _sum(graph, x), graph.as_float(graph.length(x))),
    "sqrt": lambda graph, x: graph("Div", _sum(graph, x), graph("Sqrt", graph.as_float(graph.length(x)))),
    "max": lambda graph, x: graph("ReduceMax", graph.masked(x, _LOWEST), [-2]),
    "first": lambda graph, x: _row_at(graph, x, 0),
    "last": lambda graph, x: _row_at(graph, x, graph("Sub", graph.length(x), 1)),
}


def _softmax(graph: Graph, op: SequenceSoftmax, x: Padded) -> Padded:
    return x.holding(graph("Softmax", graph.masked(x, _LOWEST), axis=-2))


def _reverse(graph: Graph, op: SequenceReverse, x: Padded) -> Padded:
    # In the padding the places are negative, which GatherElements counts from the end.
    places = graph("Sub", graph("Sub", graph.length(x), 1), graph.positions(x))
    places = places if x.width else graph("Squeeze", places, [-1])
    places = graph("Expand", places, graph("Shape", x.name))
    return x.holding(graph("GatherElements", x.name, places, axis=x.depth))


def _repeat(graph: Graph, op: SequenceRepeat, x: Padded) -> Padded:
    places = graph("Div", graph("Range", 0, graph("Mul", graph.steps(x), op.times), 1), op.times)
    lengths = (*x.lengths[:-1], graph("Mul", x.lengths[-1], op.times))
    return Padded(graph("Gather", x.name, places, axis=x.depth), lengths)


def _windows(graph: Graph, op: SequenceWindows, x: Padded) -> Padded:
    steps = graph.steps(x)
    starts = graph("Unsqueeze", graph("Range", 0, steps, op.stride), [1])
    # Places outside the time axis read the row of zeros that is put at each of its ends.
    extended = graph("Pad", graph.masked(x), [1, 1], "", [x.depth])
    places = graph("Add", graph("Max", graph("Min", graph("Add", starts, op.offsets), steps), -1), 1)
    out = graph("Reshape", graph("Gather", extended, places, axis=x.depth), [0] * (x.depth + 1) + [-1])
    if op.stride == 1:
        return x.holding(out)
    lengths = graph("Div", graph("Add", x.lengths[-1], op.stride - 1), op.stride)
    return Padded(out, (*x.lengths[:-1], lengths))


def _lags(graph: Graph, op: Lags, x: Padded) -> Padded:
    lengths = graph("Unsqueeze", x.lengths[-1], [-1])
    places = graph("Sub", lengths, op.lags)
    places = graph("Where", graph("Less", places, 0), graph("Mod", places, op.season), places)
    places = graph("Unsqueeze", graph("Where", graph("Less", places, lengths), places, 0), [-1])
    rows = graph("GatherND", graph.masked(x), places, batch_dims=x.depth)
    return Padded(graph("Reshape", rows, [0] * x.depth + [-1]), x.lengths[:-1])


def _unfold(graph: Graph, op: Unfold, x: Padded) -> Padded:
    lengths = graph("Expand", op.steps, graph("Shape", x.name, end=x.depth + 1))
    return Padded(graph("Reshape", x.name, [0] * (x.depth + 1) + [op.steps, -1]), (*x.lengths, lengths))


def _condition(graph: Graph, op: Condition, x: Padded, *_: Padded) -> Padded:
    value = graph.as_float(x.lengths[0] if op.of_length else x.name)
    value = graph("Reshape", value, [-1, 1])
    bounds = {"Greater": op.above, "Less": op.below}
    tests = [graph(test, value, float(bound)) for test, bound in bounds.items() if bound is not None]
    if op.among is not None:
        tests.append(reduce(partial(graph, "Or"), [graph("Equal", value, float(id_)) for id_ in op.among]))
    return Padded(reduce(partial(graph, "And"), tests))


def _merge(graph: Graph, op: MergeLoD, true: Padded, false: Padded, x: Padded, mask: Padded) -> Padded:
    """Both sides have computed every example, so the mask only chooses between their results."""
    if true.lengths != false.lengths:
        raise NoOnnxForm("its sides give sequences of different lengths")
    return true.holding(graph("Where", graph.unsqueezed(mask, true.depth), true.name, false.name))


def _drop_levels(graph: Graph, op: DropLevels, x: Padded, *_: Padded | None) -> Padded:
    if x.depth > 1 and op.count is None:
        raise NoOnnxForm("a cell of your own is exported only over one LoD level")
    return x


def _recurrent(graph: Graph, op: Recurrent, x: Padded, *rest: Padded) -> list[Padded]:
    """A Scan over the time axis. In the padding, each memory keeps its value."""
    step, body = op.step, Graph(graph)
    initial, inputs = rest[: len(step.memories)], rest[len(step.memories) :]
    values = dict(zip(step.inputs, inputs, strict=True))
    rows = {
        variable: value
        for variable, value in values.items()
        if step.kind(variable) is Kind.ROW and value.name != UNUSED.name
    }
    for variable in (*step.memories, *rows):
        values[variable] = with_width_of(
            variable, Padded(body.input(body.fresh_name("step"), variable.dtype))
        )
    running = body.input(body.fresh_name("running"), "bool")
    for node in step.nodes:
        translate(body, node, values)
    for memory, updated in zip(step.memories, step.nexts, strict=True):
        kept = body("Where", running, values[updated].name, values[memory].name)
        body.output(body.fresh_name("memory"), kept, "float32")
    body.output(body.fresh_name("row"), values[step.output].name, "float32")

    starts = [
        _expanded(graph, given, x, 0) if given else graph.filled(x.name, memory.width, 0.0)
        for given, memory in zip(initial, step.memories, strict=True)
    ]
    scanned = [*(value.name for value in rows.values()), graph.mask(x)]
    *lasts, out = graph.outputs_of(
        len(starts) + 1,
        "Scan",
        *starts,
        *scanned,
        body=body.finish(graph.fresh_name("step")),
        num_scan_inputs=len(scanned),
        scan_input_axes=[1] * len(scanned),
        scan_input_directions=[int(op.reverse)] * len(scanned),
        scan_output_axes=[1],
        scan_output_directions=[int(op.reverse)],
    )
    return [x.holding(out), *map(Padded, lasts)]


RULES: dict[type[Op], Callable[..., Any]] = {
    Activate: _activation,
    Arithmetic: _arithmetic,
    Broadcast: _broadcast,
    Concat: _concat,
    Condition: _condition,
    DilatedFeatures: dilated_features,
    DropLevels: _drop_levels,
    Dropout: _unchanged,
    Embedding: _embedding,
    Full: lambda graph, op: Padded(graph("Expand", float(op.value), op.shape)),
    Gru: rnn.gru,
    Identity: _unchanged,
    Lags: _lags,
    Linear: _linear,
    Lstm: rnn.lstm,
    LstmStep: _lstm_step,
    Map: _map,
    MergeLoD: _merge,
    Normalize: _normalize,
    Recurrent: _recurrent,
    RepeatVector: _repeat_vector,
    RowKeys: lambda *_: UNUSED,
    RowPerSequence: lambda graph, op, x: Padded(x.name, x.lengths[:-1]),
    Scale: _scale,
    SequencePool: _pool,
    SequenceRepeat: _repeat,
    SequenceReverse: _reverse,
    SequenceSoftmax: _softmax,
    SequenceWindows: _windows,
    Softmax: lambda graph, op, x: x.holding(graph("Softmax", x.name, axis=-1)),
    Split: _split,
    SplitLoD: lambda graph, op, x, mask: [x, x],
    StackStates: rnn.stack_states,
    TiedLinear: _tied_linear,
    TopState: rnn.top_state,
    Unfold: _unfold,
    Unpack: _unpack,
    WeightDropout: _unchanged,
    WordDropout: _unchanged,
}
