"""The owner of parameter values."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar, final

import numpy as np
from numpy.typing import ArrayLike

from lodtrain.backends import Backend
from lodtrain.forks import ForkSafeLocks
from lodtrain.graph.program import Variable
from lodtrain.lod import Array, LoDTensor

T = TypeVar("T")

_LOCKS = ForkSafeLocks()


@final
class Weight(LoDTensor):
    """A parameter's value, with the forms derived from it, such as its packed layout."""

    __slots__ = ("backend", "derived")

    def __init__(self, rows: Array, backend: Backend | None = None) -> None:
        self.rows = rows
        self.levels = ()
        self.backend = backend  # whose memory holds the rows; None until a run uses them
        self.derived: dict[Hashable, Any] = {}


def is_weight(value: LoDTensor | None) -> bool:
    return isinstance(value, Weight)


def derived(source: LoDTensor, key: Hashable, make: Callable[[], T]) -> T:
    """make(), remembered until `source` changes if that is a parameter."""
    if not isinstance(source, Weight):
        return make()
    if key not in source.derived:
        source.derived[key] = make()
    return source.derived[key]  # type: ignore[no-any-return]


@final
class Scope(Mapping[str, Array]):
    """Parameter values by name. A run initialises those that are missing."""

    def __init__(self) -> None:
        self._weights: dict[str, Weight] = {}
        self.lock = _LOCKS.new()  # a run fills in the weights' derived forms, so runs must take turns
        self.version = 0  # counts the changes

    def __getstate__(self) -> dict[str, Any]:
        """A lock can be neither copied nor pickled."""
        return {"weights": self._weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._weights, self.lock, self.version = state["weights"], _LOCKS.new(), 0

    def __getitem__(self, name: str) -> Array:
        weight = self._weights[name]
        return weight.backend.to_host(weight.rows) if weight.backend else weight.rows

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        array = np.asarray(value)
        weight = self._weights.get(name)
        if weight is not None and array.shape != weight.shape:
            raise ValueError(f"parameter {name!r} has shape {weight.shape}, and cannot take {array.shape}")
        if weight is None or weight.backend is None:  # no run has fixed its dtype yet
            self._weights[name] = Weight(np.array(array, order="C"))
        else:
            weight.rows[...] = weight.backend.to_device(array)
        self.changed()

    def __delitem__(self, name: str) -> None:
        del self._weights[name]
        self.changed()

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def changed(self) -> None:
        """Drop the derived forms. Call this after writing to parameters in place."""
        self.version += 1
        for weight in self._weights.values():
            weight.derived.clear()

    def spare(self) -> Scope:
        """Move the values to the host, and give another Scope of them, for a device that may fail."""
        spare = Scope()
        for name, weight in self._weights.items():
            weight.rows, weight.backend = self[name], None
            spare._weights[name] = Weight(weight.rows)
        self.changed()
        return spare

    def weight(self, parameter: Variable, backend: Backend) -> Weight:
        """A parameter's value in the backend's memory, initialised if it has none."""
        weight = self._weights.get(parameter.name)
        if weight is None:
            weight = self._weights[parameter.name] = Weight(_initial_value(parameter))
        if weight.shape != parameter.shape:
            raise ValueError(
                f"parameter {parameter.name!r} has shape {parameter.shape}, "
                f"but the scope holds {weight.shape}"
            )
        if weight.backend is not backend or weight.rows.dtype != parameter.dtype:
            weight.rows = backend.to_device(self[parameter.name].astype(parameter.dtype, copy=False))
            weight.backend = backend
            self.changed()
        return weight

    def relocate(self, parameter: Variable, backend: Backend, view: Array) -> None:
        """Keep a parameter in `view` from now on: the trainer gathers them all in one buffer."""
        weight = self.weight(parameter, backend)
        view[...] = weight.rows
        weight.rows = view
        self.changed()


@np.errstate(over="ignore")  # the first step reports a parameter that is not finite
def _initial_value(parameter: Variable) -> Array:
    """Keyed by name, so that adding a layer leaves the other layers' values alone."""
    assert parameter.learning
    key = hashlib.sha256(f"{parameter.program.seed} {parameter.name}".encode()).digest()
    generator = np.random.default_rng(int.from_bytes(key))
    return np.ascontiguousarray(parameter.learning.fill(generator, parameter.shape), parameter.dtype)
