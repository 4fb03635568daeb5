"""Fluid's names, and the options under which a layer computes what Fluid's did."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import final

import numpy as np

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
_NO_LAYER = "which no layer of a config computes. --ignore leaves it out, and the predictions then differ."
# By the start of a tensor's default name.
_ADVICE_ON_UNUSED = {
    "lstm": "It is of Fluid's dynamic_lstm, which is a config's `type: dynamic_lstm`.",
    "lstmp": "It is of Fluid's dynamic_lstmp, which is a config's `type: dynamic_lstmp`.",
    "gru": "It is of Fluid's dynamic_gru, which is a config's `type: dynamic_gru`.",
    "gru_unit": (
        "It is of Fluid's gru_unit. If that ran over a whole sequence, write a dynamic_gru layer and "
        "--rename 'gru_unit_*=gru_*'."
    ),
    **{
        layer: f"It is of Fluid's {layer}, {_NO_LAYER}"
        for layer in ("batch_norm", "conv2d", "cudnn_lstm", "nce", "prelu", "row_conv")
    },
}
# The arguments that change what a layer computes, and leave no trace in its parameters.
_UNRECORDED = {
    "embedding": "padding_idx",
    "lstm": "is_reverse",
    "lstmp": "is_reverse, cell_clip, proj_clip",
    "gru": "is_reverse, origin_mode",
}


@final
class Fluid(Tool):
    """Its layouts are lodtrain's, so only the names differ."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self._default_names = default_names(self.roles)

    def recipes(self, parameter: Variable, shape: Shape) -> list[Recipe]:
        own, role = parameter.name, self.roles[parameter]
        default = self._default_names.get(own, own)
        recipes = [Recipe({name: shape}) for name in dict.fromkeys([own, default, *_shared_bias(own, role)])]
        if role.widths:
            recipes.insert(1, Recipe(listed_weights(default, role, shape), lambda *parts: np.vstack(parts)))
        return recipes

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

    def advice_on_shape(self, parameter: Variable, shape: Shape) -> str:
        role = self.roles.get(parameter)
        if not role or role.layer_type not in ("lstm", "lstmp") or role.slot != "b":
            return ""
        if shape == (1, parameter.width * 7 / 4):
            return "It ends with peepholes. Set use_peepholes: true."
        return "It has no peepholes. Set use_peepholes: false." * (shape == (1, parameter.width * 4 / 7))

    def advice_on_unused(self, name: str) -> str:
        return _ADVICE_ON_UNUSED.get(re.sub(r"_\d+\.[wb]_\d+$", "", name)) or super().advice_on_unused(name)

    def notes(self) -> Iterator[str]:
        for role in self.roles.values():
            if role.layer_type in _UNRECORDED and role.slot == "w":
                key, options = role.node.layer.where.key, _UNRECORDED[role.layer_type]
                yield f"{key}: Fluid's files do not record {options}. Copy that from the script."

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
            letter, number = role.slot[0], int(role.gate in ("candidate", "projection"))
            names[parameter.name] = f"{layer}_{counts[layer] - 1}.{letter}_{number}"
    return names


def listed_weights(default_name: str, role: Role, shape: Shape) -> dict[str, Shape]:
    """Fluid's fc over a list has a weight for each input: w_0, w_1 and so on."""
    stem = default_name.removesuffix("0")
    return {f"{stem}{place}": (width, shape[1]) for place, width in enumerate(role.widths)}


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
