"""From examples to records."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Batch, Dataset, Example, Inputs
from lodtrain.data.batch import by_example
from lodtrain.errors import UserError, log
from lodtrain.graph import Scope
from lodtrain.inference.spans import SpanLocator, heads_in_spans, prepared
from lodtrain.lod import Indices, take
from lodtrain.model import Network
from lodtrain.model.batching import TOO_LARGE, batch_rows, plan_within, within_memory
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads import Record

_EXAMPLES_AT_ONCE = 512


@final
class Unanswered(dict[str, Any]):
    """The record of an example that does not fit in memory. It has an `error` in place of the answers."""


@final
class Answers:
    """What is asked of a model: every head's prediction, or one layer's vectors.

    The heads that `in_spans` names give spans of tokens.
    """

    def __init__(
        self,
        network: Network,
        backend: Backend,
        top_k: int | None,
        layer: str | None,
        in_spans: Collection[str] = (),
    ) -> None:
        if top_k is not None and (top_k < 1 or layer is not None):
            raise UserError("top_k must be at least 1, and a layer's vectors have none")
        self.heads = network.heads if layer is None else {}
        self.layers = {}
        if layer is not None:
            network, self.layers[layer] = network.locate(layer)
        self.assembly = network.assembly
        if top_k and all(head.no_top_k for head in self.heads.values()):
            first, *others = self.heads.values()
            if not others:
                raise first.options.error(first.no_top_k)
            log.warning("top_k adds nothing, since each head gives just one answer.")
        self._top_k = top_k
        self.in_spans = in_spans
        fetches = [
            *self.layers.values(),
            *(output for head in self.heads.values() for output in head.outputs),
        ]
        self.forward = Forward(network.assembly, backend, fetches)

    def records(self, run: Run) -> list[Record]:
        columns = {
            name: head.span_records(run) if name in self.in_spans else head.records(run, self._top_k)
            for name, head in self.heads.items()
        }
        for name, variable in self.layers.items():
            vectors = run.host(variable)
            columns[name] = by_example(vectors.rows.tolist(), vectors)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@final
class Predictor:
    """`inputs.read(path)` and `inputs.from_records(dicts)` give examples, and calling this gives records."""

    def __init__(
        self,
        network: Network,
        scope: Scope,
        backend: Backend,
        keep: Sequence[str | int],
        top_k: int | None,
        layer: str | None,
        spans: bool = False,
    ) -> None:
        in_spans = heads_in_spans(network, top_k, layer, spans)
        self.answers = Answers(network, backend, top_k, layer, in_spans)
        self.keep = keep
        self.top_k = top_k
        self._fields = {name: network.fields[name] for name in self.answers.forward.fields}
        targets = [field for name, field in network.fields.items() if name not in self._fields]
        self.inputs = Inputs(network.config.data, self._fields, keep, targets)
        self._locators = [SpanLocator(network.heads[name], self._fields) for name in in_spans]
        self._scope = scope
        self._rows = batch_rows(network)

    def batches(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        source = iter(examples)
        while batch := list(islice(source, _EXAMPLES_AT_ONCE)):
            yield batch

    def __call__(self, examples: Sequence[Example]) -> list[Record]:
        """Each record holds the example's group key and kept columns, then the answers."""
        if not self._locators:
            return self._records(examples, examples)
        read = [prepared(self._locators, example) for example in examples]
        records = self._records(examples, [example for example, _ in read])
        for record, (_, texts) in zip(records, read, strict=True):
            for locator, segments in zip(self._locators, texts, strict=True):
                if not isinstance(record, Unanswered):
                    locator.locate(record, segments)
        return records

    def _records(self, examples: Sequence[Example], read: Sequence[Example]) -> list[Record]:
        """`read` are the examples as the model reads them."""
        records: list[Record] = []
        for chosen, whole in within_memory(
            lambda chosen: self.inputs.encode([read[place] for place in chosen.tolist()]),
            [np.arange(len(examples))],
        ):
            answers = self._answers(whole) if whole else [None]
            records += map(self._record, (examples[place] for place in chosen.tolist()), answers)
        return records

    def _answers(self, whole: Batch) -> list[Record | None]:
        """Long sequences go a few at a time."""

        def answer(part: Indices) -> Sequence[Record | None]:
            batch = whole
            if len(part) < len(whole.examples):
                feed = {name: take(values, part) for name, values in whole.feed.items()}
                batch = whole._replace(feed=feed, examples=np.arange(len(part)))
            return self.answers.records(self.answers.forward(batch, self._scope))

        plan = [whole.examples]
        sequences = {name: field for name, field in self._fields.items() if field.lod_level}
        if any(len(whole.feed[name].rows) > self._rows for name in sequences):
            plan = plan_within(
                Dataset(sequences, {name: whole.feed[name] for name in sequences}, {}), self._rows
            )
        return [record for _, records in within_memory(answer, plan) for record in records or [None]]

    def _record(self, example: Example, answer: Record | None) -> Record:
        if answer is not None:
            return self._copied(example, answer) | answer
        error = {"error": str(UserError(TOO_LARGE, example.where))}
        log.error(error["error"])
        return Unanswered(self._copied(example, error) | error)

    def _copied(self, example: Example, answer: Record) -> Record:
        cells = {
            **(example.key or {}),
            **{str(column): self.inputs.kept(example, column) for column in self.keep},
        }
        return {f"input.{name}" if name in answer else name: cell for name, cell in cells.items()}
