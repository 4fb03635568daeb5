"""The op that owns a step, and those that prepare its inputs."""

from __future__ import annotations

from lodtrain.graph import Context, Gradient, Op, Reach, Result, Spec, Variable
from lodtrain.graph.compile.tracer import Tracer
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.dropout import row_keys
from lodtrain.ops.recurrent.loop import run_loop
from lodtrain.ops.recurrent.step import Kind, Step
from lodtrain.ops.recurrent.trace import step_obstacle, trace_loop


class Recurrent(Op):
    """Inputs: the sequences to step through, each memory's initial value (None for zeros), the step's inputs.
    An initial value is a row a sequence, or one vector for all.

    Outputs: the step's output at every row, then each memory's last value, a row for each innermost sequence.
    """

    step: Step
    reverse: bool = False

    @property
    def reach(self) -> Reach:
        return "whole" if self.reverse else "past"

    @property
    def reach_note(self) -> str:
        return "runs in reverse, or is bidirectional" if self.reverse else ""

    @property
    def attended(self) -> list[int]:
        first = 1 + len(self.step.memories)
        return [place for place, variable in enumerate(self.step.inputs, first) if variable.lod_level]

    def obstacle(self, *inputs: Variable | None) -> str:
        for node in self.step.plan.nodes:
            if reason := step_obstacle(self.step, node):
                return f"its step has a {type(node.op).__name__}, and {reason}"
        return ""

    def infer(self, x: Variable, *inputs: Variable | None) -> list[Spec]:
        checks.sequences("recurrent", x)
        step = self.step
        starts = [start for start in inputs[: len(step.memories)] if start]
        checks.matrices("recurrent", step.output, *step.nexts, *(own for own in starts if not own.is_vector))
        dtype = checks.floats("recurrent", step.output, *starts)
        lasts = [Spec((-1, memory.width), dtype, checks.one_level_up(x)) for memory in step.memories]
        return [checks.rows_like(x, step.output.width, dtype), *lasts]

    def forward(self, context: Context, x: LoDTensor, *rest: LoDTensor) -> Result:
        backend, step, level = context.backend, self.step, checks.innermost("recurrent", x)
        initial, inputs = (
            rest[: len(step.memories)],
            dict(zip(step.inputs, rest[len(step.memories) :], strict=True)),
        )
        statics = [value for variable, value in inputs.items() if step.kind(variable) is Kind.STATIC]
        counts = [value.shape[0] for value in initial if value and value.rows.ndim == 2]
        for count in counts + [
            value.levels[0].count if value.levels else value.shape[0] for value in statics
        ]:
            if count != level.count:
                raise ValueError(
                    f"recurrent: there are {level.count} sequences, but a value is given for {count}"
                )

        def states(values: list[Array | None]) -> list[Array]:
            made = [backend.empty((level.count, memory.width), step.output.dtype) for memory in step.memories]
            for state, value in zip(made, values, strict=True):
                state[...] = 0 if value is None else value
            return made

        loop = trace_loop if isinstance(backend, Tracer) else run_loop
        lasts = states([value.rows if value else None for value in initial])
        out, run_back = loop(step, context, level, self.reverse, lasts, inputs)

        def backward(
            needs: tuple[bool, ...], d_out: Array | None, *d_lasts: Array | None
        ) -> list[Gradient | None]:
            d_states = states(list(d_lasts))
            d_inputs = run_back(backend.zeros(out.shape, out.dtype) if d_out is None else d_out, d_states)
            d_initial = [
                backend.total(d_state) if start and start.rows.ndim == 1 else d_state
                for start, d_state in zip(initial, d_states, strict=True)
            ]
            return [None, *d_initial, *d_inputs]

        return [tensor(out, x.levels), *(tensor(last, x.levels[:-1]) for last in lasts)], backward


class DropLevels(Op):
    """The same rows without their `count` outermost levels, or without any.

    The rows must be those of the sequences `beside`. Naming the examples' keys keeps the op in a step's loop.
    """

    count: int | None = None
    reach = "row"
    lowers = True

    def infer(self, x: Variable, *_: Variable | None) -> list[Spec]:
        depth = 0 if self.count is None else x.lod_level and x.lod_level - self.count
        return [x.spec._replace(lod_level=depth)]

    def forward(
        self,
        context: Context,
        x: LoDTensor,
        beside: LoDTensor | None = None,
        examples: LoDTensor | None = None,
    ) -> Result:
        if beside:
            checks.shared_levels("recurrent", beside, x)
        levels = () if self.count is None else x.levels[self.count :]
        return [tensor(x.rows, levels)], lambda needs, d_out: [d_out]


class RowKeys(Op):
    """Each row's dropout key. In a step, these stand in for the examples' keys."""

    per_sequence: bool = False
    reach = "row"
    lowers = True

    def infer(self, x: Variable, examples: Variable | None) -> list[Spec]:
        return [Spec((-1, 1), "int64", 0)]

    def forward(self, context: Context, x: LoDTensor, examples: LoDTensor | None) -> Result:
        keys = row_keys(context, x.shape[0], x.levels, examples, self.per_sequence)
        return [tensor(keys[:, None])], None


class RowPerSequence(Op):
    """An empty row for each innermost sequence: something for a coarser value to be repeated along."""

    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        return [Spec((-1, 0), "int64", checks.one_level_up(x))]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        return [tensor(context.backend.empty((x.levels[-1].count, 0), "int64"), x.levels[:-1])], None
