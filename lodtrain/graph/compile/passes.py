"""From instructions as they were recorded to those that run, and a place in memory for each buffer."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from lodtrain.backends.reference.roles import Role
from lodtrain.graph.compile.buffers import Storage
from lodtrain.graph.compile.instructions import Instruction, Operand, Time
from lodtrain.graph.compile.prelude import Extent, Size, example_of, form

_USUAL_SIZE = 64  # the least to expect of a size that is small in the example


def _calls(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    for instruction in instructions:
        yield from instruction.body if instruction.time else [instruction]


def without_unused(parts: Sequence[list[Instruction]]) -> list[list[Instruction]]:
    """Drop what leads to no result, such as an embedding that was folded into its projection."""
    waiting = list(_calls(list(chain(*parts))))
    needed = {storage for call in waiting for storage in call.written if storage.home is not None}
    kept: set[Instruction] = set()
    before = -1
    while len(kept) > before:  # a loop's step may read what a later instruction wrote in the step before
        before = len(kept)
        for call in reversed(waiting):
            if call not in kept and not needed.isdisjoint(call.written):
                kept.add(call)
                needed.update(call.touched)
    for instruction in chain(*parts):
        instruction.body = [call for call in instruction.body if call in kept]
    return [
        [instruction for instruction in part if instruction in kept or instruction.body] for part in parts
    ]


def settled(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Those that follow from the parameters alone, such as packing a weight. Not every run needs them."""
    found = [
        instruction
        for instruction in instructions
        if not instruction.varies and all(storage.home is None for storage in instruction.written)
    ]
    while True:
        unsettled = {storage for other in set(instructions) - set(found) for storage in other.written}
        kept = [
            instruction
            for instruction in found
            if unsettled.isdisjoint(instruction.touched)
            and all(storage.home is None or storage.is_parameter for storage in instruction.touched)
        ]
        if len(kept) == len(found):
            return found
        found = kept


def step_local(instructions: Sequence[Instruction]) -> dict[Storage, Time]:
    """The storages that nothing outside their own loop reads. A row for each sequence is enough for them."""
    users = Counter(storage for instruction in instructions for storage in set(instruction.touched))
    return {
        buffer.storage: loop.time
        for loop in instructions
        if loop.time
        for buffer, _ in loop.operands
        if users[buffer.storage] == 1
        and buffer.storage.home is None
        and isinstance(buffer.storage.size, Size)
        and buffer.storage.size.late is loop.time.rows.late
    }


def recycled(body: Sequence[Instruction], local: Collection[Storage]) -> dict[Storage, Storage]:
    """For each of a step's own storages, the one whose memory it uses. Few enough stay in the nearest cache.

    Only equal sizes share, so that a sequence's row stays where no other thread works.
    """
    last_use = {storage: call for call in body for storage in call.touched}
    hosts: dict[Storage, Storage] = {}
    spent: dict[object, list[Storage]] = defaultdict(list)
    for call in body:
        pools = {own: spent[form(own.size), own.dtype] for own in call.touched if own in local}
        for storage, pool in pools.items():
            if storage not in hosts:
                hosts[storage] = pool.pop() if pool else storage
        for storage, pool in pools.items():
            if last_use[storage] is call:
                pool.append(hosts[storage])
    return hosts


def fused(instructions: Sequence[Instruction], unfused: Collection[str]) -> list[Instruction]:
    """Each run of rowwise kernels becomes one, which takes a block of rows through all of them."""
    runs: list[list[Instruction]] = []
    for instruction in instructions:
        may_fuse = runs and runs[-1][0].kernel not in unfused and instruction.kernel not in unfused
        if may_fuse and _can_follow(runs[-1], instruction):
            runs[-1].append(instruction)
        else:
            runs.append([instruction])
    return [run[0] if len(run) == 1 else Instruction("fused", (), run) for run in runs]


def _rows(instruction: Instruction) -> Extent | None:
    """How many rows a kernel works through one by one."""
    results = [buffer for buffer, role in instruction.own if Role.WRITTEN | Role.ROWWISE in role]
    return results[0].shape[0] if results else None


def _can_follow(run: Sequence[Instruction], instruction: Instruction) -> bool:
    rows, own = _rows(run[0]), _rows(instruction)
    if not isinstance(rows, Size) or not isinstance(own, Size) or example_of(rows) != example_of(own):
        return False
    operands = [operand for member in (*run, instruction) for operand in member.own]
    for storage in {buffer.storage for buffer, role in operands if Role.WRITTEN in role}:
        layouts = {_row_layout(operand) for operand in operands if operand.buffer.storage is storage}
        if len(layouts) > 1 or None in layouts:
            return False
    return rows == own


def _row_layout(operand: Operand) -> object:
    """Equal for views whose rows of one number lie in the same row of their storage. None if unknown."""
    buffer, role = operand
    stride, offset = buffer.strides[0], buffer.offset
    if Role.ROWWISE not in role or not isinstance(buffer.shape[0], Size) or isinstance(stride, Size):
        return None
    start = (
        (offset.late, offset.factor, offset.base // stride)
        if isinstance(offset, Size)
        else offset // max(stride, 1)
    )
    return buffer.dtype, stride, start


def slots(instructions: Sequence[Instruction], sizes: dict[Storage, Extent]) -> dict[Storage, int]:
    """A slot of the arena for each of these storages. A slot is taken again once its storage is spent."""
    last_use = {storage: place for place, own in enumerate(instructions) for storage in own.touched}
    assigned: dict[Storage, int] = {}
    capacities: list[int] = []
    free: list[int] = []
    for place, instruction in enumerate(instructions):
        planned = [storage for storage in dict.fromkeys(instruction.touched) if storage in sizes]
        for storage in planned:
            if storage not in assigned:
                size = _expected(sizes[storage])
                # The latest to be freed is the likeliest to be in the cache.
                fitting = [slot for slot in reversed(free) if size / 2 <= capacities[slot] <= 4 * size]
                slot = assigned[storage] = fitting[0] if fitting else len(capacities)
                if fitting:
                    free.remove(slot)
                    capacities[slot] = max(capacities[slot], size)
                else:
                    capacities.append(size)
        free += [assigned[storage] for storage in planned if last_use[storage] == place]
    return assigned


def _expected(size: Extent) -> int:
    return max(size.late.example, _USUAL_SIZE) * size.factor + size.base if isinstance(size, Size) else size
