"""PyTorch's names and layouts. A module is matched to the layer of the same name."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import final

import numpy as np

from lodtrain.backends import Activation
from lodtrain.graph import Variable
from lodtrain.interop.weights.recipes import Recipe, Role, Shape
from lodtrain.interop.weights.tool import Tool
from lodtrain.lod import Array
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer
from lodtrain.ops.sequence import SequenceWindows

_ENDING = re.compile(r"(_[fb]w_[wb]_\d+(_[a-z]+)?|_[wb])$")
# The blocks of rows that each slot takes. PyTorch stacks i, f, g, o for an LSTM, and r, z, n for a GRU.
_BLOCKS = {"": (0, 2, 1, 3), "gate": (0, 1), "candidate": (2,), "reset": (2,)}


@final
class PyTorch(Tool):
    """Safetensors is also lodtrain's format. A tensor of a parameter's own name is taken as it is."""

    def recipes(self, parameter: Variable, shape: Shape) -> list[Recipe]:
        return [_recipe(parameter.name, shape, self.roles[parameter]), Recipe({parameter.name: shape})]

    def objections(self, parameter: Variable, names: Container[str]) -> Iterator[str]:
        role = self.roles[parameter]
        op = role.op
        if not isinstance(op, RnnLayer) or parameter.name in names:
            return
        if op.separate and op.directions == 2:
            yield "PyTorch feeds each layer both directions of the one below. Set join_directions: true."
        if (op.gate, op.activation) != (Activation.sigmoid, Activation.tanh):
            yield "PyTorch's cells use sigmoid and tanh. Remove gate_activation and activation."
        if isinstance(op, Gru) and not op.reset_after:
            yield "PyTorch applies the reset gate after the product. Set reset_after: true."
        if isinstance(op, Lstm) and op.forget_bias and role.node.inputs[-1] is None:
            yield "PyTorch adds nothing to the forget gate, and no bias can undo that. Set forget_bias: 0."


def _recipe(name: str, shape: Shape, role: Role) -> Recipe:
    module, op = _ENDING.sub("", name), role.op
    if isinstance(op, RnnLayer):
        return _rnn(module, shape, role, op)
    if role.slot == "b":
        return Recipe({f"{module}.bias": shape})
    if role.layer_type == "fc":
        return Recipe({f"{module}.weight": shape[::-1]}, np.transpose)
    if isinstance(op, SequenceWindows):
        filters = (shape[1], shape[0] // op.size, op.size)
        return Recipe({f"{module}.weight": filters}, lambda weight: weight.transpose().reshape(shape))
    return Recipe({f"{module}.weight": shape})


def _rnn(module: str, shape: Shape, role: Role, op: RnnLayer) -> Recipe:
    size, ending = op.size, f"l{op.depth}_reverse" if role.side else f"l{op.depth}"
    rows = np.concatenate([np.arange(size) + block * size for block in _BLOCKS[role.gate]])
    height = (4 if isinstance(op, Lstm) else 3) * size
    if role.slot.startswith("w"):
        weights: dict[str, Shape] = {
            f"{module}.weight_ih_{ending}": (height, shape[0] - size),
            f"{module}.weight_hh_{ending}": (height, size),
        }
        return Recipe(weights, lambda *parts: np.hstack(parts)[rows].T)

    def bias(*parts: Array) -> Array:
        total: Array = np.array(parts, np.float64).sum(axis=0)[rows]
        if isinstance(op, Lstm):  # the layer adds forget_bias again at each step
            total[2 * size : 3 * size] -= op.forget_bias
        return total

    sources = {"candidate": ["ih"], "reset": ["hh"]}.get(role.gate, ["ih", "hh"])
    return Recipe({f"{module}.bias_{source}_{ending}": (height,) for source in sources}, bias)
