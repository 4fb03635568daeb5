"""Parameters, gradients and optimiser slots in flat buffers, so that a step takes few kernel calls."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, final

import numpy as np

from lodtrain.backends import Backend, Segment, Update
from lodtrain.graph import Context, Gradient, Scope, SparseRows, Variable, dense
from lodtrain.lod import Array
from lodtrain.training.optim.optimizers import Optimizer

_CACHE_LINE = 16  # floats; each parameter starts on one


@final
class NotFinite(ArithmeticError):
    """Says which value is NaN or infinite."""


class Fault(NamedTuple):
    """The first update that was blocked."""

    number: int
    culprit: str  # what was not finite, as an error names it


@final
class Updater:
    """Clips gradients and applies an optimiser to `parameters`, which it moves into one buffer.

    The gradients of `tables` stay outside the gradient buffer, as rows and their ids, if the backend takes
    them so. `norm` holds the latest gradient's norm before clipping, in the backend's memory.
    `rate_at` gives the learning rate of a step, counted from 0.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        parameters: Sequence[Variable],
        tables: Collection[Variable],
        scope: Scope,
        backend: Backend,
        rate_at: Callable[[int], float],
        clip_norm: float | None = None,
    ) -> None:
        self._optimizer = optimizer
        self._scope = scope
        self._backend = backend
        self._clip_norm = clip_norm
        self._rate_at = rate_at
        self._fault = backend.zeros((2,), np.int64)
        self.norm = backend.zeros((1,), np.float64)
        # Sorting lets parameters of equal rates share a segment. Tables come last, for `dense_gradients`.
        self._weights = sorted((weight for weight in parameters if weight not in tables), key=self._rates)
        own_tables = [table for table in parameters if table in tables]
        self._sparse = own_tables if backend.takes_sparse_rows else []
        self._spans = _lay_out(self._weights + own_tables)
        buffered = [parameter for parameter in self._spans if parameter not in self._sparse]

        # The gaps between parameters start as zeros, and stay so under every rule.
        size = self._end_of(list(self._spans))
        self._values = _zeros(backend, size)
        for parameter in self._spans:
            scope.relocate(parameter, backend, self._view(self._values, parameter))
        self._slots = {name: _zeros(backend, size) for name in optimizer.rule.slots}
        self._gradient = _zeros(backend, self._end_of(buffered))
        self._gradient_views = {parameter: self._view(self._gradient, parameter) for parameter in buffered}
        self._groups: list[tuple[tuple[float, float], slice]] = []
        for rates, group in groupby(buffered, self._rates):
            spans = [self._spans[parameter] for parameter in group]
            self._groups.append((rates, slice(spans[0].start, spans[-1].stop)))

    def apply(self, context: Context, gradients: Mapping[Variable, Gradient], losses: Array) -> None:
        """Make or queue the update of `context.step`. A gradient that is absent is zero.

        It can be compiled with the plan of the gradients, so the caller must call `Scope.changed`.
        A loss or gradient that is not finite blocks this update and all later ones, and `fault` tells of it.
        """
        backend, step = context.backend, context.step
        gradient = backend.resident(self._gradient)
        for parameter, view in self._gradient_views.items():
            if parameter in gradients:
                dense(backend, gradients[parameter], out=backend.resident(view))
            else:
                backend.resident(view).fill(0)
        segments = [
            Segment(span.start, span.stop, backend.tabulate(self._update, step, *rates))
            for rates, span in self._groups
        ]
        for table in self._sparse:
            span, update = self._entries(table), backend.tabulate(self._update, step, *self._rates(table))
            segments.append(
                Segment(span.start, span.stop, update, *_rows(backend, table, gradients.get(table)))
            )
        values, fault, norm, *slots = map(
            backend.resident, (self._values, self._fault, self.norm, *self._slots.values())
        )
        count = backend.tabulate(operator.add, step, 1)
        backend.clip_and_update(
            values, gradient, slots, segments, self._clip_norm, losses, count, fault, norm
        )

    def _update(self, step: int, factor: float, decay: float) -> Update:
        return self._optimizer.update(self._rate_at(step) * factor, decay, step + 1)

    def fault(self) -> Fault | None:
        """Wait for the updates that are queued, and tell of one that was blocked."""
        count, place = self._backend.to_host(self._fault).tolist()
        if not count:
            return None
        if place < 0:
            return Fault(count, "the loss")
        name = next(parameter.name for parameter, span in self._spans.items() if place < span.stop)
        return Fault(count, f"the gradient of {name!r}")

    def dense_gradients(self) -> tuple[Array, dict[Variable, Array]]:
        """The buffer for all gradients but the tables', and its views. `apply` need not copy those."""
        views = {weight: self._gradient_views[weight] for weight in self._weights}
        return self._gradient[: self._end_of(self._weights)], views

    def check_finite(self) -> None:
        """A finite gradient can still overflow a parameter or a slot, and those must not be saved."""
        for kind, buffer in {"value": self._values, **self._slots}.items():
            if not (math.isfinite(buffer.min()) and math.isfinite(buffer.max())):
                raise NotFinite(f"the {kind} of {self._largest(buffer)!r} is not finite")

    def suspect(self) -> str:
        """For an error: the parameter most likely to be behind a loss that is not finite."""
        name = self._largest(self._values)
        return f"{name!r} has values up to {abs(self._scope[name]).max():.2g}"

    def slots(self) -> dict[str, Array]:
        """Views of the optimiser's state, as `parameter@slot`."""
        return {
            f"{parameter.name}@{name}": self._view(slot, parameter)
            for parameter in self._spans
            for name, slot in self._slots.items()
        }

    def _rates(self, parameter: Variable) -> tuple[float, float]:
        """Its factor on the learning rate, and its weight decay."""
        assert parameter.learning
        _, factor, decay = parameter.learning
        return factor, self._optimizer.weight_decay if decay is None else decay

    def _end_of(self, parameters: Sequence[Variable]) -> int:
        return self._spans[parameters[-1]].stop if parameters else 0

    def _entries(self, parameter: Variable) -> slice:
        """A parameter's span without the gap after it."""
        start = self._spans[parameter].start
        return slice(start, start + math.prod(parameter.shape))

    def _view(self, buffer: Array, parameter: Variable) -> Array:
        return buffer[self._entries(parameter)].reshape(parameter.shape)

    def _largest(self, buffer: Array) -> str:
        """The name of the parameter whose part of `buffer` has the largest norm. NaN counts as infinite."""

        def size(parameter: Variable) -> float:
            entries = self._backend.to_host(buffer[self._entries(parameter)])
            squares = float(np.einsum("i,i->", entries, entries, dtype=np.float64))
            return math.inf if math.isnan(squares) else squares

        return max(self._spans, key=size).name


def _zeros(backend: Backend, size: int) -> Array:
    buffer = backend.aligned(size)
    buffer.fill(0)
    return buffer


def _rows(backend: Backend, table: Variable, gradient: Gradient | None) -> tuple[Array, Array]:
    """A table's gradient, as ids and their rows."""
    if isinstance(gradient, SparseRows):
        return gradient.ids, gradient.rows
    rows = backend.zeros((0, table.width), np.float32) if gradient is None else dense(backend, gradient)
    return backend.tabulate(np.arange, rows.shape[0]), rows


def _lay_out(parameters: Sequence[Variable]) -> dict[Variable, slice]:
    """Each parameter's span of a flat buffer, in whole cache lines."""
    spans, start = {}, 0
    for parameter in parameters:
        end = start + math.ceil(math.prod(parameter.shape) / _CACHE_LINE) * _CACHE_LINE
        spans[parameter], start = slice(start, end), end
    return spans
