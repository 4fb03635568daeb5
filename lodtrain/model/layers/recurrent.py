"""A config's own cells: `recurrent`, and lstm_unit and gru_unit as one step or as a whole layer."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, final

from lodtrain import layers
from lodtrain.errors import UserError, Where, raise_together, suggest
from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import finest
from lodtrain.layers.basic import joined
from lodtrain.layers.control import as_static
from lodtrain.model.build.block import Block, LayerContext, LayerOptions, Outputs
from lodtrain.model.layers.derived import Derived, derive
from lodtrain.ops import checks
from lodtrain.options import Options, Size, option

StepFunction = Callable[..., tuple[Variable, Sequence[Variable]]]
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Directed(LayerOptions):
    bidirectional: bool = option("Run in both directions, each with its own parameters.", default=False)
    reverse: bool = option("Run from each sequence's end to its start.", default=False)

    def check(self) -> None:
        super().check()
        if self.bidirectional and self.reverse:
            raise self.error("bidirectional already runs in reverse too. Remove one of them", "reverse")

    def run(
        self,
        context: LayerContext,
        inputs: Sequence[Variable],
        step: StepFunction,
        memories: Sequence[Variable | int],
    ) -> tuple[Variable, list[Variable]]:
        """The output and each memory's last value, directions joined."""
        x = finest(inputs)
        if not x.lod_level:
            raise self.error(
                f"{self.type_name} steps through sequences, but this has one row an example", "input"
            )
        directions = [False, True] if self.bidirectional else [self.reverse]
        results = []
        for reverse in directions:
            carries = [
                context.carry(x, start.width, start)
                if isinstance(start, Variable)
                else context.carry(x, start)
                for start in memories
            ]
            initial = [carry.initial or memory for carry, memory in zip(carries, memories, strict=True)]
            with current_program().name_scope("bw" if reverse else "fw"):
                out, lasts = layers.recurrent(inputs, step, initial, reverse=reverse)
            for carry, last in zip(carries, lasts, strict=True):
                carry.keep(last)
            results.append([out, *lasts])
        out, *lasts = map(joined, zip(*results, strict=True))
        return out, lasts


@final
class Memory(Options):
    """What one step hands to the next."""

    size: Size = option("Its width.")
    next: str = option("The layer, or layer.output, that becomes its value in the next step.")
    init: str | None = option(
        "Its first value: a layer with one row a sequence, a `parameter`, or a number. Default: 0.",
        default=None,
    )


@final
class Recurrent(Directed, type="recurrent"):
    """A cell of your own. `.last` is its last state, and each memory's last value goes by its name."""

    memories: dict[str, Memory] = option("In the step, a memory's name stands for its previous value.")
    step: dict[str, LayerOptions] = option("Layers, in which the input's name stands for its current row.")
    output: str | None = option("The result of each step. Default: the step's last layer.", default=None)

    def check(self) -> None:
        super().check()
        if not self.step:
            raise self.error("a step needs at least one layer", "step")
        if not self.memories:
            raise self.error(
                "a cell needs a memory. Without one, put its layers directly under `model`", "memories"
            )
        raise_together(
            memory.error(
                "a memory's name holds no . or @, and is not `last` or a layer of the step. Rename it"
            )
            for name, memory in self.memories.items()
            if name in ("", "last", *self.step) or "." in name or "@" in name
        )

    def build(self, context: LayerContext) -> Outputs:
        inputs = context.inputs()
        x = finest(inputs)
        shown = 0  # the memory that `.last` means: the one that is also the output, or else the first

        def step(*current: Variable) -> tuple[Variable, list[Variable]]:
            nonlocal shown
            rows, previous = current[: len(inputs)], current[len(inputs) :]
            bound = dict(zip(context.input_names, rows, strict=False))
            for name, memory in self.memories.items():
                if name in bound:
                    raise memory.error(f"{name!r} is also this layer's input. Rename the memory")
            bound.update(zip(self.memories, previous, strict=True))
            first = joined(rows) if len({row.dtype for row in rows}) == 1 else None
            block = context.nested(self.step, bound, first, lambda outer: as_static(outer, x))
            block.build()
            output = block.resolve(self.output, self.where("output")) if self.output else block.last()
            nexts = [self._next(block, memory) for memory in self.memories.values()]
            _check_row(output, self.output or next(reversed(self.step)), self.where("output"))
            block.refuse_unused()
            self._refuse_unread(previous)
            shown = nexts.index(output) if output in nexts else 0
            return output, nexts

        out, lasts = self.run(
            context, inputs, step, [self._start(context, memory, x) for memory in self.memories.values()]
        )
        return {"": out, "last": lasts[shown], **dict(zip(self.memories, lasts, strict=True))}

    def _start(self, context: LayerContext, memory: Memory, x: Variable) -> Variable | int:
        if memory.init is None:
            return memory.size
        if memory.init not in context.block.names() and re.fullmatch(_NUMBER, memory.init):
            return layers.constant(float(memory.init), memory.size)
        start = context.resolve(memory.init, memory.where("init"))
        if start.is_vector and start.width == 1:
            start += layers.constant(0, memory.size)
        if x.lod_level and (start.lod_level or 0) >= x.lod_level:
            raise memory.error(f"{memory.init!r} must have one row a sequence. Pool it, or use .last", "init")
        if start.width != memory.size or start.dtype != "float32":
            raise memory.error(
                f"{memory.init!r} is {start.width} wide, and this memory {memory.size}. "
                + ("Make them equal" if start.is_vector else f"Put an fc of size {memory.size} between them"),
                "init",
            )
        return start

    def _next(self, block: Block, memory: Memory) -> Variable:
        if (name := memory.next.partition(".")[0]) not in block.names():
            raise memory.error(f"the step has no layer {name!r}. {suggest(name, self.step)}", "next")
        value = block.resolve(memory.next, memory.where("next"))
        _check_row(value, memory.next, memory.where("next"))
        if value.width != memory.size:
            raise memory.error(
                f"{memory.next!r} is {value.width} wide, but this memory's size is {memory.size}. "
                "Make them equal",
                "next",
            )
        return value

    def _refuse_unread(self, previous: Sequence[Variable]) -> None:
        read = {variable for node in current_program().nodes for variable in node.inputs}
        named = {self.output, *(memory.next for memory in self.memories.values())}
        raise_together(
            memory.error(
                f"nothing in the step reads this memory. Name {name!r} as a layer's input, or remove it"
            )
            for (name, memory), variable in zip(self.memories.items(), previous, strict=True)
            if variable not in read and name not in named
        )


def _check_row(value: Variable, name: str, where: Where) -> None:
    if value.is_vector:
        raise UserError(f"{name!r} is the same for every row. Name a layer that the step computes", where)
    if value.lod_level:
        raise UserError(
            f"{name!r} is a whole sequence, and a step gives one row. A sequence from outside is the same at "
            "every step: attend to it or, to get its current row, add it to this layer's `input`",
            where,
        )


class Unit(Directed, Derived):
    """With `hidden_size`, a whole layer over sequences. With the previous states, one step."""

    states: ClassVar[tuple[str, ...]] = ("hidden_t_prev",)

    hidden_size: Size | None = option("As a layer over sequences: the width of the state.", default=None)
    hidden_t_prev: str | None = option("As one step: the previous hidden state.", default=None)

    def check(self) -> None:
        super().check()
        given = [key for key in self.states if getattr(self, key) is not None]
        if len(given) != (0 if self.hidden_size else len(self.states)):
            raise self.error(
                f"give either hidden_size (a layer over sequences) or {' and '.join(self.states)} (one step)"
            )
        if given and (self.bidirectional or self.reverse):
            raise self.error("one step has no direction. Set it on the recurrent layer around this one")

    def build(self, context: LayerContext) -> Outputs:
        x, given = context.input(), self.arguments(context)
        checks.matrices(self.type_name, x)

        def step(row: Variable, *previous: Variable) -> tuple[Variable, Sequence[Variable]]:
            result: Any = getattr(layers, self.type_name)(row, *previous, **given)
            states = result if isinstance(result, tuple) else (result,)
            return states[0], states

        if self.hidden_size:
            out, lasts = self.run(context, [x], step, [self.hidden_size] * len(self.states))
            return {"": out, "last": lasts[0]}
        out, states = step(x, *(context.resolve(getattr(self, key), self.where(key)) for key in self.states))
        return {"": out, **dict(zip(("hidden", "cell"), states, strict=False))}


class LstmUnit(Unit):
    states = ("hidden_t_prev", "cell_t_prev")

    cell_t_prev: str | None = option("As one step: the previous cell state.", default=None)


derive(LstmUnit, layers.lstm_unit, ("name",))
derive(Unit, layers.gru_unit, ())
