"""Running Programs. Each is lowered to the engine once for each kind of feed and list of fetches."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, final
from weakref import WeakKeyDictionary

import numpy as np

from lodtrain import backends, graph, lod
from lodtrain.fluid.core import CPUPlace, LoDTensor, Place, Scope, lod_tensor
from lodtrain.fluid.framework import GRAD, Program, Value, Variable, default_main_program, dtype_name, name_of
from lodtrain.fluid.operators import listed, lowering, needed, replay, stops_gradient
from lodtrain.fluid.refusal import refuse_arguments, refuse_others
from lodtrain.graph.program import Learning
from lodtrain.layers.initializers import Constant
from lodtrain.ops import checks

__all__ = ["Executor", "global_scope", "scope_guard"]
__getattr__ = refuse_others(__name__, __all__)

_MOST_PLANS = 64  # for each program
_scopes = [Scope()]


def global_scope() -> Scope:
    return _scopes[-1]


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


@final
class Executor:
    def __init__(self, place: Place | None = None) -> None:
        self.place = place or CPUPlace()
        self._backends: dict[str, backends.Backend] = {}
        self._plans: WeakKeyDictionary[Program, dict[object, _Plan]] = WeakKeyDictionary()
        self._step = 0  # keys the dropout masks

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """Run the initialisers, whatever the fetched and persistable variables need, and the optimisers."""
        refuse_arguments("Executor.run", **{"return_merged=False": not return_merged}, use_prune=use_prune)
        program, scope = program or default_main_program(), scope or global_scope()
        block = program.global_block()
        for name, initializer in program.initializers.items():
            scope.var(name).set(initializer(block.var(name), program.random_seed))
        fed = {}
        for name, value in (feed or {}).items():
            if block.has_var(name):
                fed[name] = _fed(block.var(name), value)
            else:
                warnings.warn(f"the program has no variable {name!r}, so its feed is not used", stacklevel=2)
        fetches = [name_of(fetch) for entry in listed(fetch_list or []) for fetch in listed(entry)]
        self._step += 1
        found = self._plan(program, fed, fetches).run(fed, scope, self._step)
        results = [found[name] for name in fetches]
        return [value.rows if return_numpy else lod_tensor(value.rows, value.lod) for value in results]

    def close(self) -> None:
        self._plans.clear()

    def _plan(self, program: Program, fed: Mapping[str, lod.LoDTensor], fetches: Sequence[str]) -> _Plan:
        block, plans = program.global_block(), self._plans.setdefault(program, {})
        specs = {name: _spec(block.var(name), value) for name, value in fed.items()}
        flags = tuple((variable.stop_gradient, variable.persistable) for variable in block.vars.values())
        state = len(block.ops), program.loss, program.updates, program.random_seed, flags
        key = state, tuple(fetches), frozenset(specs.items())
        if key not in plans:
            if len(plans) == _MOST_PLANS:
                plans.clear()
            dtypes = {spec.dtype for spec in (*(own.spec for own in block.vars.values()), *specs.values())}
            dtype = "float64" if "float64" in dtypes else "float32"
            if dtype not in self._backends:
                self._backends[dtype] = backends.select(self.place.name, dtype=dtype)
            plans[key] = _Plan(program, specs, fetches, self._backends[dtype])
        return plans[key]


def _fed(variable: Variable, value: Any) -> lod.LoDTensor:
    is_typed = isinstance(value, LoDTensor | np.ndarray)
    rows = np.require(np.atleast_1d(value), None if is_typed else variable.dtype, ["C", "A"])
    if variable.checks_feed and not (
        checks.fits(variable.shape, rows.shape) and rows.dtype == variable.dtype
    ):
        raise ValueError(f"the feed for {variable} is {rows.dtype} {rows.shape}")
    try:
        return lod.LoDTensor(rows, value.lod() if isinstance(value, LoDTensor) else ())
    except ValueError as error:
        raise ValueError(f"feed {variable.name!r}: {error}") from None


def _spec(variable: Variable, value: lod.LoDTensor) -> graph.Spec:
    """What is fed, with -1 for each size that may be another in the next run."""
    declared = variable.shape if len(variable.shape) == len(value.shape) else (-1, *value.shape[1:])
    shape = [-1 if own == -1 else size for own, size in zip(declared, value.shape, strict=True)]
    if value.levels or shape[0] != declared[0]:
        shape[0] = -1
    return graph.Spec(tuple(shape), dtype_name(value.rows.dtype), len(value.levels))


@final
class _Plan:
    """A Program on the engine."""

    def __init__(
        self,
        program: Program,
        fed: Mapping[str, graph.Spec],
        fetches: Sequence[str],
        backend: backends.Backend,
    ) -> None:
        block, self._updates, self._training = program.global_block(), program.updates, not program.is_test
        written = [name for one in block.ops for name in one.outputs]
        self._persistable = [name for name in (*fed, *written) if block.var(name).persistable]
        asked = [block.var(name).name for name in (*fetches, *self._persistable)]
        is_given = {*fed, *written}
        self._gradients = [name for name in asked if name.endswith(GRAD) and name not in is_given]
        self._results = [name for name in asked if name not in self._gradients]
        wanted = [name.removesuffix(GRAD) for name in self._gradients]
        fetched = [*self._results, *wanted, *(update.rate for update in self._updates)]
        wanted += [name for update in self._updates for name in update.parameters]
        if wanted and not program.loss:
            raise ValueError(f"cannot fetch {self._gradients[0]!r}: call append_backward(loss) first")
        ends = [program.loss] if wanted and program.loss else []
        operators, sources = needed(block.ops, [*fetched, *wanted, *ends])
        self._stored = [name for name in sources if name not in fed]
        self._stored += [name for update in self._updates for name in update.state]

        with lowering(block, wanted) as engine:
            self._sources = {name: _source(block.var(name), fed) for name in (*sources, *self._stored)}
            self._values = replay(operators, self._sources)
        engine.targets = [(self._values[name], None) for name in ends]
        self._runner = graph.Runner(
            engine, backend, *([self._values[name] for name in names] for names in (fetched, wanted))
        )

    def run(self, fed: Mapping[str, lod.LoDTensor], scope: Scope, step: int) -> dict[str, lod.LoDTensor]:
        """The fetched values, on the host."""
        backend, weights = self._runner.backend, scope.weights
        if missing := set(self._stored).difference(weights):
            raise RuntimeError(f"{min(missing)!r} has no value. Run the startup program, or load it, first")
        with weights.lock:
            values, gradients = self._runner(fed, weights, self._training, step)

            def gradient(name: str) -> graph.Gradient:
                own = self._values[name]
                if own in gradients:
                    return gradients[own]
                return backend.zeros(values[own].shape if own in values else own.shape, own.dtype)

            def on_host(name: str) -> lod.LoDTensor:
                source = name.removesuffix(GRAD) if name in self._gradients else name
                value = values[self._values[source]]
                rows = value.rows if source == name else graph.dense(backend, gradient(source))
                return lod.tensor(backend.to_host(rows).copy(), value.levels)

            def held(name: str) -> lod.Array:
                return weights.weight(self._sources[name], backend).rows

            found = {name: on_host(name) for name in (*self._results, *self._gradients)}
            for update in self._updates:
                own = {name: gradient(name) for name in update.parameters}
                update.apply(backend, on_host(update.rate).rows.item(), own, held)
                weights.changed()
                changed = found.keys() & {*update.parameters, *update.state}
                found |= {name: lod.tensor(weights[name].copy()) for name in changed}
            for name in self._persistable:
                scope.var(name).set(found[name].rows)
                scope.var(name).set_lod(found[name].lod)
        return found


def _source(variable: Variable, fed: Mapping[str, graph.Spec]) -> Value:
    """The engine's variable for one that is fed, or held in the scope."""
    engine, name = graph.current_program(), variable.name
    if name in fed:
        value = engine.add_variable(name, fed[name], stops_gradient(variable))
        value.is_constant = value.shape == (1,)  # a single number is the same for every sequence
        return value
    if variable.persistable:
        spec = variable.spec._replace(lod_level=0)
        return engine.add_parameter(name, spec, Learning(Constant()), not stops_gradient(variable))
    if name.endswith(GRAD):
        raise NotImplementedError(f"lodtrain.fluid fetches gradients, but no layer can read {name!r}")
    raise ValueError(f"the feed lacks {name!r}. If it is made in an RNN's step, only an `output` leaves that")
