"""The compiled form: kernels' calls on buffers, some of them gathered in loops over time or in fused runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, final

from lodtrain.backends.reference import kernel_roles
from lodtrain.backends.reference.roles import Role, declared_roles
from lodtrain.graph.compile.buffers import Buffer, Storage
from lodtrain.graph.compile.prelude import Extent, Size, Symbolic, form


class Operand(NamedTuple):
    buffer: Buffer
    role: Role


class Time(NamedTuple):
    """What a loop steps through. A buffer with `rows` rows shows a step only those that it has reached."""

    rows: Size
    sequences: Extent

    def steps_through(self, buffer: Buffer) -> bool:
        return form(buffer.shape[0]) == form(self.rows)


@final
@dataclass(eq=False)
class Instruction:
    """A kernel's call. That of `loop` or `fused` has a `body`, which is its last argument."""

    kernel: str
    arguments: tuple[Any, ...]
    body: list[Instruction] = field(default_factory=list)
    time: Time | None = None
    own: list[Operand] = field(init=False)
    varies: bool = field(init=False)  # whether a size or a number differs from run to run

    def __post_init__(self) -> None:
        leaves = list(_leaves(self.arguments, kernel_roles(self.kernel, len(self.arguments))))
        self.own = [Operand(value, role) for value, role in leaves if isinstance(value, Buffer)]
        sizes = [size for view, _ in self.own for size in (*view.shape, *view.strides, view.offset)]
        others = [value for value, _ in leaves if not isinstance(value, Buffer)]
        self.varies = any(isinstance(size, Size) for size in sizes) or any(
            isinstance(value, Symbolic) for value in others if not isinstance(value, int | float | None)
        )

    @property
    def operands(self) -> list[Operand]:
        return self.own + [operand for inner in self.body for operand in inner.operands]

    @property
    def touched(self) -> list[Storage]:
        return [operand.buffer.storage for operand in self.operands]

    @property
    def written(self) -> list[Storage]:
        return [buffer.storage for buffer, role in self.operands if Role.WRITTEN in role]


def _leaves(values: Sequence[Any], roles: Sequence[Role]) -> Iterator[tuple[Any, Role]]:
    for value, role in zip(values, roles, strict=True):
        if hasattr(value, "_fields"):
            kind: Any = type(value)
            yield from _leaves(value, list(declared_roles(kind).values()))
        elif isinstance(value, tuple | list):
            yield from _leaves(value, [role] * len(value))
        else:
            yield value, role
