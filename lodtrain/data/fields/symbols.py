"""What the field types share whose values come from a vocabulary."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lodtrain.data.batch import Batch, by_example
from lodtrain.data.blocks import blocks, count_ids, is_large, stacked
from lodtrain.data.cells import written_symbols
from lodtrain.data.example import Column, Example
from lodtrain.data.fields.base import COLUMN_HELP, Field, FieldOptions, is_list_of
from lodtrain.data.fields.collector import Collector
from lodtrain.data.raw import Raw
from lodtrain.data.vocabulary import BOUNDARY, UNKNOWN, UNKNOWN_ID, Vocabulary
from lodtrain.errors import Where, log, suggest
from lodtrain.lod import Indices, Levels, LoDTensor, tensor
from lodtrain.options import option

_MOST_SHOWN = 5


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
        vocabulary = self._numbered(counts)
        has_classes = any(raw.places for raw in train) and self.is_closed(vocabulary)
        if has_classes and (alike := vocabulary.alike()):
            shown = "; ".join(" and ".join(map(repr, names)) for names in alike[:_MOST_SHOWN])
            log.warning(
                f"{self.where()}: these look the same, but count as separate classes: {shown}. "
                "If they are the same, write them alike"
            )
        return vocabulary

    def _numbered(self, counts: Mapping[str, int]) -> Vocabulary:
        return Vocabulary.of_classes(counts)

    def is_closed(self, vocabulary: Vocabulary) -> bool:
        """Whether it should hold every value, so that another is worth a warning."""
        return True

    def extend(self, former: Field, fitted: Vocabulary, is_target: bool) -> Vocabulary | None:
        """The former entries keep their ids. A target or a text with none of them is another task's."""
        known = former.vocabulary
        own = [entry for entry in fitted if not (self.is_text and entry in (UNKNOWN, BOUNDARY))]
        added = [
            entry for entry in own if entry not in known.ids and (self.is_text or not known.equal(entry))
        ]
        is_other_task = added == own and (is_target or self.is_text)
        if is_other_task or not known or former.options.is_text != self.is_text:
            return None
        return Vocabulary([*known, *added])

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
        self._places: dict[str, Where] = {}

    def extend(self, symbols: Iterable[str]) -> None:
        self._ids.extend(map(self._symbols.__getitem__, symbols))

    def extend_classes(self, classes: Sequence[str], example: Example) -> None:
        """As `extend`, and notes the line on which each class first occurs."""
        known = len(self._symbols)
        self.extend(classes)
        if len(self._symbols) > known:
            for step, name in enumerate(classes):
                self._places.setdefault(name, example.place(step))

    def _listed(self, cell: Any, example: Example) -> Any:
        """A cell that holds a written list is that list."""
        if not isinstance(cell, str) or not example.reading.written_lists:
            return cell
        entries = written_symbols(cell)
        return entries if _are_symbols(entries, len(self.lengths)) else cell

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole()), list(self._symbols), self._places)


class SymbolField(Field):
    """Rows are ids. A class that train lacks has an id of len(vocabulary) or more."""

    options: SymbolOptions
    fitted: Vocabulary
    dtype = "int64"

    @property
    def width(self) -> int:
        return 1

    @property
    def vocabulary(self) -> Vocabulary:
        return self.fitted

    def conform(self, raw: Raw, split: str, is_news: Callable[[Hashable], bool]) -> Raw:
        """A class's own spelling wins, then the one class of equal value."""
        vocabulary = self.vocabulary
        strangers = [name for name in raw.places if name not in vocabulary.ids]
        if not strangers:
            return raw
        present = _counts(raw)  # a share of train holds the symbols of all of it
        respelt = {name: known for name in strangers if name in present and (known := vocabulary.equal(name))}
        if respelt and is_news(None):
            name, known = next(iter(respelt.items()))
            more = ", and others likewise" if len(respelt) > 1 else ""
            log.warning(f"{raw.places[name]}: {self.name!r} reads {name!r} as train's {known!r}{more}")
        lacking = [name for name in strangers if name not in respelt and self.options.is_closed(vocabulary)]
        if new := [name for name in lacking if name in present and is_news(name)]:
            shown = ", ".join(f"{name!r} ({raw.places[name]})" for name in new[:_MOST_SHOWN])
            log.warning(
                f"{split}: {self.name!r} has {len(new)} class(es) that train lacks: {shown}"
                f"{' and more' * (len(new) > _MOST_SHOWN)}. As targets they count as wrong predictions, "
                "and as inputs they say nothing"
            )
        return raw._replace(symbols=[respelt.get(name, name) for name in raw.symbols])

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


def _are_symbols(entries: Any, levels: int) -> bool:
    """Whether this is a list that fits a field. A text such as [...] or [{}] is a list to Python too."""
    return (
        levels > 0
        and isinstance(entries, list)
        and all(
            isinstance(entry, str | int | float | None) or _are_symbols(entry, levels - 1)
            for entry in entries
        )
    )


def _counts(raw: Raw) -> dict[str, int]:
    counts = count_ids(raw.values.rows, len(raw.symbols)).tolist()
    return {symbol: count for symbol, count in zip(raw.symbols, counts, strict=True) if count}
