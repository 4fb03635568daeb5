"""A plan bound to a backend: compiled where the backend can, and else run op by op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias, final

from lodtrain.backends import Backend, Rehearsal
from lodtrain.graph.compile.function import Function
from lodtrain.graph.compile.stretches import obstacle, with_stretches
from lodtrain.graph.gradient import add, dense
from lodtrain.graph.op import Context, Uploaded
from lodtrain.graph.plan import Gradients, Plan, Values
from lodtrain.graph.program import Program, Variable
from lodtrain.graph.scope import Scope
from lodtrain.lod import Array, LoDTensor

# Takes the gradients in the caller's place. It is compiled with the plan, under the rules of `Op.lowers`.
Finish: TypeAlias = Callable[[Context, Values, Gradients], None]


@final
class Runner:
    """For feeds that are known to be right. It checks and copies nothing."""

    def __init__(
        self, program: Program, backend: Backend, fetches: Sequence[Variable], wanted: Sequence[Variable] = ()
    ) -> None:
        self.backend = backend
        self._program, self._fetches, self._wanted = program, fetches, wanted
        self._is_vetted = False
        self._targets = program.targets if wanted else []
        ends = [variable for pair in self._targets for variable in pair if variable]
        self.plan = Plan(program.nodes, [*fetches, *ends], wanted)
        self.inputs = [variable for variable in self.plan.sources if not variable.is_parameter]
        self._parameters = [variable for variable in self.plan.sources if variable.is_parameter]
        is_plain = all(variable.dtype in ("float32", "int64") for variable in self.plan.kept)
        self._is_whole = bool(backend.machine) and is_plain and not any(map(obstacle, self.plan.nodes))
        self._bound: tuple[Scope, int] | None = None
        self._weights: Values = {}
        self._arrays: list[Array] | None = None  # those that the compiled forms point at
        self._functions: dict[Finish | None, Function] = {}
        self._mixed = self.plan

    def __call__(
        self,
        feed: Mapping[str, LoDTensor],
        scope: Scope,
        training: bool = False,
        step: int = 0,
        finish: Finish | None = None,
    ) -> tuple[Values, Gradients]:
        """The fetched values and the wanted gradients, in the backend's memory. The feed is on the host."""
        with scope.lock:
            context = self._context(scope, training, step)
            fed = [feed[variable.name] for variable in self.inputs]
            if self._is_whole:
                code, known, result = self._function(finish).prepare(context, fed)
                code.run(known, scope.version)
                return result  # type: ignore[no-any-return]
            uploaded = (Uploaded(self.backend, value.rows, value.levels) for value in fed)
            values = self._weights | dict(zip(self.inputs, uploaded, strict=True))
            return self._run(self._mixed, finish, context, values)

    def prepare(
        self, feed: Mapping[str, LoDTensor], scope: Scope, training: bool, step: int, finish: Finish | None
    ) -> Callable[[], tuple[Values, Gradients]]:
        """A run to make later, on the parameters as they are then. Python may do its part now."""
        if not self._is_whole:
            return partial(self, feed, scope, training, step, finish)
        with scope.lock:
            context = self._context(scope, training, step)
            code, known, result = self._function(finish).prepare(
                context, [feed[fed.name] for fed in self.inputs]
            )

        def run() -> tuple[Values, Gradients]:
            with scope.lock:
                code.run(known, scope.version)
            return result  # type: ignore[no-any-return]

        return run

    def vetted(self, feed: Mapping[str, LoDTensor], scope: Scope) -> Runner:
        """The runner to go on with, once the backend has tried itself on a first feed."""
        if not self._is_vetted:
            with scope.lock:
                self.backend.vet(partial(self._trial, feed, scope))
            self._is_vetted = True
        chosen = self.backend.chosen
        return self if chosen is self.backend else Runner(self._program, chosen, self._fetches, self._wanted)

    def _trial(self, feed: Mapping[str, LoDTensor], scope: Scope, backend: Backend) -> Rehearsal:
        runner, spare = Runner(self._program, backend, self._fetches, self._wanted), scope.spare()

        def results() -> dict[str, Array]:
            values, gradients = runner(feed, spare)
            outputs = [values[fetch].rows for fetch in self._fetches if fetch.dtype.startswith("float")]
            outputs += (dense(backend, gradient) for gradient in gradients.values())
            return {f"output {place}": backend.to_host(rows) for place, rows in enumerate(outputs, 1)}

        return results

    def _context(self, scope: Scope, training: bool, step: int) -> Context:
        if not (self._bound and self._bound[0] is scope and self._bound[1] == scope.version):
            self._bind(scope)
        return Context(
            self.backend, training, self._program.seed, step, False, bool(self._targets), scope.version
        )

    def _bind(self, scope: Scope) -> None:
        self._weights = {parameter: scope.weight(parameter, self.backend) for parameter in self._parameters}
        self._bound = scope, scope.version
        arrays = [weight.rows for weight in self._weights.values()]
        if self._arrays is None or list(map(id, arrays)) != list(map(id, self._arrays)):
            self._arrays, self._functions = arrays, {}
            if self.backend.machine and not self._is_whole:
                self._mixed = with_stretches(self.plan, self._weights)

    def _function(self, finish: Finish | None) -> Function:
        if finish not in self._functions:
            shapes = {given: target.shape for target, given in self._targets if given}
            body = partial(self._run, self.plan, finish)
            self._functions[finish] = Function(body, self.inputs, self._weights, shapes)
        return self._functions[finish]

    def _run(
        self, plan: Plan, finish: Finish | None, context: Context, values: Values
    ) -> tuple[Values, Gradients]:
        trail = plan.forward(context, values)
        gradients = (
            plan.backward(context, trail, self._seeds(context.backend, values)) if self._targets else {}
        )
        if finish:
            finish(context, values, gradients)
        return {fetch: values[fetch] for fetch in self._fetches}, {} if finish else gradients

    def _seeds(self, backend: Backend, values: Values) -> Gradients:
        seeds: Gradients = {}
        for target, given in self._targets:
            seed = values[given].rows if given else backend.full(values[target].shape, 1, target.dtype)
            if seed.shape != values[target].shape:
                raise ValueError(
                    f"the gradient given for {target.name!r} has shape {seed.shape}, "
                    f"not {values[target].shape}"
                )
            seeds[target] = add(backend, seeds[target], seed) if target in seeds else seed
        return seeds
