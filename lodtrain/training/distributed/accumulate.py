"""Gradient accumulation: a batch is computed in micro-batches, on several ranks or one after another.

Each micro-batch's loss is divided by the whole batch's counts, so their gradients add up to the batch's.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Batch
from lodtrain.graph import Context, Gradient, Scope, SparseRows, Variable, dense
from lodtrain.graph.gradient import add
from lodtrain.lod import Array, Indices, Levels, flatten, take_levels, tensor
from lodtrain.model import Objective, State
from lodtrain.model.objective import StepResult, Update
from lodtrain.training.distributed.ranks import Ranks
from lodtrain.training.optim.updater import Updater


class _Report(NamedTuple):
    """What a rank tells the others beside its dense gradients. All of it is on the host."""

    sums: list[Array]  # for each micro-batch
    states: list[tuple[Indices, State]]  # each micro-batch's places in the batch, and their state
    rows: dict[str, tuple[Array, Array]]  # by table: the ids that were reached, and their gradients


@final
class GradientAccumulator:
    """Stands in for an Objective. Every rank gives it the whole batch and state, and gets the whole result.

    So any rank can save a checkpoint that suits any number of ranks.
    """

    def __init__(
        self, objective: Objective, updater: Updater, backend: Backend, ranks: Ranks, micro_batches: int
    ) -> None:
        self._objective = objective
        self._backend = backend
        self._ranks = ranks
        self._micro_batches = micro_batches  # on each rank
        self._buffer, self._views = updater.dense_gradients()
        self._tables = [table for table in objective.parameters if table not in self._views]

    def prepare(
        self, batch: Batch, scope: Scope, step: int, state: State, update: Update | None
    ) -> Callable[[], StepResult]:
        return partial(self._step, batch, scope, step, state, update)

    def _step(self, batch: Batch, scope: Scope, step: int, state: State, update: Update | None) -> StepResult:
        backend, ranks = self._backend, self._ranks
        counts = self._objective.counts(batch)
        own = self._compute(batch, scope, step, state, counts)
        if ranks.count > 1:
            on_host = backend.to_host(self._buffer)
            ranks.add(on_host)
            if on_host is not self._buffer:
                self._buffer[...] = backend.to_device(on_host)
        reports = ranks.gather(own)
        gradients: dict[Variable, Gradient] = dict(self._views)
        for table in self._tables:
            if found := [report.rows[table.name] for report in reports if table.name in report.rows]:
                ids, rows = (backend.to_device(np.concatenate(arrays)) for arrays in zip(*found, strict=True))
                gradients[table] = SparseRows(table.shape, ids, rows)
        sums = np.array([sums for report in reports for sums in report.sums], np.float64).sum(axis=0)
        places, states = zip(*(pair for report in reports for pair in report.states), strict=True)
        order = np.concatenate(places).argsort()
        carried = {name: np.concatenate([part[name] for part in states])[order] for name in states[0]}
        result = StepResult(backend.to_device(sums), counts, gradients, carried)
        if update:
            update(Context(backend, step=step), gradients, result.sums)
        return result

    def _compute(self, batch: Batch, scope: Scope, step: int, state: State, counts: list[int]) -> _Report:
        """This rank's micro-batches. Their dense gradients add up in the buffer."""
        backend, report, sizes = self._backend, _Report([], [], {}), _sizes(batch)
        share = partition(sizes, self._ranks.count)[self._ranks.index]
        reached: dict[Variable, list[Gradient]] = {table: [] for table in self._tables}
        unwritten = dict(self._views)
        for group in partition(sizes[share], min(self._micro_batches, len(share))):
            if not len(group):
                continue
            places = share[group]
            carried = {name: rows[places] for name, rows in state.items()}
            done = self._objective(micro_batch(batch, places), scope, step, carried, counts)
            report.sums.append(backend.to_host(done.sums))
            report.states.append((places, {name: backend.to_host(rows) for name, rows in done.state.items()}))
            for parameter, gradient in done.gradients.items():
                if parameter in reached:
                    reached[parameter].append(gradient)
                elif parameter in unwritten:
                    dense(backend, gradient, out=unwritten.pop(parameter))
                else:
                    self._views[parameter] += dense(backend, gradient)
            del done  # its activations must not wait through the next micro-batch
        for view in unwritten.values():
            view.fill(0)
        for table, found in reached.items():
            if found:
                report.rows[table.name] = self._as_rows(reduce(partial(add, backend), found))
        return report

    def _as_rows(self, gradient: Gradient) -> tuple[Array, Array]:
        backend = self._backend
        if isinstance(gradient, SparseRows):
            _, ids, rows = gradient.merged(backend)
            return backend.to_host(ids), backend.to_host(rows)
        return np.arange(gradient.shape[0]), backend.to_host(dense(backend, gradient))


def partition(sizes: Indices, count: int) -> list[Indices]:
    """The places of `sizes`, in groups of about equal sum: the largest first, each to the lightest group."""
    if count == 1:
        return [np.arange(len(sizes))]
    loads, owners = [(0, group) for group in range(count)], np.empty(len(sizes), np.int64)
    order = np.argsort(-sizes, kind="stable")
    for place, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, group = loads[0]
        owners[place] = group
        heapq.heapreplace(loads, (load + size, group))
    return [np.flatnonzero(owners == group) for group in range(count)]


def _sizes(batch: Batch) -> Indices:
    """Each example's rows in all its sequences, and one so that empty examples are spread evenly too."""
    lengths = (flatten(field.levels).lengths for field in batch.feed.values() if field.levels)
    return sum(lengths, np.ones(len(batch.examples), np.int64))


def micro_batch(batch: Batch, places: Indices) -> Batch:
    taken: dict[Levels, tuple[Levels, Indices]] = {}  # fields go on sharing their levels
    feed, missed = {}, {}
    for name, values in batch.feed.items():
        if values.levels not in taken:
            taken[values.levels] = take_levels(values.levels, places)
        levels, rows = taken[values.levels]
        feed[name] = tensor(values.rows[rows], levels)
        if name in batch.missed:
            missed[name] = batch.missed[name][rows]
    return Batch(feed, batch.examples[places], batch.unseen, missed)
