"""A field as an exported graph's inputs: its padded values, and the lengths of each LoD level."""

from __future__ import annotations

from lodtrain.data import Field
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
    x = Padded(
        name, tuple(padded_input(lengths_name(field.name, level), "int64", level) for level in range(depth))
    )
    return field.export(graph, x)
