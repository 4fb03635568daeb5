"""Places, tensors and scopes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lodtrain import graph
from lodtrain.fluid.refusal import refuse_others
from lodtrain.lod import Array

__all__ = ["CPUPlace", "CUDAPlace", "LoDTensor", "Scope", "Tensor", "VarDesc"]
__getattr__ = refuse_others(__name__, __all__)


@final
class VarDesc:
    @final
    class VarType:
        """A variable's dtype is one of these strings."""

        BOOL, INT32, INT64, FP32, FP64 = "bool", "int32", "int64", "float32", "float64"
        LOD_TENSOR = "lod_tensor"


@final
@dataclass(frozen=True)
class CPUPlace:
    name = "cpu"


@final
@dataclass(frozen=True)
class CUDAPlace:
    id: int

    @property
    def name(self) -> str:
        return f"cuda:{self.id}"


Place = CPUPlace | CUDAPlace


class LoDTensor:
    """An array with levels of offsets. Whatever the place, the Executor moves it to where it is needed."""

    def __init__(self) -> None:
        self._rows: Array = np.empty(0, np.float32)
        self._lod: list[list[int]] = []

    def set(self, array: ArrayLike, place: Place | None = None) -> None:
        self._rows = np.array(array, order="C")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._rows, dtype, copy=copy)

    def shape(self) -> list[int]:
        return list(np.asarray(self).shape)

    def lod(self) -> list[list[int]]:
        return [list(offsets) for offsets in self._lod]

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        self._lod = [[int(offset) for offset in offsets] for offsets in lod]

    def recursive_sequence_lengths(self) -> list[list[int]]:
        return [np.diff(offsets).tolist() for offsets in self._lod]

    def set_recursive_sequence_lengths(self, lengths: Sequence[Sequence[int]]) -> None:
        self.set_lod([np.cumsum([0, *level]).tolist() for level in lengths])

    def has_valid_recursive_sequence_lengths(self) -> bool:
        counts = [len(offsets) - 1 for offsets in self._lod] + self.shape()[:1]
        return all(offsets[-1] == below for offsets, below in zip(self._lod, counts[1:], strict=True))

    def __repr__(self) -> str:
        return f"LoDTensor({np.asarray(self)!r}, lod={self._lod})"


Tensor = LoDTensor


def lod_tensor(rows: Array, lod: Sequence[Sequence[int]]) -> LoDTensor:
    made = LoDTensor()
    made.set(rows)
    made.set_lod(lod)
    return made


@final
class _Stored(LoDTensor):
    """A scope's variable, which is also its own tensor. The rows live where the engine reads them."""

    def __init__(self, weights: graph.Scope, name: str) -> None:
        super().__init__()
        self._weights, self._name = weights, name

    def get_tensor(self) -> LoDTensor:
        return self

    def set(self, array: ArrayLike, place: Place | None = None) -> None:
        rows, held = np.asarray(array), self._weights.get(self._name)
        if held is not None and (held.shape, held.dtype) != (rows.shape, rows.dtype):
            del self._weights[self._name]
        self._weights[self._name] = rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._weights.get(self._name, self._rows), dtype)


@final
class Scope:
    """The values of persistable variables, by name."""

    def __init__(self) -> None:
        self.weights = graph.Scope()
        self._variables: dict[str, _Stored] = {}

    def var(self, name: str) -> _Stored:
        return self._variables.setdefault(name, _Stored(self.weights, name))

    def find_var(self, name: str) -> _Stored | None:
        return self._variables.get(name)
