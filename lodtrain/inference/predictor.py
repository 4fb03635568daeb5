"""From examples to records."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeAlias, final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.config import dump
from lodtrain.data import Batch, Dataset, Example, Inputs
from lodtrain.data.batch import by_example
from lodtrain.data.segments import Segments
from lodtrain.data.times import written
from lodtrain.errors import UserError, log
from lodtrain.graph import Scope
from lodtrain.inference.overlap import overlapped
from lodtrain.inference.spans import SpanLocator, heads_in_spans, prepared
from lodtrain.lod import Indices, take
from lodtrain.model import Network
from lodtrain.model.batching import TOO_LARGE, batch_rows, plan_within, within_memory
from lodtrain.model.forward import Forward, Run
from lodtrain.model.heads import Record

Answered: TypeAlias = tuple[list[Example], list[Record]]

_FEWEST_EXAMPLES, _MOST_EXAMPLES = 32, 256  # of a batch
_FULL = 0.85  # of the rows that a run may have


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
            name: head.span_records(run) if name in self.in_spans else head.predictions(run, self._top_k)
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
        self.forecasts = [name for name, head in self.answers.heads.items() if head.forecasts]
        self._fields = {name: network.fields[name] for name in self.answers.forward.fields}
        self._sequences = {name: field for name, field in self._fields.items() if field.lod_level}
        targets = [field for name, field in network.fields.items() if name not in self._fields]
        self.inputs = Inputs(network.config.data, self._fields, keep, targets)
        self._locators = [SpanLocator(network.heads[name], self._fields) for name in in_spans]
        self._scope = scope
        self._backend = backend
        self._rows = batch_rows(network)

    def __call__(self, examples: Sequence[Example]) -> list[Record]:
        """Each record holds the example's group key and kept columns, then the answers."""
        return self._records(examples, *self._encoded(examples))

    def describe(self) -> dict[str, Any]:
        """What an example must hold, and what each head answers, as JSON data."""
        data = self.inputs.options
        inputs = {
            name: {"type": field.options.type_name, "columns": field.options.columns(name)}
            | ({"future": True} if field.options.in_future else {})
            for name, field in self._fields.items()
        }
        heads = {name: head.export_metadata() for name, head in self.answers.heads.items()}
        rows = {
            "group_by": data.group_by,
            "order_by": data.order_by,
            "window": data.window and dump(data.window),
        }
        return {
            "inputs": inputs,
            **{key: value for key, value in rows.items() if value is not None},
            "heads": heads,
        }

    def in_batches(self, examples: Iterable[Example]) -> Iterable[Answered]:
        """Any number of examples, with their records. An error in reading follows the batches before it."""
        source = iter(examples)
        batch = list(islice(source, _FEWEST_EXAMPLES))
        if len(batch) < _FEWEST_EXAMPLES:
            return [(batch, self(batch))] if batch else []
        jobs = self._jobs(batch, source)
        machine = self._backend.chosen.machine
        overlaps = machine and machine.frees_python and self._backend.threads > 1
        return overlapped(jobs) if overlaps else (job() for job in jobs)

    def _jobs(self, batch: list[Example], rest: Iterator[Example]) -> Iterator[Callable[[], Answered]]:
        def answer(examples: list[Example], *encoded: Any) -> Answered:
            return examples, self._records(examples, *encoded)

        while batch:
            encoded, texts = self._encoded(batch)
            yield partial(answer, batch, encoded, texts)
            batch = list(islice(rest, self._next_size(encoded)))

    def _next_size(self, last: Batch | None) -> int:
        """So many examples are likely to fit one run."""
        rows = self._longest(last) / len(last.examples) if last else self._rows
        return max(min(int(_FULL * self._rows / max(rows, 1)), _MOST_EXAMPLES), _FEWEST_EXAMPLES)

    def _longest(self, batch: Batch) -> int:
        return max([len(batch.feed[name].rows) for name in self._sequences], default=0)

    def _encoded(self, examples: Sequence[Example]) -> tuple[Batch | None, list[list[Segments]]]:
        """The batch, if it fits in memory, and each example's tokens for each locator."""
        texts = []
        if self._locators:
            read = [prepared(self._locators, example) for example in examples]
            examples, texts = [example for example, _ in read], [segments for _, segments in read]
        try:
            return self.inputs.encode(examples), texts
        except MemoryError:
            return None, texts

    def _records(
        self, examples: Sequence[Example], batch: Batch | None, texts: list[list[Segments]]
    ) -> list[Record]:
        try:
            answers = batch and self._answers(batch)
        except MemoryError:
            answers = None  # and go on outside this block, since the error holds the failed run's arrays
        if answers is None and (half := len(examples) // 2):
            return self(examples[:half]) + self(examples[half:])
        records = list(map(self._record, examples, answers or [None]))
        for record, own in zip(records, texts, strict=False):
            for locator, segments in zip(self._locators, own, strict=True):
                if not isinstance(record, Unanswered):
                    locator.locate(record, segments)
        return records

    def _answers(self, whole: Batch) -> Sequence[Record | None]:
        """Long sequences go a few at a time."""
        if self._longest(whole) > self._rows:
            return self._answers_in_parts(whole)
        return self.answers.records(self.answers.forward(whole, self._scope))

    def _answers_in_parts(self, whole: Batch) -> list[Record | None]:
        def answer(part: Indices) -> Sequence[Record | None]:
            feed = {name: take(values, part) for name, values in whole.feed.items()}
            batch = whole._replace(feed=feed, examples=np.arange(len(part)))
            return self.answers.records(self.answers.forward(batch, self._scope))

        sequences = Dataset(self._sequences, {name: whole.feed[name] for name in self._sequences}, {})
        parts = within_memory(answer, plan_within(sequences, self._rows))
        return [record for _, records in parts for record in records or [None]]

    def _record(self, example: Example, answer: Record | None) -> Record:
        if answer is not None:
            if self.forecasts and (times := self.inputs.times_ahead(example)) is not None:
                try:
                    dates = written(times)
                except OverflowError:
                    raise UserError("its horizon would end after the year 9999", example.where) from None
                for name in self.forecasts:
                    answer[name] = {"values": answer[name]["values"], "times": dates} | answer[name]
            return self._copied(example, answer) | answer if self.keep or example.key else answer
        error = {"error": str(UserError(TOO_LARGE, example.where))}
        log.error(error["error"])
        return Unanswered(self._copied(example, error) | error)

    def _copied(self, example: Example, answer: Record) -> Record:
        cells = {
            **(example.key or {}),
            **{str(column): self.inputs.kept(example, column) for column in self.keep},
        }
        return {f"input.{name}" if name in answer else name: cell for name, cell in cells.items()}
