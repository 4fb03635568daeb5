"""Lowering a step to native instructions, so that its time loop makes no Python call.

Each variable gets one array for the whole batch. Backward finds every value there, and each weight's
gradient is a single product over all rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, final

import numpy as np

from lodtrain.backends.tape import Code, Instruction, Operand
from lodtrain.graph import Context, Gradient, Node, Products, Variable
from lodtrain.graph.op import Backward
from lodtrain.graph.plan import Values
from lodtrain.lod import Array, Level
from lodtrain.ops.dropout import Dropout, drop
from lodtrain.ops.elementwise import Activate, Arithmetic, Normalize, Scale
from lodtrain.ops.linear import Linear, packed_rows
from lodtrain.ops.lstm_step import LstmStep
from lodtrain.ops.recurrent.step import Kind, Step
from lodtrain.ops.shape import Concat, Identity, Split

_LOWERED = (Activate, Arithmetic, Concat, Dropout, Identity, Linear, LstmStep, Normalize, Scale, Split)


def can_lower(step: Step) -> bool:
    """Whether the step is plain row-by-row arithmetic. Attention, for one, is not."""

    def fits(node: Node) -> bool:
        variables = [variable for variable in (*node.inputs, *node.outputs) if variable]
        broadcasts = isinstance(node.op, Arithmetic) and len({variable.width for variable in variables}) > 1
        plain = all(
            not variable.lod_level and len(variable.shape) <= 2 and not _blocks(variable, node)
            for variable in variables
        )
        return isinstance(node.op, _LOWERED) and node.op.rowwise and plain and not broadcasts

    return all(map(fits, step.nodes))


def _blocks(variable: Variable, node: Node) -> bool:
    return variable.stop_gradient and variable in node.outputs


@final
@dataclass(eq=False)
class _Slot:
    """An array that instructions read or write, or some of its columns."""

    value: Array
    per_sequence: bool = False
    whole: _Slot | None = None  # the slot whose `columns` these are
    columns: slice = field(default_factory=lambda: slice(None))
    readers: int = 0
    gradient: Array | None = None

    def part(self, start: int, end: int) -> _Slot:
        self.readers += 2  # never a sole reader's to overwrite
        return _Slot(self.value[:, start:end], self.per_sequence, self, slice(start, end))

    @property
    def private(self) -> bool:
        return self.readers == 1 and self.whole is None and not self.per_sequence


class _Entry(NamedTuple):
    code: Code
    slots: tuple[_Slot, ...]
    numbers: tuple[float, float]
    weight: tuple[Variable, int] | None  # and the first of its rows


@final
class _Tape:
    def __init__(self, step: Step, context: Context, level: Level, inputs: Values) -> None:
        self.step, self.context, self.backend, self.level, self.inputs = (
            step,
            context,
            context.backend,
            level,
            inputs,
        )
        self.entries: list[_Entry] = []
        self.slots: dict[Variable | None, _Slot] = {}

    def slot(self, variable: Variable | None) -> _Slot:
        if variable not in self.slots:
            assert variable
            rows = self.inputs[variable].rows
            per_sequence = self.step.kind(variable) is not Kind.ROW
            if self.step.kind(variable) is Kind.CONSTANT:
                rows = np.broadcast_to(rows, (self.level.count, variable.width))
            self.slots[variable] = _Slot(rows, per_sequence)
        return self.slots[variable]

    def fresh(self, width: int) -> _Slot:
        return _Slot(self.backend.empty((self.level.total, width), np.float32))

    def emit(
        self,
        code: Code,
        out: _Slot,
        *others: _Slot,
        numbers: tuple[float, float] = (0, 0),
        weight: tuple[Variable, int] | None = None,
    ) -> _Slot:
        for slot in others[:2]:
            slot.readers += 1
        self.entries.append(_Entry(code, (out, *others), numbers, weight))
        return out

    def lower(self, node: Node) -> Sequence[_Slot]:
        op, width = node.op, node.outputs[0].width
        if isinstance(op, Linear):
            weight, bias, addend, *xs = node.inputs
            assert weight and op.starts
            sums = [self.slot(term) for term in (addend or bias,) if term]
            for part, start in zip(map(self.slot, xs), op.starts, strict=True):
                sums = [self.emit(Code.PRODUCT, self.fresh(width), part, *sums, weight=(weight, start))]
            return sums
        x = self.slot(node.inputs[0])
        if isinstance(op, Identity) or (isinstance(op, Dropout) and not self.context.training):
            return [x]
        if isinstance(op, Split):
            return [x.part(end - size, end) for size, end in zip(op.sizes, accumulate(op.sizes), strict=True)]
        out = self.fresh(width)
        if isinstance(op, Concat):
            ends = accumulate(part.width for part in node.inputs if part)
            for part, end in zip(map(self.slot, node.inputs), ends, strict=True):
                self.emit(Code.COPY, out.part(end - part.value.shape[1], end), part)
        elif isinstance(op, Arithmetic):
            self.emit(Code.ADD if op.kind == "add" else Code.MULTIPLY, out, x, self.slot(node.inputs[1]))
        elif isinstance(op, Scale):
            self.emit(Code.SCALE, out, x, numbers=(op.scale, op.bias))
        elif isinstance(op, Activate):
            self.emit(Code.ACTIVATE, out, x, numbers=(op.activation, 0))
        elif isinstance(op, Normalize):
            self.emit(Code.NORMALIZE, out, x, self.fresh(1), numbers=(op.epsilon, 0))
        elif isinstance(op, Dropout):
            keys = self.slot(node.inputs[1]).value.reshape(-1)
            mask = drop(self.context, np.ones_like(out.value), keys, op.name, op.probability)
            self.emit(Code.MULTIPLY, out, x, _Slot(mask))
        elif isinstance(op, LstmStep):
            gates = (
                x if self._may_overwrite(node.inputs[0]) else self.emit(Code.COPY, self.fresh(4 * width), x)
            )
            cell = self.fresh(width)
            self.emit(Code.LSTM, out, gates, self.slot(node.inputs[1]), cell, numbers=(op.forget_bias, 0))
            return [out, cell]
        return [out]

    def _may_overwrite(self, variable: Variable | None) -> bool:
        """Whether one node reads it, and the op that made it does not need it going backward."""
        nodes = self.step.nodes
        made = any(variable in node.outputs and isinstance(node.op, Linear | Arithmetic) for node in nodes)
        return (
            made
            and variable is not self.step.output
            and sum(node.inputs.count(variable) for node in nodes) == 1
        )

    def _weight(self, entry: _Entry, transpose: bool) -> object:
        if entry.weight is None:
            return None
        variable, start = entry.weight
        end = start + entry.slots[1].value.shape[1]
        return packed_rows(self.backend, self.inputs[variable], start, end, transpose)

    def forward(self) -> list[Instruction]:
        return [
            Instruction(
                entry.code,
                [Operand(slot.value, slot.per_sequence) for slot in entry.slots],
                self._weight(entry, False),
                entry.numbers,
            )
            for entry in self.entries
        ]

    def gradient(self, slot: _Slot) -> Array:
        """A slot's gradient so far: zeros, if nothing has been written to it."""
        if slot.whole:
            return self.gradient(slot.whole)[:, slot.columns]
        if slot.gradient is None:
            slot.gradient = self.backend.zeros(slot.value.shape, np.float32)
        return slot.gradient

    def backward(self, states: Sequence[_Slot]) -> list[Instruction]:
        """The first write to a gradient overwrites it, which spares clearing it, and later ones add."""
        instructions = []
        for entry in reversed(self.entries):
            code, (out, *others) = entry.code, entry.slots
            operands = [Operand(out.value, out.per_sequence, self.gradient(out))]
            for place, slot in enumerate(others):
                gradient, add = None, False
                if code is Code.LSTM and place == 0:
                    slot.gradient = gradient = slot.value
                elif (code is Code.ADD or (code is Code.PRODUCT and place == 1)) and slot.private:
                    slot.gradient = out.gradient  # a sum hands its gradient on as it is
                elif slot in states:
                    gradient = slot.gradient
                elif slot.gradient is None and not slot.whole and not slot.per_sequence and place < 2:
                    slot.gradient = gradient = self.backend.empty(slot.value.shape, np.float32)
                else:
                    gradient, add = self.gradient(slot), True
                operands.append(Operand(slot.value, slot.per_sequence, gradient, add))
            instructions.append(Instruction(code, operands, self._weight(entry, True), entry.numbers))
        return instructions

    def input_gradient(self, variable: Variable) -> Gradient | None:
        terms = [
            (entry.weight[1], entry.slots[1].value, self.gradient(entry.slots[0]))
            for entry in self.entries
            if entry.weight and entry.weight[0] is variable
        ]
        if terms:
            return Products(variable.shape, terms)
        gradient = self.slots[variable].gradient if variable in self.slots else None
        constant = self.step.kind(variable) is Kind.CONSTANT
        return self.backend.total(gradient) if constant and gradient is not None else gradient


def run_tape(
    step: Step, context: Context, level: Level, reverse: bool, states: Sequence[Array], inputs: Values
) -> tuple[Array, Backward]:
    """As `run_loop`."""
    kernel, tape = context.backend.run_tape, _Tape(step, context, level, inputs)
    assert kernel
    carried = [_Slot(state, per_sequence=True) for state in states]
    for memory, state in zip(step.memories, carried, strict=True):
        tape.slots[memory] = tape.emit(Code.COPY, tape.fresh(memory.width), state)
    for node in step.nodes:
        tape.slots.update(zip(node.outputs, tape.lower(node), strict=True))
    out = tape.emit(Code.COPY, tape.fresh(step.output.width), tape.slot(step.output))
    for variable, state in zip(step.nexts, carried, strict=True):
        tape.emit(Code.COPY, state, tape.slot(variable))
    kernel(level, tape.forward(), reverse, False)

    def backward(d_out: Array, d_states: Sequence[Array]) -> list[Gradient | None]:
        out.gradient = d_out
        for state, d_state in zip(carried, d_states, strict=True):
            state.gradient = d_state
        kernel(level, tape.backward(carried), reverse, True)
        return [tape.input_gradient(variable) for variable in inputs]

    return out.value, backward
