"""The forms that a gradient takes. The two lazy ones spare a weight-sized array for each use of a weight."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from lodtrain.backends import Backend
from lodtrain.lod import Array

_FEW_TERMS = 4  # more are joined, since a loop in Python gives a small one for each step


class SparseRows(NamedTuple):
    """Zero but for some rows of a table. Ids may repeat, until `merged`."""

    shape: tuple[int, ...]
    ids: Array
    rows: Array

    def merged(self, backend: Backend) -> SparseRows:
        """The same gradient with rising, distinct ids."""
        ids, places = backend.xp.unique(self.ids, return_inverse=True)
        rows = backend.zeros((len(ids), self.shape[1]), self.rows.dtype)
        backend.add_rows(self.rows, places, rows)
        return SparseRows(self.shape, ids, rows)


class Products(NamedTuple):
    """A weight's gradient as terms (start, x, g), each adding x.T @ g to the rows from `start` on.

    Put off, the terms of all steps of a loop become one large product, written straight to its place.
    """

    shape: tuple[int, ...]
    terms: list[tuple[int, Array, Array]]


Gradient: TypeAlias = Array | SparseRows | Products


def add(backend: Backend, first: Gradient, second: Gradient) -> Gradient:
    if isinstance(first, Products) and isinstance(second, Products):
        return Products(first.shape, first.terms + second.terms)
    if isinstance(first, SparseRows) and isinstance(second, SparseRows):
        join = backend.joined
        return SparseRows(first.shape, join([first.ids, second.ids]), join([first.rows, second.rows]))
    total: Array = dense(backend, first) + dense(backend, second)
    return total


def dense(backend: Backend, gradient: Gradient, out: Array | None = None) -> Array:
    """A gradient as a plain array, in `out` if given."""
    if isinstance(gradient, SparseRows):
        out = backend.empty(gradient.shape, gradient.rows.dtype) if out is None else out
        out.fill(0)
        backend.add_rows(gradient.rows, gradient.ids, out)
    elif isinstance(gradient, Products):
        out = backend.empty(gradient.shape, gradient.terms[0][1].dtype) if out is None else out
        _multiply_out(backend, gradient, out)
    elif out is None:
        return gradient
    else:
        backend.move(gradient, out)
    return out


def _multiply_out(backend: Backend, gradient: Products, out: Array) -> None:
    blocks: dict[tuple[int, int], list[tuple[Array, Array]]] = defaultdict(list)
    for start, x, g in gradient.terms:
        blocks[start, start + x.shape[1]].append((x, g))
    starts, ends = zip(*sorted(blocks), strict=True)
    tiled = (*starts, out.shape[0]) == (0, *ends)
    if not tiled:
        out.fill(0)
    for (start, end), terms in blocks.items():
        if len(terms) > _FEW_TERMS:
            terms = [(backend.joined([x for x, _ in terms]), backend.joined([g for _, g in terms]))]
        block = out[start:end]
        for place, (x, g) in enumerate(terms):
            backend.matmul(x.T, g, block if place or not tiled else None, block)
