"""A backend that runs nothing, and records the kernels that ops call on it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain.backends import Backend, cut, native
from lodtrain.backends.reference.roles import Role
from lodtrain.graph.compile.buffers import Buffer, Shape, Storage
from lodtrain.graph.compile.instructions import Instruction, Time
from lodtrain.graph.compile.prelude import Getter, Late, Prelude, Size
from lodtrain.lod import Array, Level

_ATTENTION_WEIGHTS = 2**14  # a step's attention takes about as long as a product by so many weights


@final
class TracedLevel(Level):
    """A Level whose offsets only a run has. What follows from them is worked out by `tabulate`."""

    def __init__(self, late: Late, total: Any = None) -> None:
        self.late = late
        if total is not None:
            self.total = total

    @cached_property
    def count(self) -> Any:  # type: ignore[override]
        return Size(self.late.prelude.derive(operator.attrgetter("count"), self))

    @cached_property
    def total(self) -> Any:  # type: ignore[override]
        return Size(self.late.prelude.derive(operator.attrgetter("total"), self))

    def getter(self) -> Getter:
        return self.late.getter()

    def matches(self, other: Level) -> bool:
        assert isinstance(other, TracedLevel)
        key = frozenset((self.late.place, other.late.place))
        return self is other or self.late.prelude.decide(Level.matches, self, other, key)

    def through(self, inner: Level) -> Level:
        return TracedLevel(self.late.prelude.derive(Level.through, self, inner), inner.total)


@final
class Tracer(Backend):
    """Its arrays are Buffers. `parts` holds the instructions, in lists between which Python has its turn."""

    def __init__(self, target: Backend, prelude: Prelude) -> None:
        assert target.machine
        self.prelude = prelude
        self.contiguous, self._allocate = target.machine.contiguous, target.empty
        self.parts: list[list[Instruction]] = [[]]
        self._loop: _OpenLoop | None = None
        recorders: dict[str, Any] = {name: partial(self.record, name) for name in target.machine.kernels}
        recorders["empty"] = partial(Buffer.new, self)
        if "pack_panels" in recorders:
            recorders["pack"] = partial(native.pack, self)
        super().__init__("traced", target.kernels, target.threads, np, recorders)

    def record(self, kernel: str, *arguments: Any) -> None:
        instruction = Instruction(kernel, arguments)
        (self._loop.place(instruction) if self._loop else self.parts[-1]).append(instruction)

    def pause(self) -> None:
        """What follows is run by another call."""
        self.parts.append([])

    def aligned(self, size: int, dtype: DTypeLike = np.float32) -> Array:
        return self.empty((size,), dtype)

    def tabulate(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._symbolic(self.prelude.derive(function, *arguments))

    def _symbolic(self, late: Late) -> Any:
        if type(late.example) is tuple:
            places = range(len(late.example))
            return tuple(self._symbolic(self.prelude.derive(operator.itemgetter(at), late)) for at in places)
        if isinstance(late.example, np.ndarray):
            return self.given(late, 0)
        return TracedLevel(late) if isinstance(late.example, Level) else late

    def given(self, array: Late, axis: int | None) -> Buffer:
        """An input, which is contiguous. Only along `axis` may its size differ from the example's."""
        shape, place = list(array.example.shape), array.place
        if axis is not None:
            shape[axis] = Size(self.prelude.add(lambda known: known[place].shape[axis]))
        return Buffer.new(self, tuple(shape), array.example.dtype, array)

    def resident(self, array: Array) -> Any:
        return Buffer.new(self, array.shape, array.dtype, array)

    def move(self, source: Any, out: Any) -> None:
        home = out.storage.home
        if (
            source.storage.home is None
            and source.is_whole
            and out.is_whole
            and not isinstance(home, Late | None)
        ):
            source.storage.home = home
        else:
            out[...] = source

    def joined(self, arrays: Sequence[Array], axis: int = 0) -> Array:
        shape, sizes = arrays[0].shape, [array.shape[axis] for array in arrays]
        out = self.empty((*shape[:axis], sum(sizes), *shape[axis + 1 :]), arrays[0].dtype)
        for place, array in zip(cut(out, axis, sizes), arrays, strict=True):
            place[...] = array
        return out

    def result(self, buffer: Any) -> Late:
        """An array that each run makes, and that receives the buffer's values."""
        if buffer.storage.home is not None or not buffer.is_whole:
            buffer = buffer.copy()
        allocate, dtype = self._allocate, buffer.dtype
        home = buffer.storage.home = self.prelude.derive(lambda *shape: allocate(shape, dtype), *buffer.shape)
        return home

    def time(self, level: Level) -> Time:
        return Time(Size(self.prelude.derive(int, level.total)), level.count)

    @contextmanager
    def looping(self, time: Time, level: Level, reverse: bool, backward: bool) -> Iterator[None]:
        """Record a time step. What it computes for all steps at once goes before or after the loop."""
        loop = self._loop = _OpenLoop(time)
        yield
        self._loop = None
        weights = sum(map(_weights, loop.body))
        whole = Instruction("loop", (level, reverse, backward, weights), loop.body, time)
        self.parts[-1] += [*loop.before, whole, *loop.after]


@final
class _OpenLoop:
    def __init__(self, time: Time) -> None:
        self.time = time
        self.before: list[Instruction] = []
        self.body: list[Instruction] = []
        self.after: list[Instruction] = []
        self._unfinished: set[Storage] = set()  # until the last step is over

    def place(self, instruction: Instruction) -> list[Instruction]:
        steps = [operand for operand in instruction.own if self.time.steps_through(operand.buffer)]
        if any(Role.WRITTEN in role for _, role in steps):
            destination = self.body
        elif self._unfinished.isdisjoint(instruction.touched):
            destination = self.before
        else:
            destination = self.after
        if destination is not self.before:
            self._unfinished.update(instruction.written)
        return destination


def by_row(time: Time, rows: Any) -> Any:
    """A matrix with a row for each row of the batch, as a step sees it."""
    return _with_rows(rows, time.rows)


def by_sequence(time: Time, rows: Any) -> Any:
    """A matrix with a row a sequence, as a step sees it. Ops get a copy, which has a row for each row."""
    return replace(_with_rows(rows, time.rows), sequences=time.sequences)


def all_steps(level: Level, rows: Any) -> Any:
    """What a step computes, as a matrix of the whole batch."""
    return _with_rows(rows, level.total)


def _with_rows(buffer: Buffer, count: Any) -> Buffer:
    shape: Shape = (count, *buffer.shape[1:])
    return replace(buffer, shape=shape)


def _weights(instruction: Instruction) -> int:
    if instruction.kernel == "matmul":
        rows, columns = instruction.arguments[1].shape
        return int(rows * columns)
    return _ATTENTION_WEIGHTS if instruction.kernel.startswith("attend") else 0
