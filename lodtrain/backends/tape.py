"""The instructions of a compiled step, which the native `run_tape` kernel carries out at every time step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from lodtrain.backends.reference.dense import Packed
from lodtrain.lod import Array, Level


class Code(IntEnum):
    """What an instruction does with its operands (out, a, b, c) and numbers (p, q)."""

    COPY = 0  # out = a
    ADD = 1  # out = a + b
    MULTIPLY = 2  # out = a * b
    SCALE = 3  # out = a * p + q
    ACTIVATE = 4  # out = Activation(p).at(a)
    PRODUCT = 5  # out = a @ weight + b, if there is a b; the weight is transposed going backward
    NORMALIZE = 6  # out = a normalised with epsilon p; b keeps 1 / deviation
    LSTM = 7  # out, c = the hidden and cell states from gates a and cell b, with forget bias p. Overwrites a


class Operand(NamedTuple):
    value: Array
    per_sequence: bool  # a row for each sequence, rather than for each row
    gradient: Array | None = None  # going backward: read for a result, written for an input
    add: bool = False  # add to the gradient, rather than overwrite it


class Instruction(NamedTuple):
    code: Code
    operands: Sequence[Operand]
    weight: Packed | None
    numbers: tuple[float, float]


# run_tape(level, instructions, reverse, backward). Going backward, instructions come last to first.
RunTape: TypeAlias = Callable[[Level, Sequence[Instruction], bool, bool], None]
