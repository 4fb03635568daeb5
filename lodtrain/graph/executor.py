"""Running Programs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import final

import numpy as np
from numpy.typing import ArrayLike

from lodtrain import backends
from lodtrain.errors import suggest
from lodtrain.graph.gradient import dense
from lodtrain.graph.program import Program, Variable
from lodtrain.graph.runner import Runner
from lodtrain.graph.scope import Scope
from lodtrain.lod import LoDTensor, tensor

GRADIENT_SUFFIX = "@GRAD"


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
        frozen = tuple(variable.stop_gradient for variable in program.variables.values())
        key = (program, frozen, bool(program.targets), *fetches)
        runner = self._runners.get(key) or self._new_runner(program, fetches)
        fed = {name: _checked(_variable(program, name), value) for name, value in (feed or {}).items()}
        if missing := [variable.name for variable in runner.inputs if variable.name not in fed]:
            raise ValueError(f"the feed lacks {', '.join(map(repr, missing))}")
        scope = self._scope if scope is None else scope
        with scope.lock:
            runner = self._runners[key] = runner.vetted(fed, scope)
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

    def _new_runner(self, program: Program, fetches: list[tuple[Variable, bool]]) -> Runner:
        doubles = any(variable.dtype == "float64" for variable in program.variables.values())
        dtype = "float64" if doubles else "float32"
        if dtype not in self._backends:
            self._backends[dtype] = backends.select(self._device, dtype=dtype)
        variables = [variable for variable, _ in fetches]
        wanted = [variable for variable, is_gradient in fetches if is_gradient]
        return Runner(program, self._backends[dtype], variables, wanted)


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
