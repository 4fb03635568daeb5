"""A step as a compiled loop: its plan is traced forward and back, on the rows that a step reaches."""

from __future__ import annotations

from collections.abc import Sequence

from lodtrain.graph import Context, Gradient, Node, Variable, dense
from lodtrain.graph.compile.stretches import obstacle
from lodtrain.graph.compile.tracer import Tracer, all_steps, by_row, by_sequence
from lodtrain.graph.op import Backward
from lodtrain.graph.plan import Gradients, Values
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.ops.attention import Attend
from lodtrain.ops.loss import WideCrossEntropy
from lodtrain.ops.recurrent.step import Kind, Step


def step_obstacle(step: Step, node: Node) -> str:
    """Why a node of a step cannot be in a compiled loop, or nothing."""
    own = [variable for place, variable in enumerate(node.inputs) if place not in node.op.attended]
    rows = [
        variable
        for variable in (*own, *node.outputs)
        if variable and step.kind(variable) is not Kind.CONSTANT
    ]
    if not (node.op.rowwise or isinstance(node.op, Attend)) or any(variable.lod_level for variable in rows):
        return "it works on whole sequences"
    if any(len(variable.shape) != 2 for variable in rows):
        return "it has a value that is no matrix"
    if isinstance(node.op, WideCrossEntropy):
        return "its kernel has blocks of its own. Take the loss after the loop"
    return obstacle(node)


def trace_loop(
    step: Step, context: Context, level: Level, reverse: bool, states: Sequence[Array], inputs: Values
) -> tuple[Array, Backward]:
    """As `run_loop`."""
    context, tracer = context._replace(looping=True), context.backend
    assert isinstance(tracer, Tracer)
    time = tracer.time(level)

    def is_row_a_sequence(variable: Variable) -> bool:
        return step.kind(variable) is Kind.STATIC and not inputs[variable].levels

    def seen(variable: Variable, value: LoDTensor) -> LoDTensor:
        if step.kind(variable) is Kind.ROW:
            return tensor(by_row(time, value.rows))
        return tensor(by_sequence(time, value.rows).copy()) if is_row_a_sequence(variable) else value

    with tracer.looping(time, level, reverse, backward=False):
        values = {variable: seen(variable, value) for variable, value in inputs.items()}
        for memory, state in zip(step.memories, states, strict=True):
            values[memory] = tensor(by_sequence(time, state).copy())
        trail = step.plan.forward(context, values)
        out = all_steps(level, values[step.output].rows)
        for variable, state in zip(step.nexts, states, strict=True):
            by_sequence(time, state)[...] = values[variable].rows

    def backward(d_out: Array, d_states: Sequence[Array]) -> list[Gradient | None]:
        with tracer.looping(time, level, reverse, backward=True):
            seeds: Gradients = {step.output: by_row(time, d_out)}
            for variable, d_state in zip(step.nexts, d_states, strict=True):
                seeds[variable] = by_sequence(time, d_state).copy()
            found = step.plan.backward(context, trail, seeds)
            for memory, d_state in zip(step.memories, d_states, strict=True):
                by_sequence(time, d_state)[...] = dense(tracer, found.pop(memory)) if memory in found else 0
            for variable, gradient in found.items():
                if step.kind(variable) is Kind.ROW:
                    found[variable] = all_steps(level, gradient)
                elif is_row_a_sequence(variable):
                    found[variable] = tracer.zeros(inputs[variable].shape, d_out.dtype)
                    total = by_sequence(time, found[variable])
                    total += gradient
        return [found.get(variable) for variable in inputs]

    return out, backward
