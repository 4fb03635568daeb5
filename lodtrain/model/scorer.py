"""Scoring a dataset, from added-up counts, so that batching cannot change a score."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Dataset, Lanes
from lodtrain.errors import UserError, log
from lodtrain.graph import Scope
from lodtrain.lod import Indices
from lodtrain.model.batching import TOO_LARGE, batch_rows, plan_within, within_memory
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads import Head
from lodtrain.model.memo import Memo
from lodtrain.model.metrics import Metric, Tally, ratio, score
from lodtrain.model.network import Network

T = TypeVar("T")

_ALONE = "@shortcut"


class ProcessGroup(Protocol):
    """Processes that score one dataset between them."""

    index: int
    count: int

    def gather(self, value: T) -> list[T]: ...


def flat_scores(result: Mapping[str, Any]) -> dict[str, float]:
    """A Scorer's result, by the names that `monitor` takes."""
    return {"loss": float(result["loss"]), **_flattened(result["metrics"])}


def shortcut_scores(result: Mapping[str, Any]) -> dict[str, float]:
    """Likewise, those of the shortcuts alone."""
    return _flattened(result.get("shortcut", {}))


def _flattened(heads: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    return {f"{head}.{name}": float(value) for head, found in heads.items() for name, value in found.items()}


class _Subject(NamedTuple):
    """What is scored: a head, or its shortcut alone."""

    head: Head
    is_alone: bool = False

    def view(self, run: Run) -> Run:
        return self.head.shortcut.without_network(run) if self.is_alone and self.head.shortcut else run


@final
class Scorer:
    """If the `monitor` is a metric of one class, that joins the others."""

    def __init__(
        self,
        network: Network,
        backend: Backend,
        group: ProcessGroup | None = None,
        monitor: str | None = None,
        memo: Memo | None = None,
    ) -> None:
        self._monitor = monitor
        self._network = network
        self._group = group
        fetches = [variable for head in network.heads.values() for variable in (head.loss, *head.outputs)]
        self._subjects = {name: _Subject(head) for name, head in network.heads.items()}
        for name, head in network.heads.items():
            if head.shortcut:
                self._subjects[name + _ALONE] = _Subject(head, is_alone=True)
                fetches += head.shortcut.alone
        self._forward = Forward(network.assembly, backend, fetches, memo)

    def __call__(
        self, dataset: Dataset, scope: Scope, batch_size: int | None = None, details: bool = False
    ) -> dict[str, Any]:
        """{"examples", "loss", "metrics": {head: {name: value}}}, and on request "details": {head: ...}.

        "shortcut" is like "metrics", for the shortcuts alone, if there are any.
        A stream is read in one lane, `batch_size` tokens at a time. An example that does not fit in memory
        is left out of the scores, and named in the log and under "unscored".
        """
        if not len(dataset):
            raise UserError("there are no examples to score")
        heads, rows = self._network.heads, batch_rows(self._network)
        index, count = (self._group.index, self._group.count) if self._group else (0, 1)
        if dataset.stream:  # each batch needs the state of the one before, so it cannot be shared
            own = {} if index else self._count_stream(dataset, scope, batch_size or rows)
        else:
            own = self._count_batches(dataset, scope, plan_within(dataset, rows, batch_size)[index::count])
        batches = own.pop("batches", [])
        total = self._gathered(own)
        unscored = self._name_unscored(dataset, sorted(total.get("unscored", ())))
        tallies = total["tallies"]
        self._count_again(dataset, scope, batches, tallies)
        losses = (head.options.weight * ratio(*total["losses"][name]) for name, head in heads.items())
        scores = {
            key: score(self._metrics(head), tallies[key])
            | score(head.custom_metrics, total["answers"].get(key, {}))
            for key, (head, _) in self._subjects.items()
        }
        result: dict[str, Any] = {
            "examples": len(dataset) - len(unscored),
            "loss": sum(losses),
            "metrics": {name: scores[name] for name in heads},
        }
        if alone := {name: scores[name + _ALONE] for name, head in heads.items() if head.shortcut}:
            result["shortcut"] = alone
        if details:
            result["details"] = {name: head.details(tallies[name]) for name, head in heads.items()}
            for name in alone:
                result["details"][name]["baselines"]["shortcut"] = alone[name]
        return result | ({"unscored": unscored} if unscored else {})

    def tune(self, valid: Dataset, scope: Scope, batch_size: int | None = None) -> None:
        """Let the heads choose their temperatures and thresholds."""
        heads = {name: head for name, head in self._network.heads.items() if head.options.tuned_option}
        if not heads:
            return

        def count(examples: Indices) -> Tally:
            run = self._forward(valid.take(examples), scope)
            return {name: head.tuning_tally(run) for name, head in heads.items()}

        index, ranks = (self._group.index, self._group.count) if self._group else (0, 1)
        total: Tally = {}
        for _, counted in within_memory(
            count, plan_within(valid, batch_rows(self._network), batch_size)[index::ranks]
        ):
            _add(total, counted or {})
        for name, tally in self._gathered(total).items():
            heads[name].statistics = heads[name].statistics | heads[name].tune(tally)

    def _metrics(self, head: Head) -> list[Metric]:
        of_classes = head.class_metrics() if self._monitor else []
        return [*head.metrics, *(own for own in of_classes if f"{head.name}.{own.name}" == self._monitor)]

    def _count(self, run: Run, by_row: bool = False) -> Tally:
        """Each head's tally, its loss as a sum and a count, and its answers if a metric needs them."""
        heads, losses = self._network.heads, {}
        for name, head in heads.items():
            rows = run.host(head.loss).rows
            losses[name] = np.array(
                [rows.sum(dtype=np.float64), len(rows) if by_row else head.count(run.feed)]
            )
        tallies, answers = {}, {}
        for key, subject in self._subjects.items():
            head, own = subject.head, subject.view(run)
            tallies[key] = head.tally(own)
            if head.custom_metrics:
                answers[key] = {
                    "predictions": head.records(own, None),
                    "truths": head.field.values(run.batch),
                }
        return {"losses": losses, "tallies": tallies, "answers": answers}

    def _count_stream(self, dataset: Dataset, scope: Scope, tokens: int) -> Tally:
        total: Tally = {}
        state = None
        for batch in Lanes(dataset, 1, tokens):
            run = self._forward(batch, scope, state)
            state = run.state
            _add(total, self._count(run, by_row=True))
        return total

    def _count_batches(self, dataset: Dataset, scope: Scope, plan: Iterable[Indices]) -> Tally:
        """With the `batches` that were run, and the examples that stay `unscored`."""

        def count(examples: Indices) -> Tally:
            return self._count(self._forward(dataset.take(examples), scope)) | {"batches": [examples]}

        total: Tally = {}
        for examples, counted in within_memory(count, plan):
            _add(total, counted or {"unscored": examples.tolist()})
        return total

    def _count_again(
        self, dataset: Dataset, scope: Scope, batches: Iterable[Indices], tallies: Tally
    ) -> None:
        counters: dict[str, Callable[[Run], Tally]] = {}
        for key, subject in self._subjects.items():
            if counter := subject.head.second_pass(tallies[key]):
                counters[key] = counter
        if counters:
            total: Tally = {}
            for examples in batches:
                run = self._forward(dataset.take(examples), scope)
                _add(total, {key: count(self._subjects[key].view(run)) for key, count in counters.items()})
            _add(tallies, self._gathered(total))

    def _gathered(self, own: Tally) -> Tally:
        total, *others = self._group.gather(own) if self._group else [own]
        for theirs in others:
            _add(total, theirs)
        return total

    def _name_unscored(self, dataset: Dataset, examples: Sequence[int]) -> list[str]:
        places = [str(dataset.where(example)) or f"example {example + 1}" for example in examples]
        if len(places) == len(dataset):
            raise UserError(TOO_LARGE, places[0])
        for place in places:
            log.warning(f"{place}: {TOO_LARGE}. It is left out of the scores.")
        return places


def _add(total: Tally, part: Tally) -> None:
    for key, value in part.items():
        if key not in total:
            total[key] = value
        elif type(value) is dict:  # a Counter adds itself
            _add(total[key], value)
        else:
            total[key] += value
