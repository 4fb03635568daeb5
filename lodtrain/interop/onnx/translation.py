"""A network's heads, and all that they need, as an ONNX model."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, final

import numpy as np
import onnx
from onnx import helper

from lodtrain.config import dump
from lodtrain.data import Field
from lodtrain.errors import UserError, raise_together
from lodtrain.graph import Variable
from lodtrain.graph.onnx import Graph, Inexpressible, Padded, standing_for
from lodtrain.graph.plan import Plan
from lodtrain.interop.attribution import layer_error
from lodtrain.interop.onnx import fields
from lodtrain.interop.onnx.ops import UNUSED, translate
from lodtrain.lod import Array
from lodtrain.model.build.block import Block
from lodtrain.model.heads.base import Head
from lodtrain.model.metrics.base import softmax
from lodtrain.model.metrics.spans import SCHEMES, allowed_steps

_OPSET, _IR_VERSION = 18, 8
_MAX_BYTES = 2**31 - 2**27  # protobuf's limit, less room for the vocabularies
_HEADS = ("classifier", "regressor", "crf", "ctc", "language_model")


class Expected(NamedTuple):
    """What an output must equal: a function of a variable's rows in the engine."""

    variable: Variable
    function: Callable[[Array], Array] = np.asarray


@final
class Translation:
    """With `state`, what a carrying block takes and leaves is an input and an output. Without, it is zero."""

    def __init__(self, block: Block, parameters: Mapping[str, Array], state: bool) -> None:
        self.assembly = assembly = block.assembly
        self.fields: dict[str, Field] = {}  # those that are inputs
        self.states: dict[str, Variable] = {}  # the other inputs
        self.expected: dict[str, Expected] = {}
        self._graph, self._parameters = Graph(), parameters
        self._values: dict[Variable, Padded] = {}
        _check_heads(block, state)
        carried = assembly.carried if state else {}
        outputs = [*(head.scores for head in assembly.heads.values()), *carried.values()]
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
                raise layer_error(block, node, f"this layer cannot be exported: {error}.") from None
        for head in assembly.heads.values():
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
            "inputs": {name: _described(field) for name, field in self.fields.items()},
            "heads": {name: _described_head(head) for name, head in self.assembly.heads.items()},
        }
        helper.set_model_props(model, {key: json.dumps(it) for key, it in described.items()})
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
        graph, field, kind = self._graph, head.field, head.options.type_name
        scores, name = self._values[head.scores], head.name
        if field.scaler:
            # A horizon that is projected at once gets its time axis here.
            steps = [field.steps or 1] * (field.lod_level - scores.depth)
            rows = graph("Reshape", scores.name, [0, *steps, field.width]) if steps else scores.name
            values = scores.holding(fields.unscaled(graph, field.scaler, rows))
            expected = Expected(head.scores, lambda it: field.unscale(it.reshape(-1, *steps, field.width)))
            self._add_output(f"{name}.values", values, expected, [*steps, field.width])
        else:
            self._add_output(
                f"{name}.{'emissions' if kind == 'crf' else 'scores'}", scores, Expected(head.scores)
            )
        if kind == "classifier":
            op, function = ("Sigmoid", _sigmoid) if field.kind == "labels" else ("Softmax", softmax)
            chances = scores.holding(graph(op, scores.name))
            self._add_output(f"{name}.probabilities", chances, Expected(head.scores, function))
        if kind == "crf":
            transitions = self._parameters[head.outputs[1].name]
            if (scheme := (head.statistics or {}).get("scheme")) in SCHEMES:
                transitions = np.where(allowed_steps(scheme, field.vocabulary.entries), transitions, -np.inf)
            graph.output(f"{name}.transitions", transitions, "float32", transitions.shape)
        if scores.depth:
            graph.output(f"{name}.steps", scores.lengths[0], "int64", ["batch"])

    def _add_output(self, name: str, x: Padded, expected: Expected, row: list[int] | None = None) -> None:
        steps = [f"{name.partition('.')[0]}_output_steps"] * x.depth
        shape: list[int | str] = ["batch", *steps, *(row or [expected.variable.width])]
        self._graph.output(name, self._graph.masked(x), "float32", shape)
        self.expected[name] = expected


def _check_heads(block: Block, state: bool) -> None:
    assembly = block.assembly
    raise_together(
        head.options.error(f"a {head.options.type_name} cannot be exported. These can: {', '.join(_HEADS)}.")
        for head in assembly.heads.values()
        if head.options.type_name not in _HEADS
    )
    if 4 * assembly.parameter_count() > _MAX_BYTES:
        raise UserError(f"{assembly.parameter_count():,} parameters do not fit in an ONNX file's 2 GiB.")
    if not state:
        return
    advice = "Leave out --state."
    for head in assembly.heads.values():
        if reach := head.lineage.find("ahead", "uncarried"):
            raise reach.error(f"so the model cannot read a sequence in chunks. {advice}")
        for options in (assembly.fields[it].options for it in sorted(head.lineage.fields)):
            if getattr(options, "scale", None) == "example" or options.in_future:
                raise options.error(f"this field needs the whole sequence, not chunks. {advice}")
    if not assembly.carried:
        raise UserError(f"no layer of this model keeps a state. {advice}")


def _state_name(fed: Variable, kind: str) -> str:
    """encoder.state_0, from @state/encoder_0."""
    layer, _, number = fed.name.partition("/")[2].rpartition("_")
    return f"{layer}.{kind}_{number}"


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x))


def _described(field: Field) -> dict[str, Any]:
    return dump(field.options) | {"vocabulary": field.vocabulary.entries or None}


def _described_head(head: Head) -> dict[str, Any]:
    kind, field = head.options.type_name, head.field
    described = {"type": kind, "target": field.name, "labels": field.vocabulary.entries or None}
    if field.kind == "labels":
        return described | {"threshold": dump(head.options)["threshold"]}
    return described | {"blank": len(field.vocabulary)} if kind == "ctc" else described
