"""Fluid's names, and the options under which a layer computes what Fluid's did."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from lodtrain.backends import Activation
from lodtrain.graph import Variable
from lodtrain.interop.weights.recipes import Role
from lodtrain.ops.linear import TiedLinear
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer

OPTIMIZER_STATE = re.compile(
    r"@.*@|(learning_rate|.*_(velocity|moment[12]?|momentum|beta[12]_pow_acc|inf_norm|mean_square|mean_grad"
    r"|_avg_squared_grad|_avg_squared_update))_\d+"
)


def default_names(roles: Mapping[Variable, Role]) -> dict[str, str]:
    """What Fluid calls each parameter when no ParamAttr names it: layers of a kind are numbered in order."""
    names, counts = {}, Counter[str]()
    for parameter, role in roles.items():
        layer = _layer_name(role)
        # A layer's first parameter is its weight, unless the weight is tied to an earlier one.
        if role.slot in ("w", "w_gate") or isinstance(role.op, TiedLinear):
            counts[layer] += 1
        if role.slot != "b_reset":  # Fluid has no such bias
            letter, number = role.slot[0], 1 if role.gate == "candidate" else 0
            names[parameter.name] = f"{layer}_{counts[layer] - 1}.{letter}_{number}"
    return names


def _layer_name(role: Role) -> str:
    if not isinstance(role.op, RnnLayer):
        return role.layer_type
    stack = "reverse_layers" if role.side else "layers"
    unit = "BasicLSTMUnit" if isinstance(role.op, Lstm) else "BasicGRUUnit"
    return f"{role.layer_type}_{stack}_{role.op.depth}/{unit}"


def shared_bias(name: str, role: Role) -> list[str]:
    """Given only a weight's name, Fluid's backward LSTM layers all share a bias of that name."""
    is_shared = isinstance(role.op, Lstm) and role.side and role.slot == "b"
    return [name.rpartition("_bw_b_")[0]] if is_shared else []


def objections(role: Role) -> Iterator[str]:
    op = role.op
    if isinstance(op, Gru) and op.reset_after:
        yield "Fluid applies the reset gate before the product. Remove reset_after."
    if isinstance(op, RnnLayer) and op.depth and op.directions == 2 and not op.separate:
        yield "Fluid keeps the directions apart between layers. Remove join_directions."
    if isinstance(op, Lstm) and (op.gate, op.activation) != (Activation.sigmoid, Activation.tanh):
        yield "Fluid's basic_lstm ignored gate_activation and activation. Remove them."
