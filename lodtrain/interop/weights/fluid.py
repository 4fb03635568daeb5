"""Fluid's names, and the options under which a layer computes what Fluid's did."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import final

from lodtrain.backends import Activation
from lodtrain.graph import Variable
from lodtrain.interop.weights import dropout_scale
from lodtrain.interop.weights.recipes import Recipe, Role, Shape
from lodtrain.interop.weights.tool import Tool
from lodtrain.lod import Array
from lodtrain.model import Network
from lodtrain.ops.linear import TiedLinear
from lodtrain.ops.rnn import Gru, Lstm, RnnLayer

_OPTIMIZER_STATE = re.compile(
    r"@.*@|(learning_rate|.*_(velocity|moment[12]?|momentum|beta[12]_pow_acc|inf_norm|mean_square|mean_grad"
    r"|_avg_squared_grad|_avg_squared_update))_\d+"
)


@final
class Fluid(Tool):
    """Its layouts are lodtrain's, so only the names differ."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._default_names = default_names(self.roles)

    def recipes(self, parameter: Variable, shape: Shape) -> list[Recipe]:
        own = parameter.name
        names = [own, self._default_names.get(own, own), *_shared_bias(own, self.roles[parameter])]
        return [Recipe({name: shape}) for name in dict.fromkeys(names)]

    def objections(self, parameter: Variable, names: Container[str]) -> Iterator[str]:
        op = self.roles[parameter].op
        if isinstance(op, Gru) and op.reset_after:
            yield "Fluid applies the reset gate before the product. Remove reset_after."
        if isinstance(op, RnnLayer) and op.depth and op.directions == 2 and not op.separate:
            yield "Fluid keeps the directions apart between layers. Remove join_directions."
        if isinstance(op, Lstm) and (op.gate, op.activation) != (Activation.sigmoid, Activation.tanh):
            yield "Fluid's basic_lstm ignored gate_activation and activation. Remove them."

    def row_factors(self) -> dict[str, Array]:
        return dropout_scale.row_factors(self.network.block)

    def is_optimizer_state(self, name: str) -> bool:
        return bool(_OPTIMIZER_STATE.fullmatch(name))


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


def _shared_bias(name: str, role: Role) -> list[str]:
    """Given only a weight's name, Fluid's backward LSTM layers all share a bias of that name."""
    is_shared = isinstance(role.op, Lstm) and role.side and role.slot == "b"
    return [name.rpartition("_bw_b_")[0]] if is_shared else []
