"""Fields at the edge of an exported graph, where numbers are in their columns' own units."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from lodtrain.data import Field
from lodtrain.data.fields.scaler import Scaler
from lodtrain.data.numbers import LARGEST
from lodtrain.graph.onnx import Graph, Padded


def lengths_name(field: str, level: int) -> str:
    return f"{field}.lengths" + f"_{level + 1}" * (level > 0)


def declare(graph: Graph, field: Field) -> Padded:
    """Add a field's inputs, and return its value as the model reads it."""
    depth = field.lod_level
    axes = ["batch", *(f"{field.name}_steps" + f"_{level + 1}" * (level > 0) for level in range(depth))]

    def padded_input(name: str, dtype: str, depth: int, *width: int) -> str:
        graph.input(name, dtype, [*axes[: depth + 1], *width])
        if not depth:
            return name
        # A batch of empty sequences gets one step of padding, since runtimes stumble over empty axes.
        short = graph("Max", graph("Sub", 1, graph("Shape", name, start=1, end=depth + 1)), 0)
        return graph("Pad", name, graph("Concat", [0] * depth, short, axis=0), "", range(1, depth + 1))

    name = padded_input(field.name, field.dtype, depth, *[field.width] * (field.dtype != "int64"))
    x = Padded(name, tuple(padded_input(lengths_name(field.name, it), "int64", it) for it in range(depth)))
    return x.holding(_scaled(graph, field.scaler, x)) if field.scaler else x


def unscaled(graph: Graph, scaler: Scaler, name: str) -> str:
    if scaler.options.scale == "train":
        name = graph("Add", graph("Mul", name, scaler.std), scaler.mean)
    limit = float(np.arcsinh(LARGEST))
    return graph("Sinh", graph("Clip", name, -limit, limit)) if scaler.options.transform else name


def _scaled(graph: Graph, scaler: Scaler, x: Padded) -> str:
    name = graph("Asinh", x.name) if scaler.options.transform else x.name
    if scaler.options.scale == "example":
        return _standardised(graph, x.holding(name))
    if scaler.options.scale == "none":
        return name
    # What float32 drops from the mean matters where the spread is small beside it, as in dates.
    rounded = scaler.mean.astype(np.float32)
    return graph("Div", graph("Sub", graph("Sub", name, rounded), scaler.mean - rounded), scaler.std)


def _standardised(graph: Graph, x: Padded) -> str:
    count = graph("Cast", graph("Max", graph.length(x), 1), to=TensorProto.FLOAT)

    def mean(name: str) -> str:
        return graph("Div", graph("ReduceSum", graph.masked(x.holding(name)), [1]), count)

    shifted = graph("Sub", x.name, graph.columns(x.name, 0, 1, axis=1))  # a constant channel is exactly 0
    centred = graph("Sub", shifted, mean(shifted))
    std = graph("Sqrt", mean(graph("Mul", centred, centred)))
    return graph("Div", centred, graph("Where", graph("Greater", std, 0.0), std, 1.0))
