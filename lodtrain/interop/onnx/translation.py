"""A network's heads, and all that they need, as an ONNX model."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, final

import onnx
from onnx import helper

from lodtrain.data import Field
from lodtrain.errors import UserError, raise_together
from lodtrain.graph import Variable
from lodtrain.graph.onnx import Graph, NoOnnxForm, Padded, with_width_of
from lodtrain.graph.plan import optimize, sources
from lodtrain.interop.onnx.fields import declare, nonempty_input, padded
from lodtrain.interop.onnx.ops import UNUSED, translate
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.model import Network
from lodtrain.model.build.assembly import Feed
from lodtrain.model.heads import Head, HeadOptions

_OPSET, _IR_VERSION = 18, 8
_MAX_BYTES = 2**31 - 2**27  # protobuf's limit, less room for the vocabularies


class Expected(NamedTuple):
    """What an output must equal: a function of a variable's value in the engine, and of the feed."""

    variable: Variable
    function: Callable[[LoDTensor, Feed], Array]


@final
class Translation:
    """With `state`, a carrying network's states are inputs and outputs. Without, they start at zero."""

    def __init__(self, network: Network, parameters: Mapping[str, Array], state: bool) -> None:
        _check_exportable(network, state)
        self.assembly = network.assembly
        self.fields: dict[str, Field] = {}  # the fields that are inputs
        self.states: dict[str, Variable] = {}  # the other inputs
        self.expected: dict[str, Expected] = {}
        self._heads = network.heads
        self._parameters = parameters
        self._has_state = state
        self._graph = Graph()
        self._values: dict[Variable, Padded] = {}

        carried = self.assembly.carried if state else {}
        scores = [head.scores for head in self._heads.values()]
        results = [*scores, *carried.values()]
        nodes = optimize(self.assembly.program.nodes, results)
        self._add_sources(sources(nodes, results))
        for node in nodes:
            try:
                translate(self._graph, node, self._values)
            except NoOnnxForm as error:
                raise UserError(f"this layer cannot be exported: {error}.", node.layer.where) from None
        for head in self._heads.values():
            self._add_head(head)
        for fed, last in carried.items():
            self._add_output(_state_name(fed, "next_state"), self._values[last], last)

    def warnings(self) -> list[str]:
        """Where the file's inputs and outputs cannot hold what the engine's do."""
        used = self.fields | {head.field.name: head.field for head in self._heads.values()}
        return [warning for field in used.values() for warning in field.export_warnings()]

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

    def _add_sources(self, sources: Collection[Variable]) -> None:
        """The fields come first, since they give the batch size to the rest."""
        read = {self.assembly.field_of(variable) for variable in sources}
        fields = [field for field in self.assembly.fields.values() if field in read]
        for field in sorted(fields, key=lambda field: bool(field.options.leader)):
            variable, self.fields[field.name] = self.assembly.inputs[field.name], field
            self._values[variable] = with_width_of(variable, declare(self._graph, field))
        for variable in sources:
            if variable not in self._values:
                self._values[variable] = with_width_of(variable, self._source(variable))

    def _source(self, variable: Variable) -> Padded:
        graph = self._graph
        if variable.is_parameter:
            name = f"{variable.name}@"
            graph.constants[name] = self._parameters[variable.name]
            return Padded(name)
        if derivation := self.assembly.derivations.get(variable.name):
            return derivation.export(graph, self._values[self.assembly.inputs[derivation.field.name]])
        if variable is self.assembly.program.example_keys:
            return UNUSED
        is_fresh = variable is self.assembly.fresh
        if not self._has_state:
            batch = self._values[self.assembly.inputs[self._first_input]]
            return Padded(graph.filled(batch.name, variable.width, 1.0 if is_fresh else 0.0))
        name = "state.fresh" if is_fresh else _state_name(variable, "state")
        self.states[name] = variable
        return Padded(nonempty_input(graph, name, "float32", ["batch"], [variable.width]))

    @property
    def _first_input(self) -> str:
        return next(iter(self.fields))

    def _add_head(self, head: Head) -> None:
        graph, scores = self._graph, self._values[head.scores]
        for output in head.export(graph, scores):
            name = f"{head.name}.{output.name}"
            self._add_output(name, output.value, head.scores, output.expected, output.row_shape)
        for key, constant in head.export_constants(self._parameters).items():
            graph.output(f"{head.name}.{key}", constant, "float32", constant.shape)
        if scores.depth:
            name = f"{head.name}.steps"
            graph.output(name, self._given_examples(scores.lengths[0]), "int64", ["batch"])
            self.expected[name] = Expected(head.scores, lambda value, _: value.levels[0].lengths)

    def _add_output(
        self,
        name: str,
        x: Padded,
        variable: Variable,
        of_rows: Callable[[Array, Feed], Array] = lambda rows, _: rows,
        row_shape: Sequence[int] = (),
    ) -> None:
        """Output x, which must equal `of_rows` of the variable's rows."""
        steps = [f"{name.partition('.')[0]}_output_steps"] * x.depth
        shape: list[int | str] = ["batch", *steps, *(row_shape or [variable.width])]
        self._graph.output(name, self._given_examples(self._graph.masked(x)), "float32", shape)
        self.expected[name] = Expected(
            variable, lambda value, feed: padded(tensor(of_rows(value.rows, feed), value.levels))
        )

    def _given_examples(self, name: str) -> str:
        """A value without the example that `nonempty_input` adds to an empty batch."""
        return self._graph("Slice", name, [0], self._graph("Shape", self._first_input, end=1), [0])


def _check_exportable(network: Network, state: bool) -> None:
    assembly, heads = network.assembly, network.heads.values()
    exportable = ", ".join(
        name
        for name, kind in HeadOptions.members.items()
        if issubclass(kind, HeadOptions) and kind.is_exportable
    )
    raise_together(
        head.options.error(f"a {head.options.type_name} cannot be exported. These can: {exportable}.")
        for head in heads
        if not head.options.is_exportable
    )
    if 4 * assembly.parameter_count() > _MAX_BYTES:
        raise UserError(f"{assembly.parameter_count():,} parameters do not fit in an ONNX file's 2 GiB.")
    if not state:
        return
    advice = "Leave out --state."
    assembly.check_chunkable([source for head in heads for source in head.sources], advice)
    if not assembly.carried:
        raise UserError(f"no layer of this model keeps a state. {advice}")


def _state_name(fed: Variable, kind: str) -> str:
    """The variable @state/encoder_0 is called encoder.state_0, or encoder.next_state_0."""
    layer, _, number = fed.name.partition("/")[2].rpartition("_")
    return f"{layer}.{kind}_{number}"
