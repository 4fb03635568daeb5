"""What each parameter does in its network, and so how another tool's tensors make it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lodtrain.graph import Node, Op, Program, Variable
from lodtrain.lod import Array
from lodtrain.ops.crf import CrfLoss
from lodtrain.ops.dropout import WeightDropout
from lodtrain.ops.elementwise import Arithmetic
from lodtrain.ops.embedding import Embedding
from lodtrain.ops.linear import Linear, TiedLinear
from lodtrain.ops.recurrent.op import Recurrent
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer
from lodtrain.ops.sequence import SequenceWindows
from lodtrain.ops.shape import Concat, Unpack

Shape: TypeAlias = tuple[int, ...]


class Recipe(NamedTuple):
    """One way to get a parameter: `make` takes the source's tensors of these names and shapes."""

    parts: dict[str, Shape]
    make: Callable[..., Array] = np.asarray


class Role(NamedTuple):
    """A parameter's first use. `slot` is w or b, and may go on: _gate, _candidate, _reset, _projection."""

    layer_type: str  # Fluid's name for the layer
    slot: str
    node: Node
    op: Op  # the node's; for a convolution, the one that cuts the windows
    side: int = 0  # 1 in the backward direction
    widths: tuple[int, ...] = ()  # of the inputs that an fc joins

    @property
    def gate(self) -> str:
        """The slot without its letter: gate, candidate, reset, projection or nothing."""
        return self.slot.partition("_")[2]


_RNN_SLOTS = {Lstm: ("w", "b"), Gru: ("w_gate", "w_candidate", "b_gate", "b_candidate", "b_reset")}


def roles(program: Program) -> dict[Variable, Role]:
    nodes = list(with_steps(program.nodes))
    makers: dict[Variable | None, Node] = {output: node for node in nodes for output in node.outputs}
    found: dict[Variable, Role] = {}
    for node in nodes:
        for variable, role in _uses(node, makers):
            if (maker := makers.get(variable)) and isinstance(maker.op, WeightDropout):
                variable = maker.inputs[0]
            if variable and variable.is_parameter:
                found.setdefault(variable, role)
    return {parameter: found[parameter] for parameter in program.parameters() if parameter in found}


def rnn_parameters(op: RnnLayer, node: Node) -> Iterator[tuple[int, str, Variable | None]]:
    """The direction, slot and variable of each parameter. They are the node's last inputs."""
    slots = _RNN_SLOTS[type(op)]
    for place, variable in enumerate(node.inputs[-op.directions * len(slots) :]):
        side, slot = divmod(place, len(slots))
        yield side, slots[slot], variable


def with_steps(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node.op, Recurrent):
            yield from with_steps(node.op.step.nodes)


def _uses(node: Node, makers: dict[Variable | None, Node]) -> Iterator[tuple[Variable | None, Role]]:
    op, inputs = node.op, node.inputs
    if isinstance(op, RnnLayer):
        for side, slot, variable in rnn_parameters(op, node):
            yield variable, Role(f"basic_{type(op).__name__.lower()}", slot, node, op, side)
    elif isinstance(op, Unpack) and inputs[0]:
        suffix = inputs[0].name.rpartition("_")[2]
        yield inputs[0], Role(op.layer, "w_projection" if suffix == "projection" else suffix, node, op)
    elif isinstance(op, Embedding):
        yield inputs[0], Role("embedding", "w", node, op)
    elif isinstance(op, Linear | TiedLinear):
        layer_type, maker = "fc", makers.get(inputs[-1])
        if maker and isinstance(maker.op, SequenceWindows):
            layer_type, op = "sequence_conv", maker.op
        parts = maker.inputs if maker and isinstance(maker.op, Concat) else ()
        yield inputs[0], Role(layer_type, "w", node, op, widths=tuple(x.width for x in parts if x))
        yield inputs[1], Role(layer_type, "b", node, op)
    elif isinstance(op, Arithmetic):
        yield inputs[1], Role("layer_norm", "w" if op.kind == "mul" else "b", node, op)
    elif isinstance(op, CrfLoss):
        yield inputs[1], Role("linear_chain_crf", "w", node, op)
