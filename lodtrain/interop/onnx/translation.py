"""A network's heads, and all that they need, as an ONNX model."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, final

import numpy as np
import onnx
from onnx import helper

from lodtrain.data import Field
from lodtrain.errors import UserError, raise_together
from lodtrain.graph import Variable
from lodtrain.graph.onnx import Graph, Inexpressible, Padded, standing_for
from lodtrain.graph.plan import Plan
from lodtrain.interop.onnx import fields
from lodtrain.interop.onnx.ops import UNUSED, translate
from lodtrain.lod import Array
from lodtrain.model import Network
from lodtrain.model.heads import Head, HeadOptions

_OPSET, _IR_VERSION = 18, 8
_MAX_BYTES = 2**31 - 2**27  # protobuf's limit, less room for the vocabularies


class Expected(NamedTuple):
    """What an output must equal: a function of a variable's rows in the engine."""

    variable: Variable
    function: Callable[[Array], Array] = np.asarray


@final
class Translation:
    """With `state`, a carrying network's states are inputs and outputs. Without, they start at zero."""

    def __init__(self, network: Network, parameters: Mapping[str, Array], state: bool) -> None:
        self.assembly = assembly = network.assembly
        self._heads = network.heads
        self.fields: dict[str, Field] = {}  # those that are inputs
        self.states: dict[str, Variable] = {}  # the other inputs
        self.expected: dict[str, Expected] = {}
        self._graph, self._parameters = Graph(), parameters
        self._values: dict[Variable, Padded] = {}
        _check_heads(network, state)
        carried = assembly.carried if state else {}
        outputs = [*(head.scores for head in self._heads.values()), *carried.values()]
        plan = Plan(assembly.program.nodes, outputs)
        for name, variable in assembly.inputs.items():
            if variable in plan.sources:
                self.fields[name] = assembly.fields[name]
                self._values[variable] = standing_for(
                    variable, fields.declare(self._graph, self.fields[name])
                )
        for variable in plan.sources:
            if variable not in self._values:
                self._values[variable] = standing_for(variable, self._source(variable, state))
        for node in plan.nodes:
            try:
                translate(self._graph, node, self._values)
            except Inexpressible as error:
                raise UserError(f"this layer cannot be exported: {error}.", node.layer.where) from None
        for head in self._heads.values():
            self._add_head(head)
        for fed, last in carried.items():
            self._add_output(_state_name(fed, "next_state"), self._values[last], Expected(last))

    def model(self) -> onnx.ModelProto:
        model = helper.make_model(
            self._graph.finish("lodtrain"),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="lodtrain",
        )
        described = {
            "inputs": {name: field.export_metadata() for name, field in self.fields.items()},
            "heads": {name: head.export_metadata() for name, head in self._heads.items()},
        }
        helper.set_model_props(model, {key: json.dumps(part) for key, part in described.items()})
        return model

    def _source(self, variable: Variable, state: bool) -> Padded:
        graph = self._graph
        if variable.is_parameter:
            graph.constants[name := f"{variable.name}@"] = self._parameters[variable.name]
            return Padded(name)
        if variable is self.assembly.program.example_keys:
            return UNUSED
        fresh = variable is self.assembly.fresh
        if not state:
            return Padded(graph.filled(next(iter(self.fields)), variable.width, float(fresh)))
        self.states[name := "state.fresh" if fresh else _state_name(variable, "state")] = variable
        return Padded(graph.input(name, "float32", ["batch", variable.width]))

    def _add_head(self, head: Head) -> None:
        graph, scores, name = self._graph, self._values[head.scores], head.name
        for output in head.export(graph, scores):
            expected = Expected(head.scores, output.expected)
            self._add_output(f"{name}.{output.name}", output.value, expected, output.row_shape)
        for key, constant in head.export_constants(self._parameters).items():
            graph.output(f"{name}.{key}", constant, "float32", constant.shape)
        if scores.depth:
            graph.output(f"{name}.steps", scores.lengths[0], "int64", ["batch"])

    def _add_output(self, name: str, x: Padded, expected: Expected, row: Sequence[int] = ()) -> None:
        steps = [f"{name.partition('.')[0]}_output_steps"] * x.depth
        shape: list[int | str] = ["batch", *steps, *(row or [expected.variable.width])]
        self._graph.output(name, self._graph.masked(x), "float32", shape)
        self.expected[name] = expected


def _check_heads(network: Network, state: bool) -> None:
    assembly, heads = network.assembly, network.heads.values()
    types = HeadOptions.members.items()
    able = ", ".join(name for name, kind in types if issubclass(kind, HeadOptions) and kind.is_exportable)
    raise_together(
        head.options.error(f"a {head.options.type_name} cannot be exported. These can: {able}.")
        for head in heads
        if not head.options.is_exportable
    )
    if 4 * assembly.parameter_count() > _MAX_BYTES:
        raise UserError(f"{assembly.parameter_count():,} parameters do not fit in an ONNX file's 2 GiB.")
    if not state:
        return
    advice = "Leave out --state."
    assembly.check_chunkable([head.input for head in heads], advice)
    if not assembly.carried:
        raise UserError(f"no layer of this model keeps a state. {advice}")


def _state_name(fed: Variable, kind: str) -> str:
    """encoder.state_0, from @state/encoder_0."""
    layer, _, number = fed.name.partition("/")[2].rpartition("_")
    return f"{layer}.{kind}_{number}"
