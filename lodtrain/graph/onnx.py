"""An ONNX graph under construction, and the padded form that sequences take in it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, final

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lodtrain.graph import Variable
from lodtrain.lod import Array

# A value's name, or a constant. Python's floats become float32, and its whole numbers int64.
Operand: TypeAlias = str | float | Sequence[int] | Array


class NoOnnxForm(Exception):
    """An op has no ONNX form. The message completes "this layer cannot be exported: ..."."""


class Padded(NamedTuple):
    """A value of shape (batch, a time axis for each LoD level, width). Ids have no width axis.

    `lengths[n]` has the shape of the first n + 1 axes. Padding can hold anything, NaN too.
    """

    name: str
    lengths: tuple[str, ...] = ()
    width: int = 0  # `translate` sets it on a rule's results; 0 for ids

    @property
    def depth(self) -> int:
        """The LoD level, which is also the axis of the innermost sequences."""
        return len(self.lengths)

    def holding(self, name: str) -> Padded:
        """Another value with the same lengths."""
        return Padded(name, self.lengths)


@final
class Graph:
    """`graph("Add", a, 1.0)` adds a node and returns its output's name. No user's name has an @.

    A graph with an `outer` one is a loop's body, and sees that one's values.
    """

    def __init__(self, outer: Graph | None = None) -> None:
        self.constants: dict[str, Array] = outer.constants if outer else {}
        self.shared: dict[str, list[str]] = {}  # values that one field computes, and others read
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()
        self._read: set[str] = outer._read if outer else set()  # a constant that no node reads is left out
        self._is_body = outer is not None
        self._known_nodes: dict[str, list[str]] = {}

    def __call__(self, op: str, *inputs: Operand, **attributes: Any) -> str:
        return self.outputs_of(1, op, *inputs, **attributes)[0]

    def outputs_of(self, count: int, op: str, *inputs: Operand, **attributes: Any) -> list[str]:
        """Add a node with so many outputs. An equal node is reused, so that a mask is computed once."""
        names = list(map(self._named, inputs))
        key = repr((op, names, attributes))
        if key not in self._known_nodes:
            self._known_nodes[key] = [self.fresh_name(op) for _ in range(count)]
            self._add(op, names, self._known_nodes[key], attributes)
        return self._known_nodes[key]

    def fresh_name(self, kind: str) -> str:
        return f"{kind}@{next(self._numbers)}"

    def input(self, name: str, dtype: str, shape: Sequence[int | str] | None = None) -> str:
        self.inputs.append(_value_info(name, dtype, shape))
        return name

    def output(self, name: str, value: Operand, dtype: str, shape: Sequence[int | str] | None = None) -> None:
        self._add("Identity", [self._named(value)], [name], {})
        self.outputs.append(_value_info(name, dtype, shape))

    def finish(self, name: str) -> onnx.GraphProto:
        constants = {} if self._is_body else self.constants
        stored = [
            numpy_helper.from_array(array, key) for key, array in constants.items() if key in self._read
        ]
        return helper.make_graph(self._nodes, name, self.inputs, self.outputs, stored)

    def as_float(self, name: str) -> str:
        return self("Cast", name, to=onnx.TensorProto.FLOAT)

    def steps(self, x: Padded) -> str:
        """The size of the innermost time axis, as a scalar."""
        return self("Gather", self("Shape", x.name), x.depth)

    def positions(self, x: Padded) -> str:
        """0, 1, 2 and so on along the innermost time axis, as a column."""
        return self("Unsqueeze", self("Range", 0, self.steps(x), 1), [1])

    def length(self, x: Padded) -> str:
        """The innermost lengths, shaped to broadcast against x."""
        return self("Unsqueeze", x.lengths[-1], [-2, -1])

    def mask(self, x: Padded) -> str:
        return self("Less", self.positions(x), self.length(x))

    def masked(self, x: Padded, fill: float = 0.0) -> str:
        """x with `fill` in the padding of its innermost sequences."""
        return self("Where", self.mask(x), x.name, fill) if x.depth else x.name

    def unsqueezed(self, x: Padded, depth: int) -> str:
        """x with time axes of size 1, so that it broadcasts against a finer value."""
        return self("Unsqueeze", x.name, range(x.depth + 1, depth + 1)) if x.depth < depth else x.name

    def filled(self, batch: str, width: int, value: float) -> str:
        """A row of `value` for each entry along the first axis of `batch`."""
        return self("Expand", value, self("Concat", self("Shape", batch, end=1), [width], axis=0))

    def sliced(self, name: str, start: int, end: int, axis: int) -> str:
        return self("Slice", name, [start], [end], [axis])

    def _add(self, op: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any]) -> None:
        self._read.update(inputs)
        self._nodes.append(helper.make_node(op, inputs, outputs, outputs[0], **attributes))

    def _named(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        # A small constant is named by its value, so that equal ones are stored once.
        name = f"@{array.tolist()}" if 0 < array.size <= 8 else self.fresh_name("constant")
        self.constants[name] = array
        return name


def with_width_of(variable: Variable, value: Padded) -> Padded:
    return value._replace(width=0 if variable.dtype == "int64" else variable.width)


def _value_info(name: str, dtype: str, shape: Sequence[int | str] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
