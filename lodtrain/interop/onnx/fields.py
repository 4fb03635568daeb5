"""A field as an exported graph's inputs: its padded values, and the lengths of each LoD level."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from lodtrain.data import Field
from lodtrain.graph.onnx import Graph, Padded
from lodtrain.lod import Array, LoDTensor, tensor


def declare(graph: Graph, field: Field) -> Padded:
    """Add a field's inputs, and return its value as the model reads it."""
    levels = range(field.lod_level)
    axes = ["batch", *(_numbered(f"{field.name}_steps", level) for level in levels)]
    row_shape = [] if field.dtype == "int64" else [field.width]
    values = nonempty_input(graph, field.name, field.dtype, axes, row_shape)
    if field.options.in_future and field.steps:  # even an empty batch is joined with the horizon's steps
        missing = graph("Max", graph("Sub", field.steps, graph("Shape", values, start=1, end=2)), 0)
        values = graph("Pad", values, graph("Concat", [0], missing, axis=0), "", [1])
    lengths = tuple(
        nonempty_input(graph, _lengths_name(field, level), "int64", axes[: level + 1]) for level in levels
    )
    return field.export(graph, Padded(values, lengths))


def nonempty_input(
    graph: Graph, name: str, dtype: str, axes: Sequence[str], row_shape: Sequence[int] = ()
) -> str:
    """Add an input, and return it with one entry of zeros along each of `axes` that is empty.

    ONNX Runtime fails on empty axes, and its LSTM and GRU end the process on an empty batch.
    """
    graph.input(name, dtype, [*axes, *row_shape])
    missing = graph("Max", graph("Sub", 1, graph("Shape", name, end=len(axes))), 0)
    return graph("Pad", name, graph("Concat", [0] * len(axes), missing, axis=0), "", range(len(axes)))


def padded_inputs(field: Field, x: LoDTensor) -> Iterator[tuple[str, Array]]:
    """The arrays for the inputs that `declare` adds. NaN in the padding would show any use of it."""
    yield field.name, padded(x)[..., 0] if field.dtype == "int64" else padded(x, np.nan)
    for depth, level in enumerate(x.levels):
        yield _lengths_name(field, depth), padded(tensor(level.lengths, x.levels[:depth]))


def padded(x: LoDTensor, fill: float = 0) -> Array:
    """The rows with a batch axis, and a time axis for each LoD level."""
    rows = x.rows
    for level in reversed(x.levels):
        nested = np.full((level.count, level.lengths.max(initial=0), *rows.shape[1:]), fill, rows.dtype)
        nested[level.owners, level.positions] = rows
        rows = nested
    return rows


def _lengths_name(field: Field, level: int) -> str:
    return _numbered(f"{field.name}.lengths", level)


def _numbered(name: str, level: int) -> str:
    return f"{name}_{level + 1}" if level else name
