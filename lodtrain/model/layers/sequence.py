"""The sequence layers that use other rows than the current one, and so must say how."""

from __future__ import annotations

from lodtrain import layers
from lodtrain.layers.arithmetic import aligned
from lodtrain.layers.declare import DECLARED, apply
from lodtrain.model.build.block import LayerContext
from lodtrain.model.build.layer import Outputs
from lodtrain.model.layers.derived import Function, derive
from lodtrain.ops.states import ContinuePool


class WholeSequence(Function):
    def build(self, context: LayerContext) -> Outputs:
        context.looks_ahead(context.input(), "reads the whole sequence for each row")
        return super().build(context)


class Convolution(Function):
    def build(self, context: LayerContext) -> Outputs:
        x, given = context.input(), self.arguments(context)
        size, start = given["filter_size"], given["padding_start"]
        start = -(size // 2) if start is None else start
        if start + size > 1:
            context.looks_ahead(x, f"sees later rows (padding_start: {1 - size} sees none)")
        elif start < 0 or given["filter_stride"] > 1:
            context.cannot_carry(x, "keeps no rows of the chunk before")
        return super().build(context)


class Pool(Function):
    def build(self, context: LayerContext) -> Outputs:
        x, pooled = context.input(), super().build(context)[""]
        before, seen = context.carry(x, x.width), context.carry(x, x.width)
        if before.initial and seen.initial:
            pooled = apply(
                ContinuePool(self.arguments(context)["pool_type"]), before.initial, seen.initial, pooled, x
            )
            before.keep(pooled)
            ones = layers.scale(x, scale=0, bias=1)
            seen.keep(layers.elementwise_add(seen.initial, layers.sequence_pool(ones, "sum")))
        return {"": pooled}


class Expansion(Function):
    def build(self, context: LayerContext) -> Outputs:
        """A row an example becomes a sequence like y, so that later layers can join the two."""
        x, given = context.input(), self.arguments(context)
        if x.lod_level or given["y"].lod_level != 1 or given["ref_level"] not in (0, -1):
            return super().build(context)
        context.lineage = context.lineage.merged(context.block.lineage(given["y"]))
        return {"": aligned([x, given["y"]])[0]}


for _name, _base in (
    ("attention", WholeSequence),  # its weights are a softmax over the sequence
    ("sequence_expand", Expansion),
    ("sequence_pool", Pool),
    ("sequence_reverse", WholeSequence),
    ("sequence_softmax", WholeSequence),
    ("sequence_conv", Convolution),
):
    derive(_base, DECLARED[_name].function, DECLARED[_name].hidden)
