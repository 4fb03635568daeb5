"""An embedding's output, which remembers its ids so that the projection after it can be folded in."""

from __future__ import annotations

from typing import final

from lodtrain.lod import Array, Indices, Levels, LoDTensor


@final
class Lookup(LoDTensor):
    """Rows that are known to be table[ids]."""

    __slots__ = ("ids", "table")

    def __init__(self, rows: Array, levels: Levels, table: LoDTensor, ids: Indices) -> None:
        self.rows, self.levels, self.table, self.ids = rows, levels, table, ids
