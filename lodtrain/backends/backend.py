"""The interface between ops and hardware."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

from numpy.typing import DTypeLike

from lodtrain.backends.folding import FoldedTable
from lodtrain.backends.reference import KERNELS, Twins
from lodtrain.backends.reference.dense import Packed
from lodtrain.backends.tape import RunTape
from lodtrain.lod import Array

# A first batch's results on some backend, by the words that a warning names them with.
Trial: TypeAlias = Callable[["Backend"], Mapping[str, Array]]


class Backend(Twins, ABC):
    """Arrays and kernels. `replacements` take the place of the twins of the same names and arguments."""

    queue_depth: ClassVar[int]  # the training steps that may be made before their losses are read
    takes_sparse_rows: ClassVar[bool]  # whether a Segment of `clip_and_update` may have `rows`

    def __init__(
        self, device: str, kernels: str, threads: int, xp: Any, replacements: Mapping[str, Any]
    ) -> None:
        self.device = device
        self.kernels = kernels
        self.threads = threads
        self.xp = xp  # the array module, for work too light to need a kernel
        # The one kernel that a backend may lack: its twin is the loop over ordinary ops.
        self.run_tape: RunTape | None = replacements.get("run_tape")
        # Each kernel that does its own work becomes an attribute, which a profiler can list and wrap.
        for name in KERNELS:
            kernel = getattr(self, name)
            if name in replacements:
                setattr(self, name, replacements[name])
            elif not inspect.ismethod(kernel):
                setattr(self, name, kernel)

    @abstractmethod
    def vetted(self, trial: Trial, conclusive: bool = False) -> Backend:
        """The backend to go on with: this one, unless `device: auto` chose it and it fails the trial.

        Once a conclusive trial is passed, no other is run.
        """

    @abstractmethod
    def memory_error(self, error: MemoryError, advice: str) -> Exception:
        """What to raise in place of `error`. `advice` says how the caller's work could take less."""

    @abstractmethod
    def aligned_zeros(self, size: int) -> Array:
        """A float32 vector that starts on a cache line."""

    @abstractmethod
    def folded_table(self, table: Array, weight: Packed, bias: Array | None) -> FoldedTable | None:
        """A store for the rows of table @ weight + bias, unless multiplying anew is quicker."""

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self.empty(shape, dtype)
        array.fill(0)
        return array

    def compute(
        self, kernel: Callable[..., None], shape: tuple[int, ...], like: Array, *inputs: Any
    ) -> Array:
        """Call a kernel whose last argument is its output, on a new array of `like`'s dtype."""
        out = self.empty(shape, like.dtype)
        kernel(*inputs, out)
        return out

    def product(self, left: Array, right: Array | Packed, addend: Array | None = None) -> Array:
        return self.compute(self.matmul, (len(left), right.shape[1]), left, left, right, addend)

    def combined(self, multiply: bool, x: Array, y: Array) -> Array:
        """x * y or x + y, broadcasting as NumPy does."""
        if x.ndim == 2 and x.shape[1] >= y.shape[-1]:
            return self.compute(self.combine, x.shape, x, multiply, x, y)
        result: Array = x * y if multiply else x + y
        return result

    def gather(self, table: Array, ids: Array) -> Array:
        """table[ids], for a matrix of floats."""
        return self.compute(self.take_rows, (len(ids), table.shape[1]), table, table, ids)

    def total(self, rows: Array) -> Array:
        """The sum of a matrix's rows."""
        return self.compute(self.column_sums, rows.shape[1:], rows, rows)
