"""Parameters, gradients and optimiser slots in flat buffers, so that a step takes few kernel calls."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import final

import numpy as np

from lodtrain.backends import Backend, Update
from lodtrain.graph import Gradient, Scope, SparseRows, Variable, dense
from lodtrain.lod import Array
from lodtrain.training.optim.optimizers import Optimizer

_LINE = 16  # floats in 64 bytes


@final
class NotFinite(ArithmeticError):
    """Says which value is NaN or infinite."""


@final
class Updater:
    """Clips gradients and applies an optimiser to `parameters`, which it moves into one buffer.

    The gradients of `tables` stay outside the gradient buffer, as rows and their ids.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        parameters: Sequence[Variable],
        tables: Collection[Variable],
        scope: Scope,
        backend: Backend,
        clip_norm: float | None = None,
    ) -> None:
        self._optimizer = optimizer
        self._scope = scope
        self._backend = backend
        self._clip_norm = clip_norm
        self._fault = backend.zeros((2,), np.int64)
        self._tables = [it for it in parameters if it in tables]
        self._dense = sorted((it for it in parameters if it not in tables), key=self._rates)
        self._untabled = list(self._dense)
        if backend.fused:  # a GPU fills a whole gradient sooner than it finds the distinct ids
            self._dense, self._tables = self._dense + self._tables, []
        self._spans: dict[Variable, slice] = {}
        end = 0
        for parameter in self._dense + self._tables:
            start, end = end, end + -(-math.prod(parameter.shape) // _LINE) * _LINE
            self._spans[parameter] = slice(start, end)
        self._values = self._buffer(end)
        for parameter in self._spans:
            scope.relocate(parameter, backend, self._view(self._values, parameter))
        self._slots = tuple(self._buffer(end) for _ in optimizer.slots)
        self._gradient = self._buffer(self._spans[self._dense[-1]].stop if self._dense else 0)
        self._gradient_views = {it: self._view(self._gradient, it) for it in self._dense}
        self._runs: list[tuple[tuple[float, float], slice]] = []
        for rates, group in groupby(self._dense, self._rates):
            spans = [self._spans[it] for it in group]
            self._runs.append((rates, slice(spans[0].start, spans[-1].stop)))

    def step(self, gradients: Mapping[Variable, Gradient], rate: float, count: int) -> float:
        """Make the `count`th update, from 1, and return the gradient's norm before clipping.

        A gradient that is absent is zero. If one is not finite, nothing changes.
        """
        backend = self._backend
        self._gather(gradients)
        touched = {table: self._rows(table, gradients.get(table)) for table in self._tables}
        vectors = [self._gradient, *(it.rows.reshape(-1) for it in touched.values())]
        norm = math.sqrt(sum(map(backend.sum_squares, vectors)))
        if not math.isfinite(norm):
            worst = self._worst(self._gradient_views | {table: it.rows for table, it in touched.items()})
            raise NotFinite(f"the gradient of {worst!r} is not finite")
        scale = self._clip_norm / norm if self._clip_norm and norm > self._clip_norm else 1.0

        def numbers(factor: float, decay: float) -> Update:
            return self._optimizer.numbers(rate * factor, decay, count)._replace(gradient_scale=scale)

        for rates, span in self._runs:
            slots = tuple(slot[span] for slot in self._slots)
            backend.update(self._values[span], self._gradient[span], None, slots, numbers(*rates))
        for table, (_, ids, rows) in touched.items():
            slots = tuple(self._view(slot, table) for slot in self._slots)
            backend.update(self._view(self._values, table), rows, ids, slots, numbers(*self._rates(table)))
        self._scope.changed()
        return norm

    def queue(self, gradients: Mapping[Variable, Gradient], rate: float, count: int, losses: Array) -> None:
        """`step` for a GPU. A loss or gradient that is not finite blocks this update and all later ones."""
        assert self._backend.fused
        self._gather(gradients)
        runs = [
            (span.stop, self._optimizer.numbers(rate * factor, decay, count))
            for (factor, decay), span in self._runs
        ]
        self._backend.fused.clip_and_update(
            self._values, self._gradient, self._slots, runs, self._clip_norm, losses, count, self._fault
        )
        self._scope.changed()

    def blocked(self) -> tuple[int, str]:
        """Wait for the queued updates. Gives the first that was blocked, or 0, and by whose gradient."""
        count, place = self._backend.to_host(self._fault).tolist()
        return count, next(it.name for it, span in self._spans.items() if place < span.stop)

    def dense_gradients(self) -> tuple[Array, dict[Variable, Array]]:
        """The buffer for all gradients but the tables', and its views. `step` need not copy those."""
        end = self._spans[self._untabled[-1]].stop if self._untabled else 0
        return self._gradient[:end], {it: self._gradient_views[it] for it in self._untabled}

    def check_finite(self) -> None:
        """A finite gradient can still overflow a parameter or a slot, and those must not be saved."""
        for kind, buffer in zip(("value", *self._optimizer.slots), (self._values, *self._slots), strict=True):
            # Not sum_squares, which finite slots could overflow.
            if not (math.isfinite(buffer.min()) and math.isfinite(buffer.max())):
                worst = self._worst({it: self._view(buffer, it) for it in self._spans})
                raise NotFinite(f"the {kind} of {worst!r} is not finite")

    def suspect(self) -> str:
        """Words on the parameter most likely to be behind a loss that is not finite."""
        name = self._worst({it: self._view(self._values, it) for it in self._spans})
        return f"{name!r} has values up to {abs(self._scope[name]).max():.2g}"

    def slots(self) -> dict[str, Array]:
        """Views of the optimiser's state, as `parameter@slot`."""
        return {
            f"{parameter.name}@{name}": self._view(slot, parameter)
            for parameter in self._spans
            for name, slot in zip(self._optimizer.slots, self._slots, strict=True)
        }

    def _gather(self, gradients: Mapping[Variable, Gradient]) -> None:
        for parameter, view in self._gradient_views.items():
            if parameter in gradients:
                dense(self._backend, gradients[parameter], out=view)
            else:
                view.fill(0)

    def _rates(self, parameter: Variable) -> tuple[float, float]:
        assert parameter.learning
        _, factor, decay = parameter.learning
        return factor, self._optimizer.weight_decay if decay is None else decay

    def _buffer(self, size: int) -> Array:
        """Zeros that start on a cache line. The gaps between views stay zero under every rule."""
        spare = self._backend.zeros((size + _LINE,), np.float32)
        address = spare.ctypes.data if isinstance(spare, np.ndarray) else 0  # a GPU aligns by itself
        start = -(address // spare.itemsize) % _LINE
        return spare[start : start + size]

    def _view(self, buffer: Array, parameter: Variable) -> Array:
        return buffer[self._spans[parameter]][: math.prod(parameter.shape)].reshape(parameter.shape)

    def _rows(self, table: Variable, gradient: Gradient | None) -> SparseRows:
        backend = self._backend
        if isinstance(gradient, SparseRows):
            return gradient.merged(backend)
        rows = backend.zeros((0, table.width), np.float32) if gradient is None else dense(backend, gradient)
        return SparseRows(table.shape, backend.xp.arange(len(rows)), rows)

    def _worst(self, arrays: Mapping[Variable, Array]) -> str:
        def size(parameter: Variable) -> float:
            squares = self._backend.sum_squares(arrays[parameter].reshape(-1))
            return math.inf if math.isnan(squares) else squares

        return max(arrays, key=size).name
