"""A tracer's instructions as programs of a machine, and running them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any, final

from lodtrain.backends import Backend, machine
from lodtrain.backends.machine import Given, Machine, Picks, Slot, View
from lodtrain.backends.reference.roles import Role
from lodtrain.graph.compile import passes
from lodtrain.graph.compile.buffers import Buffer, Storage
from lodtrain.graph.compile.instructions import Instruction, Time
from lodtrain.graph.compile.prelude import Extent, Late, Prelude, Size
from lodtrain.graph.compile.tracer import TracedLevel, Tracer
from lodtrain.lod import Array


@final
class Code:
    """With `keeps_forms`, what follows from the parameters alone is computed only when they have changed."""

    def __init__(self, tracer: Tracer, target: Backend, keeps_forms: bool) -> None:
        assert target.machine
        self._machine = target.machine
        parts = passes.without_unused(tracer.parts)
        recorded = list(chain(*parts))
        settled = passes.settled(recorded) if keeps_forms else []
        caches = [view.storage for own in recorded for view, role in own.operands if Role.CACHE in role]
        for storage in {*caches, *(storage for own in settled for storage in own.written)}:
            storage.home = target.aligned(int(storage.size), storage.dtype)
        parts = [
            passes.fused([own for own in part if own not in settled], self._machine.unfused) for part in parts
        ]
        writer = _Writer(self._machine, tracer.prelude, [*settled, *chain(*parts)])
        self._forms = writer.program(settled) if settled else None
        self._parts = list(map(writer.program, parts))
        self._version: object = None
        self._inputs = writer.inputs
        self._steps = tracer.prelude.steps

    def prepare(self, known: list[Any]) -> None:
        """Extend a run's inputs by the prelude's values, or raise Mismatch."""
        for step in self._steps:
            known.append(step(known))

    def run(
        self, known: list[Any], version: object, part: int = 0, arena: Array | None = None
    ) -> Array | None:
        """`version` changes with the parameters. Parts that follow one another share an `arena`."""
        inputs = [known[place] for place in self._inputs]
        if self._forms and version != self._version:
            self._machine.run(self._forms, inputs)
            self._version = version
        if arena is not None:
            return self._machine.run_in(arena, self._parts[part], inputs)
        self._machine.run(self._parts[part], inputs)
        return None


@final
class _Writer:
    """All programs of one Code have the same storages and inputs."""

    def __init__(self, target: Machine, prelude: Prelude, instructions: Sequence[Instruction]) -> None:
        self.inputs: dict[int, int] = {}  # from a place in the prelude to one among the machine's inputs
        self._machine, self._prelude = target, prelude
        self._local = passes.step_local(instructions)
        hosts = {storage: storage for own in instructions for storage in own.touched}
        for instruction in instructions:
            hosts |= passes.recycled(instruction.body, self._local)
        storages = {host: number for number, host in enumerate(dict.fromkeys(hosts.values()))}
        self._numbers = {storage: storages[host] for storage, host in hosts.items()}
        sizes = {storage: self._bytes(storage) for storage in storages if storage.home is None}
        slots = passes.slots(instructions, sizes)
        self._storages = [
            Slot(slots[storage], self._size(sizes[storage]))
            if storage in sizes
            else self._value(storage.home)
            for storage in storages
        ]

    def program(self, instructions: Sequence[Instruction]) -> object:
        return self._machine.program(self._storages, [self._instruction(own) for own in instructions])

    def _bytes(self, storage: Storage) -> Extent:
        size = storage.size
        if storage in self._local:
            assert isinstance(size, Size)
            size = self._local[storage].sequences * size.factor
        return size * storage.dtype.itemsize

    def _input(self, late: Late) -> int:
        return self.inputs.setdefault(late.place, len(self.inputs) + 1)

    def _size(self, size: Extent) -> machine.Size:
        return (self._input(size.late), size.factor, size.base) if isinstance(size, Size) else (-1, 0, size)

    def _instruction(self, instruction: Instruction, time: Time | None = None) -> tuple[Any, ...]:
        arguments = [self._value(argument, time) for argument in instruction.arguments]
        if instruction.body:
            arguments.append([self._instruction(inner, instruction.time) for inner in instruction.body])
        return self._machine.instruction(instruction.kernel, *arguments)

    def _value(self, value: Any, time: Time | None = None) -> Any:
        if isinstance(value, tuple | list):
            return getattr(value, "_make", list)(self._value(part, time) for part in value)
        if isinstance(value, Buffer):
            return self._view(value, time)
        if isinstance(value, TracedLevel):
            value = value.late
        elif isinstance(value, Size):
            value = self._prelude.derive(int, value)
        return Given(self._input(value)) if isinstance(value, Late) else value

    def _view(self, buffer: Buffer, time: Time | None) -> View:
        shape, picks = list(buffer.shape), Picks.EVERY_ROW
        if time and time.steps_through(buffer):
            picks = Picks.STEP_ROWS
            if buffer.sequences is not None or buffer.storage in self._local:
                shape[0], picks = time.sequences, Picks.STEP_SEQUENCES
        return View(
            self._numbers[buffer.storage],
            buffer.dtype.name,
            picks,
            self._size(buffer.offset),
            tuple(map(self._size, shape)),
            tuple(map(self._size, buffer.strides)),
        )
