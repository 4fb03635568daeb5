"""Running Programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from lodtrain import backends
from lodtrain.backends import Backend
from lodtrain.errors import suggest
from lodtrain.graph.gradient import add, dense
from lodtrain.graph.op import Context, Uploaded
from lodtrain.graph.plan import Gradients, Plan, Values
from lodtrain.graph.program import Program, Variable
from lodtrain.graph.scope import Scope, Weight
from lodtrain.lod import LoDTensor, tensor

GRADIENT_SUFFIX = "@GRAD"


@final
class Runner:
    """A plan bound to a backend, for feeds that are known to be right. It checks and copies nothing."""

    def __init__(
        self, program: Program, backend: Backend, fetches: Sequence[Variable], wanted: Sequence[Variable] = ()
    ) -> None:
        self.backend = backend
        self._seed = program.seed
        self._targets = program.targets if wanted else []
        ends = [variable for pair in self._targets for variable in pair if variable]
        self.plan = Plan(program.nodes, [*fetches, *ends], wanted)
        self.inputs = [variable for variable in self.plan.sources if not variable.is_parameter]
        self._parameters = [variable for variable in self.plan.sources if variable.is_parameter]
        self._scope: Scope | None = None
        self._bound: list[Weight] = []
        self._weights: Values = {}

    def __call__(
        self, feed: Mapping[str, LoDTensor], scope: Scope, training: bool = False, step: int = 0
    ) -> tuple[Values, Gradients]:
        """The fetched values and the wanted gradients, in the backend's memory. The feed is on the host."""
        with scope.lock:
            return self._run(feed, scope, training, step)

    def _run(
        self, feed: Mapping[str, LoDTensor], scope: Scope, training: bool, step: int
    ) -> tuple[Values, Gradients]:
        backend = self.backend
        if scope is not self._scope or any(weight.backend is not backend for weight in self._bound):
            self._bound = [scope.weight(parameter, backend) for parameter in self._parameters]
            self._scope, self._weights = scope, dict(zip(self._parameters, self._bound, strict=True))
        values = self._weights.copy()
        for variable in self.inputs:
            fed = feed[variable.name]
            values[variable] = Uploaded(backend, fed.rows, fed.levels)
        context = Context(backend, training, self._seed, step, differentiating=bool(self._targets))
        trail = self.plan.forward(context, values)
        return values, self.plan.backward(context, trail, self._seeds(values)) if self._targets else {}

    def _seeds(self, values: Values) -> Gradients:
        seeds: Gradients = {}
        for target, given in self._targets:
            seed = values[given].rows if given else self.backend.xp.ones_like(values[target].rows)
            if seed.shape != values[target].shape:
                raise ValueError(
                    f"the gradient given for {target.name!r} has shape {seed.shape}, "
                    f"not {values[target].shape}"
                )
            seeds[target] = add(self.backend, seeds[target], seed) if target in seeds else seed
        return seeds


@final
class Executor:
    """Runs Programs on a device: auto, cpu, cuda or cuda:N."""

    def __init__(self, device: str = "auto") -> None:
        self._device = device
        self._backends = {"float32": backends.select(device)}
        self._runners: dict[tuple[object, ...], Runner] = {}
        self._scope = Scope()
        self._step = 0

    def run(
        self,
        program: Program,
        feed: Mapping[str, LoDTensor | ArrayLike] | None = None,
        fetch_list: Sequence[Variable | str] = (),
        scope: Scope | None = None,
        training: bool = False,
    ) -> list[LoDTensor]:
        """Compute variables, given as such or by name, and gradients, as `name@GRAD`.

        Without a `scope`, parameters live in the Executor. Each run with `training` draws new dropout masks.
        """
        fetches = [_resolve(program, fetch) for fetch in fetch_list]
        runner = self._runner(program, fetches)
        fed = {name: _checked(_variable(program, name), value) for name, value in (feed or {}).items()}
        if missing := [variable.name for variable in runner.inputs if variable.name not in fed]:
            raise ValueError(f"the feed lacks {', '.join(map(repr, missing))}")
        scope = self._scope if scope is None else scope
        with scope.lock:
            for parameter in program.parameters():
                scope.weight(parameter, runner.backend)
            scope.changed()  # the caller may have written to a parameter in place
            values, gradients = runner(fed, scope, training, self._step)
            self._step += training

        results = []
        for variable, is_gradient in fetches:
            rows = values[variable].rows
            if is_gradient:
                reached = variable in gradients
                rows = (
                    dense(runner.backend, gradients[variable])
                    if reached
                    else runner.backend.xp.zeros_like(rows)
                )
            results.append(tensor(runner.backend.to_host(rows).copy(), values[variable].levels))
        return results

    def _runner(self, program: Program, fetches: list[tuple[Variable, bool]]) -> Runner:
        frozen = tuple(variable.stop_gradient for variable in program.variables.values())
        key = (program, frozen, bool(program.targets), *fetches)
        if key not in self._runners:
            doubles = any(variable.dtype == "float64" for variable in program.variables.values())
            dtype = "float64" if doubles else "float32"
            if dtype not in self._backends:
                self._backends[dtype] = backends.select(self._device, dtype=dtype)
            variables = [variable for variable, _ in fetches]
            wanted = [variable for variable, is_gradient in fetches if is_gradient]
            self._runners[key] = Runner(program, self._backends[dtype], variables, wanted)
        return self._runners[key]


def _variable(program: Program, name: str) -> Variable:
    if name not in program.variables:
        known = [other for other in program.variables if not other.startswith("@")]
        raise ValueError(f"the program has no variable {name!r}. {suggest(name, known)}")
    return program.variables[name]


def _resolve(program: Program, fetch: Variable | str) -> tuple[Variable, bool]:
    """The variable that a fetch means, and whether it asks for the gradient."""
    if isinstance(fetch, Variable):
        if fetch.program is not program:
            raise ValueError(f"{fetch.name!r} belongs to another Program")
        return fetch, False
    if not isinstance(fetch, str):
        raise TypeError(f"fetch_list holds variables or names, not {type(fetch).__name__}")
    if fetch.endswith(GRADIENT_SUFFIX) and not program.targets:
        raise ValueError(f"cannot fetch {fetch!r}: call append_backward(loss) first")
    return _variable(program, fetch.removesuffix(GRADIENT_SUFFIX)), fetch.endswith(GRADIENT_SUFFIX)


def _checked(variable: Variable, value: LoDTensor | ArrayLike) -> LoDTensor:
    fed = value if isinstance(value, LoDTensor) else LoDTensor(value)
    where = f"feed {variable.name!r}"
    if variable.is_parameter or any(variable in node.outputs for node in variable.program.nodes):
        raise ValueError(f"{where}: only variables made by layers.data are fed. Parameters go in the scope")
    if fed.rows.size and not np.can_cast(fed.rows.dtype, variable.dtype, "same_kind"):
        raise TypeError(f"{where}: expected {variable.dtype}, got {fed.rows.dtype}")
    sizes = zip(variable.shape, fed.shape, strict=False)
    if len(fed.shape) != len(variable.shape) or any(want not in (-1, got) for want, got in sizes):
        raise ValueError(f"{where}: expected shape {variable.shape}, got {fed.shape}")
    if variable.lod_level not in (None, len(fed.levels)):
        raise ValueError(f"{where}: expected {variable.lod_level} LoD levels, got {len(fed.levels)}")
    rows = np.require(fed.rows, variable.dtype, ["C", "A"])
    if rows.dtype.kind == "i" and rows.dtype != fed.rows.dtype and (rows != fed.rows).any():
        raise ValueError(f"{where}: some values do not fit in {variable.dtype}")
    return tensor(rows, fed.levels)
