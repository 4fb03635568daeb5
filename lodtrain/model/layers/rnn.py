"""A config's basic_lstm and basic_gru: initial states by name, `.last`, and state carried between chunks."""

from __future__ import annotations

from typing import ClassVar

from lodtrain import layers
from lodtrain.graph import Variable
from lodtrain.layers.declare import apply
from lodtrain.layers.rnn import top_state
from lodtrain.model.build.block import LayerContext, Outputs
from lodtrain.model.build.memory import check_fits
from lodtrain.model.layers.derived import Derived, derive
from lodtrain.ops import checks
from lodtrain.ops.expand import RepeatVector
from lodtrain.ops.recurrent.op import RowPerSequence
from lodtrain.ops.rnn import TopState
from lodtrain.ops.states import StackStates
from lodtrain.options import option

_START_HELP = "A row a sequence or a `parameter`, num_layers * directions * hidden_size wide. Default: zeros."


class Stack(Derived):
    states: ClassVar[tuple[str, ...]] = ("init_hidden",)

    init_hidden: str | None = option(f"The first hidden state. {_START_HELP}", default=None)

    def build(self, context: LayerContext) -> Outputs:
        x, given = context.input(), self.arguments(context)
        checks.matrices(self.type_name, x)
        checks.sequences(self.type_name, x)
        count, size = given["num_layers"] * (1 + given["bidirectional"]), given["hidden_size"]
        check_fits(count * size * size)  # before a stack of absurd size is built
        carries = [
            context.carry(x, count * size, self._start(context, key, x, count * size)) for key in self.states
        ]
        initial = [carry.initial and apply(StackStates(count), carry.initial) for carry in carries]
        out, *lasts = getattr(layers, self.type_name)(x, *initial, **given)
        for carry, last in zip(carries, lasts, strict=True):
            carry.keep(apply(TopState(count), last, out))
        return {"": out, "last": top_state(lasts[0], out)}

    def _start(self, context: LayerContext, key: str, x: Variable, width: int) -> Variable | None:
        if (name := getattr(self, key)) is None:
            return None
        start = context.resolve(name, self.where(key))
        if start.is_vector:
            start = apply(RepeatVector(), start, apply(RowPerSequence(), x))
        if start.lod_level != checks.one_level_up(x):
            raise self.error(f"{name!r} must have one row for each sequence of the input. Pool it first", key)
        if start.width != width or start.dtype != x.dtype:
            raise self.error(
                f"{name!r} is {start.width} wide, and num_layers * directions * hidden_size is {width}. "
                f"Put an fc of size {width} between them",
                key,
            )
        return start


class LstmStack(Stack):
    states = ("init_hidden", "init_cell")

    init_cell: str | None = option(f"The first cell state. {_START_HELP}", default=None)


_PYTHON_ONLY = ("sequence_length", "batch_first", "dtype", "name")
derive(LstmStack, layers.basic_lstm, _PYTHON_ONLY)
derive(Stack, layers.basic_gru, _PYTHON_ONLY, borrowed_help=layers.basic_lstm)
