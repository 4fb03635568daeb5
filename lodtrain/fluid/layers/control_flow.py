"""DynamicRNN and StaticRNN, whose blocks become steps of the engine's `recurrent`; and IfElse."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, final

from numpy.typing import DTypeLike

from lodtrain import layers
from lodtrain.fluid.framework import Operator, Value, Variable, current_block, dtype_name
from lodtrain.fluid.layers.tensor import as_matrix, cast, row_size, with_row_shape, without_lod
from lodtrain.fluid.operators import append, needed, operator, replay, temporary
from lodtrain.fluid.refusal import refuse_arguments
from lodtrain.graph import Spec
from lodtrain.layers.declare import apply
from lodtrain.ops.axes import Transpose, Unflatten
from lodtrain.ops.elementwise import Full
from lodtrain.ops.padding import Unpad
from lodtrain.ops.recurrent.op import DropLevels, RowPerSequence
from lodtrain.ops.sequence_edits import LongestFirst, ResetLoD


@final
@dataclass
class _Memory:
    previous: Variable
    init: Variable | None  # without one, it starts at `value`
    value: float
    is_by_rank: bool
    next: Variable


class _Rnn:
    """The ops of the block are cut out of the program at its end, and one op that replays them is put in."""

    def __init__(self, name: str | None = None) -> None:
        self._name, self._is_open = name or type(self).__name__, False
        self._inputs: dict[str, Variable] = {}  # by the name of their current row
        self._memories: dict[str, _Memory] = {}
        self._outputs: list[Variable] = []
        self._step: list[Operator] = []
        self._results: list[Variable] | None = None

    @contextmanager
    def _block(self) -> Iterator[None]:
        if self._is_open or self._results is not None:
            raise ValueError(f"{self._name}: its block can be entered only once")
        ops = current_block().ops
        start, self._is_open = len(ops), True
        yield
        self._step, ops[start:], self._is_open = ops[start:], [], False
        if not self._inputs or not self._outputs:
            raise ValueError(f"{self._name}: its block needs a step_input and an output")
        starts = [memory.init.name for memory in self._memories.values() if memory.init]
        read = [*needed(self._step, [*self._ends(), *starts])[1], *(x.name for x in self._inputs.values())]
        names = [name for name in dict.fromkeys(read) if name not in (*self._inputs, *self._memories)]
        outside = {name for one in ops for name in one.outputs}
        for name in (name for one in self._step for name in one.outputs):
            if name in outside or current_block().var(name).persistable:
                raise NotImplementedError(f"{self._name}: a step cannot write to {name!r}. Use a memory")

        def run(*values: Value) -> list[Value]:
            return self._lowered(dict(zip(names, values, strict=True)))

        self._results = append(self._name, run, list(map(current_block().var, names)))

    def _check_open(self, method: str, *variables: Variable) -> None:
        if not self._is_open:
            raise ValueError(f"{self._name}.{method} must be called inside its block")
        if not all(isinstance(variable, Variable) for variable in variables):
            raise TypeError(f"{self._name}.{method} takes Variables")

    def _row(self, x: Variable, spec: Spec) -> Variable:
        row = temporary(self._name, spec)
        self._inputs[row.name] = x
        return row

    def _memory(self, spec: Spec, init: Variable | None, value: float, is_by_rank: bool = False) -> Variable:
        previous = temporary(self._name, spec)
        self._memories[previous.name] = _Memory(previous, init, value, is_by_rank, previous)
        return previous

    def _update_memory(self, memory: Variable, value: Variable) -> None:
        self._check_open("update_memory", memory, value)
        if memory.name not in self._memories:
            raise ValueError(f"{self._name}.update_memory: {memory.name!r} is none of its memories")
        self._memories[memory.name].next = value

    def output(self, *outputs: Variable) -> None:
        self._check_open("output", *outputs)
        self._outputs += outputs

    def __call__(self) -> Any:
        if self._results is None:
            raise ValueError(f"{self._name}: its outputs exist once its block has ended")
        return self._results[0] if len(self._results) == 1 else list(self._results)

    def _ends(self) -> list[str]:
        return [x.name for x in (*self._outputs, *(memory.next for memory in self._memories.values()))]

    def _lowered(self, outer: Mapping[str, Value]) -> list[Value]:
        raise NotImplementedError

    def _loop(
        self, operators: Sequence[Operator], outer: Mapping[str, Value], sequences: Mapping[str, Value]
    ) -> list[Value]:
        """The outputs, as sequences. The engine's loop has one output, and its memories are matrices."""
        memories, first = self._memories.values(), next(iter(sequences.values()))
        shapes: list[tuple[int, ...]] = []  # of the outputs' rows

        def start(memory: _Memory) -> Value:
            if memory.init is None:
                return apply(Full((row_size(memory.previous),), memory.value, memory.previous.dtype))
            making, read = needed(operators, [memory.init.name])
            if not outer.keys() >= set(read):
                raise ValueError(f"{self._name}: a memory's init cannot follow from a step_input or a memory")
            rows = without_lod(as_matrix(replay(making, outer)[memory.init.name]))
            return apply(LongestFirst(), rows, first) if memory.is_by_rank else rows

        def step(*current: Value) -> tuple[Value, list[Value]]:
            given = {**outer, **dict(zip(sequences, current, strict=False))}
            for memory, rows in zip(memories, current[len(sequences) :], strict=True):
                given[memory.previous.name] = with_row_shape(rows, memory.previous.shape[1:])
            values = replay(needed(operators, self._ends())[0], given)
            shapes.extend(values[output.name].shape[1:] for output in self._outputs)
            ends, count = [as_matrix(values[name]) for name in self._ends()], len(shapes)
            return ends[0] if count == 1 else layers.concat(ends[:count], 1), ends[count:]

        out, _ = layers.recurrent(list(sequences.values()), step, list(map(start, memories)))
        parts = [out] if len(shapes) == 1 else layers.split(out, list(map(math.prod, shapes)))
        return list(map(with_row_shape, parts, shapes))


@final
class DynamicRNN(_Rnn):
    """A step over sequences."""

    def block(self) -> AbstractContextManager[None]:
        return self._block()

    def step_input(self, x: Variable, level: int = 0) -> Variable:
        """The current row or, of an input with two LoD levels, the current inner sequence."""
        self._check_open("step_input", x)
        refuse_arguments("DynamicRNN.step_input", level=level)
        return self._row(x, Spec((-1, *x.shape[1:]), x.dtype, max(x.lod_level - 1, 0)))

    def static_input(self, x: Variable) -> Variable:
        """A row, or a sequence, for each sequence. The engine's step sees any value from outside so."""
        self._check_open("static_input", x)
        return x

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        value: float = 0.0,
        need_reorder: bool = False,
        dtype: DTypeLike = "float32",
    ) -> Variable:
        """Without `need_reorder`, row k of `init` goes to the k-th longest sequence."""
        self._check_open("memory", *[] if init is None else [init])
        if init:
            return self._memory(Spec((-1, *init.shape[1:]), init.dtype, 0), init, 0, not need_reorder)
        if shape is None:
            raise ValueError(f"{self._name}.memory: give init or shape")
        return self._memory(Spec((-1, *shape), dtype_name(dtype), 0), None, value)

    def update_memory(self, ex_mem: Variable, new_mem: Variable) -> None:
        self._update_memory(ex_mem, new_mem)

    def _lowered(self, outer: Mapping[str, Value]) -> list[Value]:
        inputs = {name: outer[x.name] for name, x in self._inputs.items()}
        nested = {name: x for name, x in inputs.items() if (x.lod_level or 0) > 1}
        if not nested:
            return self._loop(self._step, outer, inputs)
        # What a step makes of an inner sequence alone is made for all of them at once, before the loop.
        before, looped, varying = [], [], {*self._memories, *inputs.keys() - nested.keys()}
        for one in self._step:
            if varying.isdisjoint(one.inputs):
                before.append(one)
            else:
                looped.append(one)
                varying.update(one.outputs)
        read = [name for name in needed(looped, self._ends())[1] if name not in varying]
        inner = {name: apply(DropLevels(1), x) for name, x in nested.items()}
        values = replay(needed(before, read)[0], {**outer, **inner})
        like = apply(RowPerSequence(), next(iter(nested.values())))
        sequences = {name: x for name, x in inputs.items() if name not in nested}
        for name in read:
            if not nested.keys().isdisjoint(needed(before, [name])[1]):
                if values[name].lod_level:
                    raise NotImplementedError(
                        f"{self._name}: pool an inner sequence before it meets a memory or an output"
                    )
                sequences[name] = apply(ResetLoD(), values[name], like)
        known = {name: value for name, value in values.items() if name not in (*sequences, *nested)}
        return self._loop(looped, known, sequences)


@final
class StaticRNN(_Rnn):
    """A step along the first axis of padded batches, (steps, batch, ...)."""

    def step(self) -> AbstractContextManager[None]:
        return self._block()

    def step_input(self, x: Variable) -> Variable:
        self._check_open("step_input", x)
        return self._row(x, Spec(x.shape[1:], x.dtype, 0))

    def memory(
        self,
        init: Variable | None = None,
        shape: Sequence[int] | None = None,
        batch_ref: Variable | None = None,
        init_value: float = 0.0,
        init_batch_dim_idx: int = 0,
        ref_batch_dim_idx: int = 1,
    ) -> Variable:
        """`batch_ref` gives the dtype. The batch is always that of the step's inputs."""
        self._check_open("memory", *[] if init is None else [init])
        refuse_arguments("StaticRNN.memory", init_batch_dim_idx=init_batch_dim_idx)
        if init:
            return self._memory(init.spec._replace(lod_level=0), init, 0)
        if shape is None or batch_ref is None:
            raise ValueError(f"{self._name}.memory: give init, or shape and batch_ref")
        return self._memory(Spec((-1, *shape[1:]), batch_ref.dtype, 0), None, init_value)

    def update_memory(self, mem: Variable, var: Variable) -> None:
        self._update_memory(mem, var)

    def step_output(self, o: Variable) -> None:
        self.output(o)

    def _lowered(self, outer: Mapping[str, Value]) -> list[Value]:
        padded = {name: without_lod(outer[x.name]) for name, x in self._inputs.items()}
        unpad, first = Unpad(batch_first=False), next(iter(padded.values()))
        sequences = {name: with_row_shape(apply(unpad, x, None), x.shape[2:]) for name, x in padded.items()}
        by_batch = [apply(Unflatten((1, 0)), out, first) for out in self._loop(self._step, outer, sequences)]
        return [apply(Transpose((1, 0, *range(2, len(out.shape)))), out) for out in by_batch]


@operator
def split_lod_tensor(input: Value, mask: Value, level: int = 0) -> tuple[Value, Value]:
    """The sequences of `level`, or the rows, where the mask is true; and the others."""
    return layers.split_lod_tensor(input, cast(mask, "bool"), level)


@operator
def merge_lod_tensor(in_true: Value, in_false: Value, x: Value, mask: Value, level: int = 0) -> Value:
    return layers.merge_lod_tensor(in_true, in_false, x, cast(mask, "bool"), level)


@final
class IfElse:
    """Sends each row, or each sequence, through one of two blocks. `cond` has a bool for each."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        self.cond, self._name = cond, name or "IfElse"
        self._side: int | None = None
        self._outputs: tuple[list[Variable], list[Variable]] = [], []

    @contextmanager
    def _block(self, side: int) -> Iterator[None]:
        self._check(is_inside=False)
        self._side = side
        yield
        self._side = None

    def true_block(self) -> AbstractContextManager[None]:
        return self._block(0)

    def false_block(self) -> AbstractContextManager[None]:
        return self._block(1)

    def _check(self, is_inside: bool) -> int:
        if is_inside != (self._side is not None):
            raise ValueError(
                f"{self._name}: this must be {'inside one' if is_inside else 'outside both'} of its blocks"
            )
        return self._side or 0

    def input(self, x: Variable) -> Any:
        return split_lod_tensor(x, self.cond)[self._check(is_inside=True)]

    def output(self, *outs: Variable) -> None:
        self._outputs[self._check(is_inside=True)].extend(outs)

    def __call__(self) -> list[Variable]:
        """The outputs, merged. If only one block has any, those as they are."""
        self._check(is_inside=False)
        true, false = self._outputs
        if bool(true) != bool(false):
            return true or false
        if not true or len(true) != len(false):
            raise ValueError(f"{self._name}: its blocks have {len(true)} and {len(false)} outputs")
        return [merge_lod_tensor(*pair, self.cond, self.cond) for pair in zip(true, false, strict=True)]
