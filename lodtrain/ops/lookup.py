"""An embedding's output, which remembers its ids so that the projection after it can be folded in."""

from __future__ import annotations

from typing import final

import numpy as np

from lodtrain.backends import Packed
from lodtrain.graph import Context, derived, is_weight
from lodtrain.lod import Array, Indices, Levels, LoDTensor

_MOST_FLOATS = 1 << 22  # 16 MB for each weight


@final
class Lookup(LoDTensor):
    """Rows that are known to be table[ids]."""

    __slots__ = ("ids", "table")

    def __init__(self, rows: Array, levels: Levels, table: LoDTensor, ids: Indices) -> None:
        self.rows, self.levels, self.table, self.ids = rows, levels, table, ids


def project_lookup(
    context: Context, x: LoDTensor, weight: LoDTensor, right: Packed, bias: LoDTensor | None
) -> tuple[Array, Array] | None:
    """x @ right + bias as rows and places in them, if a token's row can be kept until a parameter changes."""
    backend, is_fixed = context.backend, all(map(is_weight, filter(None, (weight, bias))))
    if context.training or "project_tokens" not in backend.native:
        return None
    if not (isinstance(x, Lookup) and is_weight(x.table) and is_fixed):
        return None
    tokens, width = x.table.shape[0], weight.shape[1]
    room = min(tokens, _MOST_FLOATS // width)
    if room < tokens and x.shape[0] > room:
        return None

    def new_store() -> tuple[Array, Array]:
        return backend.zeros((tokens + 1,), np.int64), backend.empty((room, width), x.rows.dtype)

    places, stored = derived(weight, (x.table, bias), new_store)
    found = backend.empty(x.shape[:1], np.int64)
    backend.project_tokens(x.table.rows, x.ids, right, bias.rows if bias else None, places, stored, found)
    return stored, found
