"""What the field types share whose values come from a vocabulary."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lodtrain.data.batch import Batch, by_example
from lodtrain.data.blocks import blocks, count_ids, is_large, stacked
from lodtrain.data.example import Column
from lodtrain.data.fields.base import COLUMN_HELP, Field, FieldOptions, is_list_of
from lodtrain.data.fields.collector import Collector, Raw
from lodtrain.data.vocabulary import BOUNDARY, UNKNOWN, UNKNOWN_ID, Vocabulary
from lodtrain.errors import suggest
from lodtrain.lod import Indices, Levels, LoDTensor, tensor
from lodtrain.options import option


class SymbolOptions(FieldOptions):
    """A field whose values come from a vocabulary. Unless a subclass says otherwise, they are classes."""

    column: int | str | None = option(COLUMN_HELP, default=None)
    vocabulary: str | None = option("Another field, whose vocabulary this one shares.", default=None)

    def owner(self, name: str) -> str:
        return self.vocabulary or name

    def check_beside(self, fields: Mapping[str, FieldOptions]) -> None:
        owners = [
            name
            for name, other in fields.items()
            if isinstance(other, SymbolOptions) and other.vocabulary is None and other.is_text == self.is_text
        ]
        if self.vocabulary is not None and self.vocabulary not in owners:
            message = f"{self.vocabulary!r} is no field of this kind with a vocabulary of its own"
            raise self.error(f"{message}. {suggest(self.vocabulary, owners)}", "vocabulary")

    def fit(self, name: str, train: Sequence[Raw]) -> Vocabulary:
        counts = Counter[str]()
        for raw in train:
            counts.update(_counts(raw))
        if not counts.keys() - {UNKNOWN, BOUNDARY}:
            raise self.error(f"{name!r} is empty in every example of train. Is its column the right one?")
        return self._numbered(counts)

    def _numbered(self, counts: Mapping[str, int]) -> Vocabulary:
        return Vocabulary.of_classes(counts)

    def restore(self, stored: Mapping[str, Any]) -> Vocabulary | None:
        entries = stored.get("vocabulary", [])
        return Vocabulary(entries) if is_list_of(entries, str) and len(set(entries)) == len(entries) else None

    def field(self, name: str, fitted: Vocabulary, steps: int | None) -> SymbolField:
        return SymbolField(name, self, fitted, steps)


class SymbolCollector(Collector):
    """Numbers each symbol as it first occurs. Fitting numbers them again."""

    def __init__(self, name: str, columns: Sequence[Column], levels: int) -> None:
        super().__init__(name, columns, levels, "i")
        self._ids = self._entries.tail
        self._symbols: dict[str, int] = defaultdict(itertools.count().__next__)

    def extend(self, symbols: Iterable[str]) -> None:
        self._ids.extend(map(self._symbols.__getitem__, symbols))

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole()), list(self._symbols))


class SymbolField(Field):
    """Rows are ids. A class that train lacks has an id of len(vocabulary) or more."""

    fitted: Vocabulary
    dtype = "int64"

    @property
    def width(self) -> int:
        return 1

    @property
    def vocabulary(self) -> Vocabulary:
        return self.fitted

    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        ids, values = self.vocabulary.ids, raw.values
        unseen = [] if self.has_unknown_token else sorted(name for name in _counts(raw) if name not in ids)
        added = {name: len(ids) + index for index, name in enumerate(unseen)}
        dtype = np.int32 if is_large(values.rows) else np.int64  # a batch widens them again
        table = np.array([ids.get(name, added.get(name, UNKNOWN_ID)) for name in raw.symbols], dtype)
        return tensor(stacked(table[block][:, None] for block in blocks(values.rows)), values.levels), unseen

    def values(self, batch: Batch) -> list[Any]:
        ids = batch.feed[self.name]
        return by_example(self.names(ids.rows, batch.unseen.get(self.name, ())), ids)

    def survey(self, batches: Iterable[Batch]) -> dict[str, Any]:
        counts: Any = 0
        for batch in batches:
            counts, unseen = counts + self._count(batch), batch.unseen[self.name]
        order = np.argsort(-counts, kind="stable")
        classes = dict(zip(self.names(order, unseen), counts[order].tolist(), strict=True))
        return {"classes": classes, "not_in_train": list(unseen)}

    def _count(self, batch: Batch) -> Indices:
        """How often each id occurs."""
        return count_ids(batch.feed[self.name].rows, len(self.vocabulary) + len(batch.unseen[self.name]))

    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        # Without an unknown token, the id past the last stands for the classes that train lacks.
        end = len(self.vocabulary) if self.has_unknown_token else len(self.vocabulary) + 1
        ids = tensor(generator.integers(0, end, (count, 1)), levels)
        return ids, ids


def _counts(raw: Raw) -> dict[str, int]:
    counts = count_ids(raw.values.rows, len(raw.symbols)).tolist()
    return {symbol: count for symbol, count in zip(raw.symbols, counts, strict=True) if count}
