"""The features of a series' shortcut, as a Scan over time, so that no step's responses are kept."""

from __future__ import annotations

from functools import partial

import numpy as np

from lodtrain.backends.reference.dilated import TAPS, Group
from lodtrain.graph import Op
from lodtrain.graph.onnx import Graph, Padded
from lodtrain.lod import Array


def dilated_features(graph: Graph, op: Op, x: Padded, groups: Padded, kernels: Padded) -> Padded:
    """Inside, the axes are (group, kernel, batch)."""
    parts = zip(*map(Group.of, graph.constants[groups.name]), strict=True)
    dilations, is_differenced, is_trimmed, mixes = map(np.array, parts)
    count = len(dilations)
    weights = graph.constants[kernels.name].reshape(count, TAPS + 1, -1).transpose(0, 2, 1)
    weights = weights * (dilations > 0)[:, None, None]
    time, lengths = graph.steps(x), x.lengths[0]
    signals = _signals(graph, x, mixes, is_differenced)
    middles = graph("Div", graph("Max", graph("Sub", lengths, 1), 0), 2)
    trims = graph("Min", (TAPS // 2 * dilations * is_trimmed)[:, None, None], middles)
    ends = graph("Sub", lengths, trims)
    shares = graph("Div", 1.0, graph.as_float(graph("Max", graph("Sub", ends, trims), 1)))
    middle = graph("Mul", graph.as_float(graph("Sub", lengths, 1)), 0.5)

    body = Graph(graph)
    total, excess, places, run, longest = (body.input(body.fresh_name("sum"), "float32") for _ in range(5))
    step = body.input(body.fresh_name("step"), "int64")
    taps = body("Add", step, (np.arange(TAPS) - TAPS // 2) * dilations[:, None])
    taps = body("Add", body("Max", body("Min", taps, time), -1), 1)
    taps = body("Gather", signals, body("Add", body("Mul", taps, count), np.arange(count)[:, None]))
    responses = body("Add", body("MatMul", weights[..., :TAPS], taps), weights[..., TAPS:])
    counts = body("And", body("GreaterOrEqual", step, trims), body("Less", step, ends))
    positive = body("Where", counts, body("Relu", responses), 0.0)
    above = body("Min", positive, 1.0)
    place = body("Mul", body("Sub", body.as_float(step), middle), shares)
    longer = body("Add", body("Mul", run, above), above)
    add = partial(body, "Add")
    sums = add(total, above), add(excess, positive), add(places, body("Mul", above, place))
    for value in (*sums, longer, body("Max", longest, longer)):
        body.output(body.fresh_name("sum"), value, "float32")

    zeros = graph("Expand", 0.0, graph("Concat", weights.shape[:2], graph("Shape", lengths), axis=0))
    total, excess, places, _, longest = graph.outputs_of(
        5,
        "Scan",
        *[zeros] * 5,
        graph("Range", 0, time, 1),
        body=body.finish(graph.fresh_name("step")),
        num_scan_inputs=1,
    )
    means = (graph("Div", value, graph("Add", total, 1.0)) for value in (excess, places))
    pooled = graph("Concat", graph("Mul", total, shares), *means, graph("Mul", longest, shares), axis=1)
    return Padded(graph("Transpose", graph("Flatten", pooled, axis=2)))


def _signals(graph: Graph, x: Padded, mixes: Array, is_differenced: Array) -> str:
    """Each group's channel, as (step and group, batch), with a step of zeros at each end."""
    mixed = graph("MatMul", graph.masked(x), mixes.T)
    before = graph(
        "Gather", mixed, graph("Max", graph("Range", -1, graph("Sub", graph.steps(x), 1), 1), 0), axis=1
    )
    signals = graph("Sub", mixed, graph("Mul", before, is_differenced.astype(np.float32)))
    extended = graph("Pad", graph.masked(x.holding(signals)), [1, 1], "", [1])
    return graph("Transpose", graph("Flatten", extended, axis=1))
