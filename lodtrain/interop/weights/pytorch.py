"""PyTorch's names and layouts. A module is matched to the layer of the same name."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from lodtrain.interop.weights.recipes import Recipe, Role, Shape
from lodtrain.lod import Array
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer
from lodtrain.ops.sequence import SequenceWindows

_ENDING = re.compile(r"(_[fb]w_[wb]_\d+(_[a-z]+)?|_[wb])$")


def recipe(name: str, shape: Shape, role: Role) -> Recipe:
    module, op = _ENDING.sub("", name), role.op
    if isinstance(op, RnnLayer):
        return _rnn(module, shape, role, op)
    if role.slot == "b":
        return Recipe({f"{module}.bias": shape})
    if role.kind == "fc":
        return Recipe({f"{module}.weight": shape[::-1]}, np.transpose)
    if isinstance(op, SequenceWindows):
        filters = (shape[1], shape[0] // op.size, op.size)
        return Recipe({f"{module}.weight": filters}, lambda it: it.transpose().reshape(shape))
    return Recipe({f"{module}.weight": shape})


def objections(role: Role) -> Iterator[str]:
    """The options that a recurrent layer needs to compute what PyTorch's does."""
    op = role.op
    if not isinstance(op, RnnLayer):
        return
    if op.separate and op.directions == 2:
        yield "PyTorch feeds each layer both directions of the one below. Set join_directions: true."
    if isinstance(op, Gru) and not op.reset_after:
        yield "PyTorch applies the reset gate after the product. Set reset_after: true."
    if isinstance(op, Lstm) and op.forget_bias and role.node.inputs[-1] is None:
        yield "PyTorch adds nothing to the forget gate, and no bias can undo that. Set forget_bias: 0."


def _rnn(module: str, shape: Shape, role: Role, op: RnnLayer) -> Recipe:
    size, ending = op.size, f"l{op.depth}{'_reverse' * role.side}"
    # PyTorch stacks i, f, g, o for an LSTM, and r, z, n for a GRU.
    gates = {"": (0, 2, 1, 3), "gate": (0, 1), "candidate": (2,), "reset": (2,)}[role.slot[2:]]
    rows = np.concatenate([np.arange(size) + gate * size for gate in gates])
    height = (4 if isinstance(op, Lstm) else 3) * size
    if role.slot[0] == "w":
        widths = {"ih": shape[0] - size, "hh": size}
        weights: dict[str, Shape] = {
            f"{module}.weight_{k}_{ending}": (height, it) for k, it in widths.items()
        }
        return Recipe(weights, lambda *parts: np.hstack(parts)[rows].T)

    def bias(*parts: Array) -> Array:
        total: Array = np.array(parts, np.float64).sum(axis=0)[rows]
        total[2 * size : 3 * size] -= op.forget_bias if isinstance(op, Lstm) else 0
        return total

    sources = {"b_candidate": ["ih"], "b_reset": ["hh"]}.get(role.slot, ["ih", "hh"])
    return Recipe({f"{module}.bias_{it}_{ending}": (height,) for it in sources}, bias)
