"""Hashed n-grams of ragged tokens, and their twins for an ONNX graph's padded ones.

A hash is a sum of codes times fixed factors. Codes come from a token's text, not its id, so a weight means
the same under any vocabulary. No sum passes 2**53, so a runtime may add them as doubles.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias, final

import numpy as np

from lodtrain.lod import Array, Indices, Level, LoDTensor, tensor

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

# The parts of one feature: each a trait of a token, and how many places after the current one that stands.
Template: TypeAlias = Sequence[tuple[str, int]]

_PRIME = 2**27 - 39  # codes stay below it
_FACTORS = 2**20
_LONGEST = 32  # letters of a word that tell it from others

# A trait hashes so many letters from a word's start and from its end, as they are or by their shapes.
_TRAITS = {
    "word": (_LONGEST, 0, False),
    **{f"prefix{count}": (count, 0, False) for count in (2, 3, 4)},
    **{f"suffix{count}": (0, count, False) for count in (1, 2, 3, 4)},
    "shape": (2, 0, True),
    "long shape": (4, 2, True),
}


def _code(text: str, limit: int = _PRIME) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()) % limit


def _factor(name: str) -> int:
    return _code(name, _FACTORS) | 1


def _shape(token: str) -> str:
    return "".join(
        "X" if letter.isupper() else "x" if letter.isalpha() else "9" if letter.isdigit() else letter
        for letter in token[:2]
    )


def codes(tokens: Sequence[str], traits: Sequence[str]) -> Indices:
    """A row for each token, and a column for each trait."""
    return np.array(
        [[_code(_shape(token) if _TRAITS[name][2] else token.lower()) for name in traits] for token in tokens]
    )


@final
class Spelling:
    """The traits of words, from the `codes` of their letters."""

    def __init__(self, traits: Sequence[str]) -> None:
        def factors(side: int) -> Indices:
            """By a letter's distance from that end of its word. The last row, for all further, is zero."""
            factor = np.array([[_factor(f"{side} {place}")] for place in range(_LONGEST + 1)])
            counts = np.array([_TRAITS[name][side] for name in traits])
            return np.where(np.arange(_LONGEST + 1)[:, None] < counts, factor, 0)

        self._front, self._back = factors(0), factors(1)

    def __call__(self, letters: LoDTensor) -> LoDTensor:
        level = letters.levels[-1]
        to_end = level.lengths[level.owners] - 1 - level.positions
        factors = self._front.take(level.positions, 0, mode="clip") + self._back.take(to_end, 0, mode="clip")
        # A running sum may wrap around, and its differences are still right.
        sums = np.zeros((level.total + 1, letters.shape[1]), np.int64)
        np.cumsum(letters.rows * factors, axis=0, out=sums[1:])
        return tensor((sums[level.offsets[1:]] - sums[level.offsets[:-1]]) % _PRIME, letters.levels[:-1])

    def export(self, graph: Graph, letters: Padded) -> Padded:
        positions = graph.positions(letters)
        to_end = graph("Sub", graph("Sub", graph.length(letters), 1), positions)
        front, back = (
            graph("Gather", factors, graph("Squeeze", graph("Clip", places, 0, _LONGEST), [-1]))
            for factors, places in ((self._front, positions), (self._back, to_end))
        )
        terms = letters.holding(graph("Mul", letters.name, graph("Add", front, back)))
        sums = graph("ReduceSum", graph.masked(terms, 0), [letters.depth], keepdims=0)
        return letters._replace(name=graph("Mod", sums, _PRIME), lengths=letters.lengths[:-1])


@final
class Windows:
    """A bucket for each token and template. Beyond its innermost sequence, every trait is zero."""

    def __init__(self, name: str, templates: Sequence[Template], traits: Sequence[str], buckets: int) -> None:
        self.count = len(templates)
        self._buckets = buckets
        self._reach = reach = max(abs(offset) for template in templates for _, offset in template)
        self._salts = np.array([_code(f"{name} {list(template)}") for template in templates])
        factors = np.zeros((2 * reach + 1, len(traits), self.count), np.int64)
        for column, template in enumerate(templates):
            for trait, offset in template:
                factors[reach + offset, traits.index(trait), column] = _factor(f"{column} {trait} {offset}")
        self._factors = factors.reshape(-1, self.count)

    def __call__(self, tokens: LoDTensor) -> Indices:
        level, reach = tokens.levels[-1], self._reach
        starts = np.arange(level.total) + reach * level.owners
        spaced = np.zeros((level.total + reach * (level.count + 1), tokens.shape[1]), np.int64)
        spaced[starts + reach] = tokens.rows
        windows = spaced.take(starts[:, None] + np.arange(2 * reach + 1), axis=0)
        sums: Indices = windows.reshape(level.total, len(self._factors)) @ self._factors + self._salts
        return sums % self._buckets

    def export(self, graph: Graph, tokens: Padded) -> str:
        reach, axis = self._reach, tokens.depth
        spaced = graph("Pad", graph.masked(tokens, 0), [reach, reach], "", [axis])
        places = graph("Add", graph.positions(tokens), np.arange(2 * reach + 1))
        windows = graph("Reshape", graph("Gather", spaced, places, axis=axis), [0] * (axis + 1) + [-1])
        return graph("Mod", graph("Add", graph("MatMul", windows, self._factors), self._salts), self._buckets)


def distinct(ids: Indices, examples: Level, buckets: int) -> LoDTensor:
    """Each example's ids once, in order. `examples` counts the rows of `ids`."""
    keys: Array = (ids + (examples.owners * buckets)[:, None]).reshape(-1)
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    keys = keys[is_first]
    starts = np.arange(examples.count + 1) * buckets
    level = Level(keys.searchsorted(starts))
    return tensor((keys - starts[:-1].repeat(level.lengths))[:, None], (level,))


def export_distinct(graph: Graph, ids: Padded) -> Padded:
    """-1 stands for no id, and sorting from the largest down moves those into the padding."""

    def ordered(rows: str) -> str:
        return graph.outputs_of(2, "TopK", rows, graph("Shape", rows, start=1))[0]

    kept = ids.name
    for depth in range(1, ids.depth + 1):
        mask = graph.mask(ids._replace(lengths=ids.lengths[:depth]))
        kept = graph(
            "Where", graph("Reshape", mask, [0] * (depth + 1) + [1] * (ids.depth + 1 - depth)), kept, -1
        )
    kept = ordered(graph("Flatten", kept))
    before = graph.sliced(graph("Pad", kept, [1, 0], -1, [1]), 0, -1, 1)
    kept = ordered(graph("Where", graph("Equal", kept, before), -1, kept))
    lengths = graph("ReduceSum", graph("Min", graph("Add", kept, 1), 1), [1], keepdims=0)
    return ids._replace(name=graph("Max", kept, 0), lengths=(lengths,), width=0)
