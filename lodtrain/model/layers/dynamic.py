"""A config's dynamic_lstm, dynamic_lstmp and dynamic_gru, which models from Fluid are made of."""

from __future__ import annotations

from typing import final

from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import ActName
from lodtrain.layers.dynamic import DynamicGru, DynamicLstm
from lodtrain.layers.initializers import Constant, Xavier
from lodtrain.layers.parameters import named_parameter
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.ops import checks
from lodtrain.options import Positive, Size, option


def _parameter(slot: str, rows: int, width: int) -> Variable:
    fill = Constant() if slot == "b" else Xavier()
    return named_parameter(f"{current_program().scope_name}_{slot}", None, (rows, width), "float32", fill)


class Dynamic(LayerOptions):
    is_reverse: bool = option("Run from each sequence's end to its start.", default=False)
    gate_activation: ActName = option("For the gates.", default="sigmoid")
    candidate_activation: ActName = option("For the candidate.", default="tanh")

    def sequences(self, context: LayerContext) -> Variable:
        x = context.input()
        checks.sequences(self.type_name, x)
        return x


class Lstm(Dynamic):
    size: Size = option("The input's width, which is four times the cell's.")
    use_peepholes: bool = option("Let the gates read the cell.", default=True)
    cell_activation: ActName = option("For the cell, on its way out.", default="tanh")

    def check(self) -> None:
        super().check()
        if self.size % 4:
            raise self.error(f"this is four times the cell's width, as in {4 * self.size}", "size")

    def equations(self) -> DynamicLstm:
        return DynamicLstm(
            self.gate_activation, self.cell_activation, self.candidate_activation, self.is_reverse
        )

    def weights(self) -> list[Variable]:
        return [_parameter("w", self.size // 4, self.size)]

    def build(self, context: LayerContext) -> Outputs:
        x, weights, width = self.sequences(context), self.weights(), self.size // 4
        bias = _parameter("b", 1, width * (7 if self.use_peepholes else 4))
        carries = [context.carry(x, weights[0].shape[0]), context.carry(x, width)]
        hidden, cell, lasts = self.equations().run(x, weights, bias, [carry.initial for carry in carries])
        for carry, last in zip(carries, lasts, strict=True):
            carry.keep(last)
        return {"": hidden, "cell": cell, "last": lasts[0]}


@final
class PlainLstm(Lstm, type="dynamic_lstm"):
    """Fluid's LSTM over an input that an fc has projected to the gates. `.cell` is its cell at each row."""


@final
class ProjectedLstm(Lstm, type="dynamic_lstmp"):
    """A dynamic_lstm whose output is projected, also on its way to the next step."""

    proj_size: Size = option("The output's width.")
    proj_activation: ActName = option(
        "For the projection. As in Fluid, any but identity means cell_activation.", default="tanh"
    )
    cell_clip: Positive | None = option("The cell's largest absolute value.", default=None)
    proj_clip: Positive | None = option("The output's largest absolute value.", default=None)

    def equations(self) -> DynamicLstm:
        return super().equations().with_projection(self.proj_activation, self.cell_clip, self.proj_clip)

    def weights(self) -> list[Variable]:
        return [
            _parameter("w", self.proj_size, self.size),
            _parameter("w_projection", self.size // 4, self.proj_size),
        ]


@final
class Gru(Dynamic, type="dynamic_gru"):
    """Fluid's GRU over an input that an fc has projected to three times its size."""

    size: Size = option("The output's width.")
    origin_mode: bool = option("The update gate weighs the old state, not the candidate.", default=False)

    def build(self, context: LayerContext) -> Outputs:
        x = self.sequences(context)
        weight, bias = _parameter("w", self.size, 3 * self.size), _parameter("b", 1, 3 * self.size)
        cell = DynamicGru(self.gate_activation, self.candidate_activation, self.origin_mode, self.is_reverse)
        carry = context.carry(x, self.size)
        hidden, (last,) = cell.run(x, weight, bias, carry.initial)
        carry.keep(last)
        return {"": hidden, "last": last}
