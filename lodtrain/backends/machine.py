"""What compiled plans run on, and the terms that their programs are written in.

A program is storages and instructions. An instruction is a kernel with its arguments, of which each run
resolves the Views and Givens. The last argument of `fused` and of `loop` is a list of instructions.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.forks import ForkSafeLocks
from lodtrain.lod import Array

Size: TypeAlias = tuple[int, int, int]  # factor * input + base, as (input, factor, base). Input -1 is none

NO_SIZE = (-1, 0, 0)
NO_ARENA = np.empty(0, np.uint8)

_LARGE_BYTES = 2**26
_LOCKS = ForkSafeLocks()


class Picks(IntEnum):
    """Inside a loop, which of an array's rows a step sees."""

    EVERY_ROW = 0
    STEP_ROWS = 1
    STEP_SEQUENCES = 2


@dataclass(frozen=True)
class View:
    """A vector or matrix in a storage. Its offset and strides count entries."""

    storage: int
    dtype: str
    picks: Picks
    offset: Size
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]


@dataclass(frozen=True)
class Given:
    """An input of the run, as a storage or an argument."""

    place: int


@dataclass(frozen=True)
class Slot:
    """A storage of so many bytes in the arena. Those of one number share their memory."""

    number: int
    size: Size


Storage: TypeAlias = Array | Given | Slot


class Machine(ABC):
    """Runs take turns."""

    unfused: ClassVar[Collection[str]]  # kernels that work row by row, yet cannot be in a fused run
    frees_python: ClassVar[bool]  # whether other threads can use Python for most of a run

    def __init__(self, kernels: Collection[str]) -> None:
        self.kernels = kernels
        self.compiled: set[str] = set()  # the kernels that programs have named
        self._lock = _LOCKS.new()
        self._arena = NO_ARENA

    def instruction(self, kernel: str, *arguments: Any) -> tuple[Any, ...]:
        self.compiled.add(kernel)
        return kernel, *arguments

    @abstractmethod
    def program(self, storages: Sequence[Storage], instructions: Sequence[tuple[Any, ...]]) -> Any: ...

    def contiguous(self, array: Array, dtype: DTypeLike) -> Array:
        """The array as a run's input."""
        return np.ascontiguousarray(array, dtype)

    def run(self, program: Any, inputs: Sequence[object]) -> None:
        """Input 0 is the arena, and the others follow it. This arena is kept for the next run."""
        with self._lock:
            self._arena, needed = self._run(program, self._arena, inputs)
            if len(self._arena) > max(_LARGE_BYTES, 8 * needed):  # an odd long example has passed
                self._arena = NO_ARENA

    def run_in(self, arena: Array, program: Any, inputs: Sequence[object]) -> Array:
        """As `run`, for programs that leave values to one another. Returns the arena, or a larger one."""
        with self._lock:
            return self._run(program, arena, inputs)[0]

    @abstractmethod
    def _run(self, program: Any, arena: Array, inputs: Sequence[object]) -> tuple[Array, int]:
        """Returns the arena that it used, and the bytes of it that it needed."""
