"""Running a built model on a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, final

from lodtrain.backends import Backend
from lodtrain.data import Batch
from lodtrain.errors import UserError, Where
from lodtrain.graph import Runner, Scope, Variable
from lodtrain.graph.plan import Values
from lodtrain.graph.program import with_inputs
from lodtrain.lod import LoDTensor, tensor
from lodtrain.model.build.assembly import Assembly, Feed, State
from lodtrain.model.memo import Memo


class Run(NamedTuple):
    """One batch after a forward pass. A head that searches can run further Programs over `scope`."""

    batch: Batch
    feed: Feed
    values: Values  # in the backend's memory
    state: State
    backend: Backend
    scope: Scope

    def host(self, variable: Variable) -> LoDTensor:
        value = self.values[variable]
        return tensor(self.backend.to_host(value.rows), value.levels)


def length_error(error: ValueError) -> UserError:
    """Building has checked all but the lengths, which only a batch shows."""
    return UserError(
        f"{error}. Sequences that are joined row by row, and a target for each step, must be equally long",
        Where(key="model"),
    )


def carried_state(assembly: Assembly, values: Values) -> State:
    """The carried state stays in the backend's memory, so the next batch needs no copy."""
    return {fed.name: values[last].rows for fed, last in assembly.carried.items()}


@final
class Forward:
    """Computes some variables, without dropout. `fields` names the fields that this takes."""

    def __init__(
        self, assembly: Assembly, backend: Backend, fetches: Sequence[Variable], memo: Memo | None = None
    ) -> None:
        self._assembly, self._memo = assembly, memo
        program = with_inputs(assembly.program, memo.variables) if memo else assembly.program
        self._runner = Runner(program, backend, [*fetches, *assembly.carried.values()])
        read = {variable.name.partition("@")[0] for variable in self._runner.inputs}
        read |= {assembly.fields[name].options.leader or "" for name in read & assembly.fields.keys()}
        self.fields = [name for name in assembly.fields if name in read]

    def __call__(self, batch: Batch, scope: Scope, state: State | None = None) -> Run:
        feed = self._assembly.feed(batch, state)
        try:
            if self._memo:
                self._memo.extend_feed(batch, feed, scope)
            before, self._runner = self._runner, self._runner.vetted(feed, scope)
            if state and self._runner is not before:
                feed |= {name: tensor(before.backend.to_host(feed[name].rows)) for name in state}
            values, _ = self._runner(feed, scope)
        except ValueError as error:
            raise length_error(error) from error
        return Run(batch, feed, values, carried_state(self._assembly, values), self._runner.backend, scope)
