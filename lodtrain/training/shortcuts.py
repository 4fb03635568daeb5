"""Fitting the heads' shortcuts before the first step, and mixing them with the network before each scoring.

Both happen on the first rank's CPU. Neither depends on an earlier mix, so a resumed run repeats them exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias, final

import numpy as np

from lodtrain import backends
from lodtrain.data import Batch, Dataset, plan_batches
from lodtrain.errors import log
from lodtrain.graph import Program, Runner, Scope, Variable, dense
from lodtrain.graph.plan import Gradients
from lodtrain.graph.program import with_inputs
from lodtrain.lod import Array, tensor
from lodtrain.model.batching import batch_rows, example_rows, within_memory
from lodtrain.model.build.assembly import Feed
from lodtrain.model.forward import Forward, length_error
from lodtrain.model.heads import Head
from lodtrain.model.memo import Memo
from lodtrain.model.shortcut import Fit, Shortcut
from lodtrain.training.trainer import Trainer

Mix: TypeAlias = tuple[float, float]  # the network's share, and the shortcut's

_MOST_ROWS, _MOST_SCORES = 20_000, 2**22  # of valid, which is plenty to choose two numbers by
_DIRECTIONS = ((1, -1), (-1, 1), (1, 0), (-1, 0), (0, 1), (0, -1))
_STEPS = (1 / 4, 1 / 8, 1 / 16, 1 / 32)
_LARGEST_SHARE = 4.0


@final
class Shortcuts:
    def __init__(self, trainer: Trainer, valid_count: int = 0) -> None:
        self._trainer = trainer
        heads = trainer.network.heads.values()
        self._shortcuts = {head: head.shortcut for head in heads if head.shortcut}
        self._cpu = backends.select("cpu", 1) if self._shortcuts else trainer.backend
        self._runs: dict[Head, tuple[Forward, Runner]] = {}
        costly = [own.features.scores for own in self._shortcuts.values() if own.features.is_costly]
        self.memo = Memo(trainer.network.assembly, trainer.backend, costly, valid_count) if costly else None

    def fit(self) -> None:
        for head, shortcut in self._shortcuts.items():
            self._share(self._fitted, head, shortcut)

    def note_idle_networks(self) -> None:
        """For a run without valid."""
        for head, shortcut in self._shortcuts.items():
            if not self._shares(shortcut)[0]:
                log.info(f"{head.name!r} is its shortcut alone. Set data.valid to mix the network in.")

    def mix(self, valid: Dataset) -> None:
        for head, shortcut in self._shortcuts.items():
            self._share(self._mixed, head, shortcut, valid)

    def mixes(self) -> dict[str, dict[str, float]]:
        """Each head's shares, for a line of metrics."""
        return {
            head.name: dict(zip(("network", "shortcut"), self._shares(shortcut), strict=True))
            for head, shortcut in self._shortcuts.items()
        }

    def _shares(self, shortcut: Shortcut) -> Mix:
        network, own = (self._trainer.scope[share.name].item() for share in shortcut.shares)
        return network, own

    def _share(self, work: Callable[..., Mapping[str, Array]], *arguments: object) -> None:
        """Give every rank the parameters that the first works out."""
        for name, values in self._trainer.ranks.from_first(lambda: work(*arguments)).items():
            self._trainer.scope[name] = values

    def _host_scope(self, parameters: Sequence[Variable]) -> Scope:
        scope = Scope()
        for parameter in parameters:
            scope[parameter.name] = self._trainer.scope[parameter.name]
        return scope

    @np.errstate(all="ignore")
    def _fitted(self, head: Head, shortcut: Shortcut) -> dict[str, Array]:
        trainer, features = self._trainer, shortcut.features
        own = [*features.parameters, *features.settings]
        wanted = [parameter for parameter in features.parameters if not parameter.stop_gradient]
        if not wanted:
            return {}
        log.info(f"Fitting the shortcut of {head.name!r}.")
        scope, assembly = self._host_scope(own), trainer.network.assembly
        runner = Runner(_part(assembly.program, loss=shortcut.loss), self._cpu, [], wanted)
        held = {parameter: scope.weight(parameter, self._cpu).rows for parameter in own}
        parameters = {parameter: values for parameter, values in held.items() if not parameter.stop_gradient}

        def gradients(batch: Batch) -> Gradients:
            scope.changed()
            return runner(assembly.feed(batch), scope, training=True)[1]

        try:
            seed, levels = trainer.config.seed, head.quantile_levels
            by_scores = self._score_gradient(head, shortcut, scope)
            features.fit(
                Fit(trainer.dataset, parameters, gradients, self._cpu, seed, held, levels, by_scores)
            )
        except ValueError as error:
            raise length_error(error) from error
        if not all(np.isfinite(values).all() for values in parameters.values()):
            message = "the shortcut's weights are not finite. Scale the target, or remove this"
            raise head.options.error(message, "shortcut")
        return {parameter.name: values for parameter, values in parameters.items()}

    def _score_gradient(
        self, head: Head, shortcut: Shortcut, scope: Scope
    ) -> Callable[[Array, Array], Array]:
        assembly, fed = self._trainer.network.assembly, shortcut.features.scores
        runner = Runner(_part(assembly.program, [fed], shortcut.loss), self._cpu, [], [fed])

        def gradient(targets: Array, scores: Array) -> Array:
            feed = assembly.feed(Batch({head.field.name: tensor(targets)}, np.arange(len(targets))))
            feed[fed.name] = tensor(scores.astype(np.float32))
            return dense(self._cpu, runner(feed, scope, training=True)[1][fed])

        return gradient

    @np.errstate(all="ignore")
    def _mixed(self, head: Head, shortcut: Shortcut, valid: Dataset) -> dict[str, Array]:
        """The shares with the least loss on valid. Where valid says little, they stay near the first."""
        network, sides = self._trainer.network, [shortcut.network[0], shortcut.alone[0]]
        if head not in self._runs:
            forward = Forward(network.assembly, self._trainer.backend, sides, self.memo)
            self._runs[head] = forward, Runner(_part(network.program, fed=sides), self._cpu, [head.loss])
        forward, runner = self._runs[head]
        feeds = list(self._feeds(forward, sides, valid))
        scope = self._host_scope([variable for variable in runner.plan.sources if variable.is_parameter])

        def loss(mix: Mix) -> float:
            for share, value in zip(shortcut.shares, mix, strict=True):
                scope[share.name] = [value]
            losses = (runner(feed, scope)[0][head.loss].rows.sum(dtype=np.float64) for feed in feeds)
            return float(sum(losses) + np.square(np.subtract(mix, shortcut.first_shares)).sum())

        is_free = [not share.stop_gradient for share in shortcut.shares]
        first, second = np.where(is_free, shortcut.first_shares, self._shares(shortcut)).tolist()
        try:
            best = _least(cache(loss), (first, second), is_free)
        except ValueError as error:
            raise length_error(error) from error
        return {share.name: np.array([value]) for share, value in zip(shortcut.shares, best, strict=True)}

    def _feeds(self, forward: Forward, sides: Sequence[Variable], valid: Dataset) -> Iterator[Feed]:
        """Batches of a bounded sample of valid, each with both sides' scores."""
        trainer, lengths = self._trainer, example_rows(valid)
        plan = plan_batches(valid, batch_tokens=batch_rows(trainer.network), shuffle=(0, 0), lengths=lengths)
        rows = 0
        for _, run in within_memory(lambda examples: forward(valid.take(examples), trainer.scope), plan):
            if run:
                derived = trainer.network.assembly.derivations
                kept = {name: values for name, values in run.feed.items() if name not in derived}
                scores = {side.name: run.host(side) for side in sides}
                yield kept | {name: tensor(own.rows.copy(), own.levels) for name, own in scores.items()}
                rows += len(scores[sides[0].name].rows)
                if rows >= min(_MOST_ROWS, _MOST_SCORES // sides[0].width):
                    return


def _part(program: Program, fed: Collection[Variable] = (), loss: Variable | None = None) -> Program:
    """A view of the program, in which some results are inputs, and with its own backward pass."""
    part = with_inputs(program, fed)
    part.targets = [(loss, None)] if loss else []
    return part


def _least(loss: Callable[[Mix], float], start: Mix, is_free: Sequence[bool]) -> Mix:
    """A compass search, which is enough for a convex loss of two numbers."""
    best = start
    for step in _STEPS:
        before = None
        while best != before:
            before = best
            for direction in _DIRECTIONS:
                first, second = (
                    min(max(share + step * move, 0.0), _LARGEST_SHARE) if free else share
                    for share, move, free in zip(best, direction, is_free, strict=True)
                )
                if loss((first, second)) < loss(best):
                    best = first, second
    return best
