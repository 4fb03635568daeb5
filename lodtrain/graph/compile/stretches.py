"""Which ops lower, and plans in which some do not: those run in Python, between compiled stretches."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, final

from lodtrain.backends.machine import NO_ARENA
from lodtrain.graph.compile.function import Function
from lodtrain.graph.compile.tracer import Tracer
from lodtrain.graph.gradient import Gradient
from lodtrain.graph.op import Context, Op, Result
from lodtrain.graph.plan import Gradients, Plan, Values, sources
from lodtrain.graph.program import Node, Variable
from lodtrain.lod import Array, LoDTensor, tensor


def obstacle(node: Node) -> str:
    """Why a node runs in Python, or nothing if it lowers."""
    if reason := node.op.obstacle(*node.inputs):
        return reason
    for variable in filter(None, (*node.inputs, *node.outputs)):
        shape = variable.shape
        if variable.dtype not in ("float32", "int64"):
            return f"it has a value of type {variable.dtype}"
        # Besides vectors and matrices there are a recurrent layer's states, a fixed number of matrices.
        if len(shape) > 3 or (len(shape) == 3 and shape[0] < 0) or (len(shape) > 1 and shape[-1] < 0):
            return f"it has a value of the shape {shape}"
    return ""


def with_stretches(plan: Plan, weights: Values) -> Plan:
    """The same plan, with each run of nodes that lower as one node."""
    nodes: list[Node] = []
    for run in _runs(plan.nodes, plan.wanted):
        if obstacle(run[0]):
            nodes += run
            continue
        inside = set(map(id, run))
        read = {variable for node in plan.nodes if id(node) not in inside for variable in node.inputs}
        outputs = [output for node in run for output in node.outputs if output in read or output in plan.kept]
        inputs = sources(run, outputs)
        inner = Plan(run, outputs, [variable for variable in inputs if variable in plan.flowing])
        nodes.append(
            Node(
                Stretch(_Parts(inner, inputs, outputs, weights)), tuple(inputs), tuple(outputs), run[0].layer
            )
        )
    return Plan(nodes, plan.kept, plan.wanted)


def _runs(nodes: Sequence[Node], wanted: Collection[Variable]) -> Iterator[list[Node]]:
    """A variable whose gradient is wanted ends a stretch, since that gives gradients only for its inputs."""
    run: list[Node] = []
    for node in nodes:
        if run and (
            obstacle(node) or obstacle(run[-1]) or any(output in wanted for output in run[-1].outputs)
        ):
            yield run
            run = []
        run.append(node)
    if run:
        yield run


@final
class _Parts:
    """A plan's way forward and its way back, as the two parts of one Function."""

    def __init__(
        self, plan: Plan, inputs: Sequence[Variable], outputs: Sequence[Variable], weights: Values
    ) -> None:
        self.plan, self.inputs, self.outputs = plan, inputs, outputs
        own = {variable: weights[variable] for variable in inputs if variable in weights}
        self.fed = [place for place, variable in enumerate(inputs) if variable not in own]
        self.function = Function(self._trace, [inputs[place] for place in self.fed], own, {})

    def _trace(self, context: Context, values: Values) -> Any:
        tracer = context.backend
        assert isinstance(tracer, Tracer)
        trail = self.plan.forward(context, values)
        outputs = [(tracer.result(values[output].rows), values[output].levels) for output in self.outputs]
        tracer.pause()
        seeds: Gradients = {
            output: tracer.empty(values[output].shape, output.dtype)
            for output in self.outputs
            if output in self.plan.flowing
        }
        given = {output: tracer.result(seed) for output, seed in seeds.items()}
        return outputs, given, self.plan.backward(context, trail, seeds)


class Stretch(Op):
    """Nodes that lower. The values that its way back needs wait in an arena of its own."""

    parts: _Parts

    def forward(self, context: Context, *tensors: LoDTensor) -> Result:
        parts = self.parts
        code, known, (outputs, seeds, gradients) = parts.function.prepare(
            context, [tensors[at] for at in parts.fed]
        )
        arena = code.run(known, context.version, 0, NO_ARENA if parts.plan.wanted else None)

        def backward(needs: tuple[bool, ...], *d_outputs: Array | None) -> list[Gradient | None]:
            for output, d_output in zip(parts.outputs, d_outputs, strict=True):
                if output in seeds:
                    seeds[output][...] = 0 if d_output is None else d_output
            code.run(known, context.version, 1, arena)
            return [gradients.get(variable) for variable in parts.inputs]

        return [tensor(*output) for output in outputs], backward
