"""A field's values as they were read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from lodtrain.data.blocks import joined, pieces
from lodtrain.errors import Where
from lodtrain.lod import Indices, LoDTensor


class Raw(NamedTuple):
    """A field before fitting: indices into `symbols`, or float64 rows with NaN for what is missing.

    `places` says where each class first occurs. The words of a text are no classes.
    """

    values: LoDTensor
    symbols: Sequence[str] = ()
    places: Mapping[str, Where] = MappingProxyType({})

    def take(self, examples: Indices) -> Raw:
        return self._replace(values=joined(pieces(self.values, examples)))
