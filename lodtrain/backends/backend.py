"""The interface between ops and hardware."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends.machine import Machine
from lodtrain.backends.reference import KERNELS, Twins
from lodtrain.backends.reference.dense import Packed
from lodtrain.errors import UserError, log
from lodtrain.lod import Array

# Runs a first batch, and gives its results by the words that a warning names them with.
Rehearsal: TypeAlias = Callable[[], Mapping[str, Array]]
Trial: TypeAlias = Callable[["Backend"], Rehearsal]  # with weights that nothing else needs


class Backend(Twins, ABC):
    """Arrays and kernels. The `native` ones take the place of the twins of the same names and arguments."""

    queue_depth: ClassVar[int] = 1  # the training steps that may be made before their losses are read
    takes_sparse_rows: ClassVar[bool] = True  # whether a Segment of `clip_and_update` may have `rows`
    machine: Machine | None = None  # set if whole plans can be compiled
    precision = "float32"  # of its matrix products

    def __init__(self, device: str, kernels: str, threads: int, xp: Any, native: Mapping[str, Any]) -> None:
        self.device = device
        self.kernels = kernels
        self.threads = threads
        self.xp = xp  # the array module, for work too light to need a kernel
        self.native = native
        # Each kernel that does its own work becomes an attribute, which a profiler can list and wrap.
        for name in KERNELS:
            kernel = getattr(self, name)
            if name in native:
                setattr(self, name, native[name])
            elif not inspect.ismethod(kernel):
                setattr(self, name, kernel)

    def vet(self, trial: Trial, conclusive: bool = False, timed: bool = True) -> None:
        """If `device: auto` chose this backend, try it beside the CPU, until a trial is lost or final."""

    @property
    def proven(self) -> Backend:
        """The backend for work that comes before a conclusive trial."""
        return self

    @property
    def chosen(self) -> Backend:
        """The backend to go on with: this one, unless a trial showed it to be wrong or slower."""
        return self

    def at_precision(self, precision: str) -> Backend:
        """A backend for the same arrays, whose products have that precision. `auto` logs its choice."""
        if precision == "auto":
            log.info(f"precision auto: float32, the only one on the device {self.device}")
        elif precision != self.precision:
            raise UserError(
                f"the precision {precision} needs the CPU. Use float32, or the device cpu",
                f"device {self.device!r}",
            )
        return self

    def memory_error(self, error: MemoryError, advice: str) -> Exception:
        """What to raise in place of `error`. `advice` says how the caller's work could take less."""
        return error

    @abstractmethod
    def aligned(self, size: int, dtype: DTypeLike = np.float32) -> Array:
        """An empty vector that starts on a cache line."""

    def tabulate(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """function(*arguments), on the host. An array comes back on the device, also from within a tuple.

        This is how an op that lowers works with sizes and Levels: a compiled plan calls it before each run.
        """
        result = function(*arguments)
        return tuple(map(self._uploaded, result)) if type(result) is tuple else self._uploaded(result)

    def _uploaded(self, value: object) -> object:
        return self.to_device(value) if isinstance(value, np.ndarray) else value

    def resident(self, array: Array) -> Array:
        """An array of this backend that outlives runs, as something to compute with."""
        return array

    def move(self, source: Array, out: Array) -> None:
        """out[...] = source, where the run does not use `out` before. A compiled plan computes it there."""
        out[...] = source

    def full(self, shape: tuple[int, ...], value: float, dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.full(shape, 0, dtype)

    def joined(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        joined: Array = self.xp.concatenate(arrays, axis)
        return joined

    def compute(
        self, kernel: Callable[..., None], shape: tuple[int, ...], like: Array, *inputs: Any
    ) -> Array:
        """Call a kernel whose last argument is its output, on a new array of `like`'s dtype."""
        out = self.empty(shape, like.dtype)
        kernel(*inputs, out)
        return out

    def product(self, left: Array, right: Array | Packed, addend: Array | None = None) -> Array:
        return self.compute(self.matmul, (left.shape[0], right.shape[1]), left, left, right, addend)

    def gather(self, table: Array, ids: Array) -> Array:
        """table[ids], for a matrix of floats."""
        return self.compute(self.take_rows, (ids.shape[0], table.shape[1]), table, table, ids)

    def total(self, rows: Array) -> Array:
        """The sum of a matrix's rows."""
        return self.compute(self.column_sums, rows.shape[1:], rows, rows)


def cut(array: Array, axis: int, sizes: Sequence[int]) -> list[Array]:
    """Consecutive views along an axis."""
    lead = (slice(None),) * axis
    ends = list(accumulate(sizes))
    return [array[(*lead, slice(start, end))] for start, end in zip([0, *ends], ends, strict=False)]
