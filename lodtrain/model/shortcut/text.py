"""A text's features: its n-grams of words and letters, or the words, affixes and shapes around a token."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, final

import numpy as np

from lodtrain import layers
from lodtrain.data import Field
from lodtrain.data.fields.tokens import TokensField
from lodtrain.layers.declare import apply
from lodtrain.lod import Indices, Level, LoDTensor, flatten, tensor
from lodtrain.model.build.assembly import Assembly
from lodtrain.model.shortcut import grams
from lodtrain.model.shortcut.base import Features, Fit, ShortcutOptions
from lodtrain.model.shortcut.descent import descend
from lodtrain.model.shortcut.grams import Template
from lodtrain.ops.embedding import Embedding

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

_BUCKETS, _FEWEST_BUCKETS, _MOST_WEIGHTS = 2**19, 2**12, 2**22
_RATE_FOR_NUMBERS = 0.1  # a squared error bends far more sharply than a cross-entropy


def _grams(*offsets: Sequence[int]) -> list[Template]:
    return [[("word", offset) for offset in gram] for gram in offsets]


# A checkpoint's weights mean nothing under other templates, so these never change.
_WORDS: list[Template] = [*_grams([0], [-1, 0], [-2, 0]), [("long shape", 0)]]
_LETTERS = _grams([0, 1], [-1, 0, 1], [-1, 0, 1, 2], [-2, -1, 0, 1, 2])
_AROUND: list[Template] = [
    *_grams([-2], [-1], [0], [1], [2], [-1, 0], [0, 1]),
    *([(trait, 0)] for trait in ("prefix2", "prefix3", "prefix4", "suffix1", "suffix4", "long shape")),
    *([(trait, offset)] for trait in ("suffix2", "suffix3") for offset in (-1, 0, 1)),
    *([("shape", offset)] for offset in (-2, -1, 0, 1, 2)),
    [("shape", -1), ("shape", 0), ("shape", 1)],
    [("word", -1), ("shape", 0)],
    [("shape", 0), ("word", 1)],
    [("shape", -1), ("word", 0), ("shape", 1)],
]


@final
class TextFeatures(Features):
    """Each feature is a row of a hashed table. A score is the sum of rows, over the root of their count."""

    reads = "a tokens field (of at most two levels, for a tagger)"
    memorises = True

    field: TokensField

    @staticmethod
    def suits(source: Field, target: Field) -> bool:
        return isinstance(source, TokensField) and (source.lod_level <= 2 or not _by_step(target))

    def __init__(
        self, options: ShortcutOptions, assembly: Assembly, name: str, target: Field, width: int
    ) -> None:
        super().__init__(options, assembly, name, target, width)
        affordable = 1 << max(_MOST_WEIGHTS // width, _FEWEST_BUCKETS).bit_length() - 1
        self.table = self.parameter("w", options.size or min(_BUCKETS, affordable), width)
        # A true class must stand further above the others, the more of them there are.
        self._rate = math.log2(width + 1) if target.vocabulary else _RATE_FOR_NUMBERS
        field = self.field
        has_letters = field.options.units[-1] == "chars"
        kinds: list[_Grams]
        if _by_step(target):
            kinds = [_StepGrams("around", _AROUND, self, spelled=field.lod_level == 2)]
        else:
            kinds = [_TextGrams("words", _WORDS, self, spelled=has_letters and field.lod_level > 1)]
            kinds += [_TextGrams("letters", _LETTERS, self, spelled=False)] if has_letters else []
        fed = (assembly.derive(f"{name}_{kind.name}", kind, 1, "int64", kind.lod_level) for kind in kinds)
        sums = [layers.sequence_pool(apply(Embedding(), self.table, ids), "sqrt") for ids in fed]
        self.scores = reduce(layers.elementwise_add, [*sums, self.parameter("b", width)])

    def fit(self, fit: Fit) -> None:
        descend(fit, self.table, fit.train.lengths(self.field.name), self._rate)


def _by_step(target: Field) -> bool:
    return bool(target.lod_level) and not target.options.in_future


class _Grams(ABC):
    """Buckets for each token of a field. If it is `spelled`, a token is a sequence of the innermost level."""

    lod_level: int

    def __init__(self, name: str, templates: Sequence[Template], owner: TextFeatures, spelled: bool) -> None:
        self.name = name
        self.field, self.where, self._buckets = owner.field, owner.where, owner.table.shape[0]
        self._traits = sorted({trait for template in templates for trait, _ in template})
        self._spelling = grams.Spelling(self._traits) if spelled else None
        self._windows = grams.Windows(name, templates, self._traits, self._buckets)

    @abstractmethod
    def __call__(self, values: LoDTensor) -> LoDTensor: ...

    @abstractmethod
    def export(self, graph: Graph, values: Padded) -> Padded: ...

    @cached_property
    def _codes(self) -> Indices:
        return grams.codes(self.field.vocabulary.entries, self._traits)

    def _ids(self, values: LoDTensor) -> LoDTensor:
        tokens = tensor(self._codes.take(values.rows[:, 0], axis=0), values.levels)
        tokens = self._spelling(tokens) if self._spelling else tokens
        return tensor(self._windows(tokens), tokens.levels)

    def _exported_ids(self, graph: Graph, values: Padded) -> Padded:
        known = graph("Clip", values.name, 0, len(self._codes) - 1)  # padding may hold anything
        tokens = values.holding(graph("Gather", self._codes, known))
        tokens = self._spelling.export(graph, tokens) if self._spelling else tokens
        return tokens.holding(self._windows.export(graph, tokens))


@final
class _TextGrams(_Grams):
    """A feature counts once in a text, however often it occurs."""

    lod_level = 1

    def __call__(self, values: LoDTensor) -> LoDTensor:
        ids = self._ids(values)
        return grams.distinct(ids.rows, flatten(ids.levels), self._buckets)

    def export(self, graph: Graph, values: Padded) -> Padded:
        return grams.export_distinct(graph, self._exported_ids(graph, values))


@final
class _StepGrams(_Grams):
    lod_level = 2

    def __call__(self, values: LoDTensor) -> LoDTensor:
        ids = self._ids(values)
        features = Level(np.arange(len(ids.rows) + 1) * self._windows.count)
        return tensor(ids.rows.reshape(-1, 1), (*ids.levels, features))

    def export(self, graph: Graph, values: Padded) -> Padded:
        ids = self._exported_ids(graph, values)
        counts = graph("Expand", self._windows.count, graph("Shape", ids.name, end=2))
        return ids._replace(lengths=(*ids.lengths, counts))
