"""One training step's loss and gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, final

import numpy as np

from lodtrain import layers
from lodtrain.backends import Backend
from lodtrain.data import Batch
from lodtrain.graph import Context, Runner, Scope, Spec, gradients, program_guard
from lodtrain.graph.plan import Gradients, Values
from lodtrain.graph.runner import Finish
from lodtrain.lod import Array, tensor
from lodtrain.model.build.assembly import State
from lodtrain.model.forward import carried_state, length_error
from lodtrain.model.network import Network

Update: TypeAlias = Callable[[Context, Gradients, Array], None]  # of the gradients and the heads' loss sums


class StepResult(NamedTuple):
    """`sums` and `counts` have an entry for each head."""

    sums: Array  # in the backend's memory, so that a step need not wait for them
    counts: list[int]  # this batch's own
    gradients: Gradients  # by parameter: an array, SparseRows or Products. Absent if nothing reached it
    state: State  # for the next batch of a stream; else empty


@final
class Objective:
    """The loss is the sum over heads of weight * loss sum / count. `parameters` are the trainable ones."""

    def __init__(self, network: Network, backend: Backend, dropout: bool = True) -> None:
        self._assembly, self._backend, program = network.assembly, backend, network.program
        self._dropout = dropout
        self._heads = list(network.heads.values())
        apart = network.shortcut_parameters
        self.parameters = [
            parameter
            for parameter in program.parameters()
            if not parameter.stop_gradient and parameter not in apart
        ]
        if not self.parameters:
            raise network.config.error(
                "every parameter has trainable: false, so nothing would learn", "model"
            )
        if not program.targets:
            with program_guard(program):
                sums = [layers.reduce_sum(head.training_loss) for head in self._heads]
            scalar = Spec((1,), "float32", 0)
            factors = [program.add_variable(f"@factor/{name}", scalar, True) for name in network.heads]
            gradients(sums, [], factors)
        self._sums = [total for total, _ in program.targets]
        self._finishes: dict[Update, Finish] = {}
        self._factors = [factor.name for _, factor in program.targets if factor]
        fetches = [*self._sums, *self._assembly.carried.values()]
        self._runner = Runner(program, backend, fetches, self.parameters)

    def __call__(
        self,
        batch: Batch,
        scope: Scope,
        step: int,
        state: State | None = None,
        counts: Sequence[int] | None = None,
    ) -> StepResult:
        """`step` keys the dropout. `counts` replace the batch's own, if it is a part of a larger one."""
        return self.prepare(batch, scope, step, state, None, counts)()

    def prepare(
        self,
        batch: Batch,
        scope: Scope,
        step: int,
        state: State | None,
        update: Update | None,
        counts: Sequence[int] | None = None,
    ) -> Callable[[], StepResult]:
        """A step to make later. An `update` takes the gradients in the same run, and none are returned."""
        feed = self._assembly.feed(batch, state)
        own = [head.count(feed) for head in self._heads]
        for name, head, count in zip(self._factors, self._heads, counts or own, strict=True):
            feed[name] = tensor(np.array([head.options.weight / max(count, 1)], np.float32))
        try:
            prepared = self._runner.prepare(feed, scope, self._dropout, step, update and self._finish(update))
        except ValueError as error:
            raise length_error(error) from error

        def run() -> StepResult:
            try:
                values, found = prepared()
            except ValueError as error:
                raise length_error(error) from error
            return StepResult(
                self._losses(self._backend, values), own, found, carried_state(self._assembly, values)
            )

        return run

    def _losses(self, backend: Backend, values: Values) -> Array:
        sums = [values[total].rows for total in self._sums]
        return sums[0] if len(sums) == 1 else backend.joined(sums)

    def _finish(self, update: Update) -> Finish:
        """The same object each time, since a runner compiles once for each."""
        return self._finishes.setdefault(
            update,
            lambda context, values, found: update(context, found, self._losses(context.backend, values)),
        )

    def counts(self, batch: Batch) -> list[int]:
        """Each head's count, without running the model."""
        feed = self._assembly.feed(batch)
        return [head.count(feed) for head in self._heads]

    def loss(self, sums: Sequence[float], counts: Sequence[int]) -> float:
        """The loss of a step, or of many from their added-up sums and counts."""
        terms = zip(self._heads, sums, counts, strict=True)
        return float(sum(head.options.weight * total / max(count, 1) for head, total, count in terms))
