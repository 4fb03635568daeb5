"""Running a step's plan once a time step. It takes any op on any backend, and is the compiled loop's twin."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from lodtrain.graph import Context, Gradient, Variable, dense
from lodtrain.graph.gradient import add
from lodtrain.graph.op import Backward
from lodtrain.graph.plan import Gradients, Values
from lodtrain.lod import Array, Level, LoDTensor, take_levels, tensor
from lodtrain.ops.recurrent.step import Kind, Step


def _prefix(source: LoDTensor, count: int) -> LoDTensor:
    """The first `count` sequences, or rows, as a view."""
    levels = []
    for level in source.levels:
        levels.append(Level(level.offsets[: count + 1]))
        count = levels[-1].total
    return tensor(source.rows[:count], tuple(levels))


def run_loop(
    step: Step, context: Context, level: Level, reverse: bool, states: Sequence[Array], inputs: Values
) -> tuple[Array, Backward]:
    """Returns the output, and turns `states` from initial into last.

    Backward takes the output's gradient and the states', turns those from last into initial likewise,
    and returns the inputs' gradients.
    """
    context, backend, schedule = context._replace(looping=True), context.backend, level.schedule
    ends = list(accumulate(schedule.sizes))
    spans = [slice(end - size, end) for size, end in zip(schedule.sizes, ends, strict=True)]
    order = backend.to_device(schedule.order)
    stepwise = backend.to_device(
        np.concatenate([np.arange(0), *(rows for _, rows in schedule.steps(reverse))])
    )

    # Sorted once, each step's share of every input is a slice.
    places: dict[Variable, Array] = {}
    arranged = dict(inputs)
    for variable, value in inputs.items():
        if step.kind(variable) is Kind.ROW:
            places[variable] = stepwise
            arranged[variable] = tensor(value.rows[stepwise])
        elif step.kind(variable) is Kind.STATIC:
            levels, rows = take_levels(value.levels, schedule.order)
            places[variable] = backend.to_device(rows)
            arranged[variable] = tensor(value.rows[places[variable]], levels)
    rowwise = [variable for variable in inputs if step.kind(variable) is Kind.ROW]
    statics = [variable for variable in inputs if step.kind(variable) is Kind.STATIC]

    out = backend.empty((level.total, step.output.width), step.output.dtype)
    current = [state[order] for state in states]
    lasts = [state.copy() for state in current]
    trails, running = [], dict(arranged)
    for time, (size, span) in enumerate(zip(schedule.sizes, spans, strict=True)):
        if time == 0 or size < schedule.sizes[time - 1]:
            running.update({variable: _prefix(arranged[variable], size) for variable in statics})
        values = running | {variable: tensor(arranged[variable].rows[span]) for variable in rowwise}
        values |= {memory: tensor(state[:size]) for memory, state in zip(step.memories, current, strict=True)}
        trail = step.plan.forward(context, values)
        if context.differentiating:  # with attention, each step's trail is as long as the source
            trails.append(trail)
        out[stepwise[span]] = values[step.output].rows
        current = [values[variable].rows for variable in step.nexts]
        for last, state in zip(lasts, current, strict=True):
            last[:size] = state
    for state, last in zip(states, lasts, strict=True):
        state[order] = last

    def backward(d_out: Array, d_states: Sequence[Array]) -> list[Gradient | None]:
        d_current = [d_state[order] for d_state in d_states]
        d_arranged = {
            variable: backend.zeros(inputs[variable].shape, d_out.dtype)
            for variable in places
            if variable.dtype == d_out.dtype
        }
        totals: Gradients = {}
        for size, span in zip(schedule.sizes[::-1], spans[::-1], strict=True):
            seeds: Gradients = {step.output: d_out[stepwise[span]]}
            for variable, d_state in zip(step.nexts, d_current, strict=True):
                seeds[variable] = d_state[:size].copy()
            found = step.plan.backward(context, trails.pop(), seeds)
            for memory, d_state in zip(step.memories, d_current, strict=True):
                d_state[:size] = dense(backend, found.pop(memory)) if memory in found else 0
            for variable, gradient in found.items():
                if variable in d_arranged:
                    part = dense(backend, gradient)
                    d_arranged[variable][span if variable in rowwise else slice(len(part))] += part
                else:
                    totals[variable] = (
                        add(backend, totals[variable], gradient) if variable in totals else gradient
                    )
        for d_state, d_sorted in zip(d_states, d_current, strict=True):
            d_state[order] = d_sorted
        for variable, d_sorted in d_arranged.items():
            totals[variable] = d_input = backend.empty(d_sorted.shape, d_sorted.dtype)
            d_input[places[variable]] = d_sorted
        return [totals.get(variable) for variable in inputs]

    return out, backward
