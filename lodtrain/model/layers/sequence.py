"""The sequence layers that do more in a config than call their function."""

from __future__ import annotations

from lodtrain import layers
from lodtrain.layers.arithmetic import aligned
from lodtrain.layers.declare import apply
from lodtrain.model.build.block import LayerContext, Outputs
from lodtrain.model.layers.derived import Function, derive_declared
from lodtrain.ops.elementwise import FullLike
from lodtrain.ops.states import ContinuePool


class Pool(Function):
    def build(self, context: LayerContext) -> Outputs:
        """In chunks, the pool so far and its number of rows carry over."""
        x, pooled = context.input(), super().build(context)[""]
        before, seen = context.carry(x, x.width), context.carry(x, x.width)
        if before.initial and seen.initial:
            pooled = apply(
                ContinuePool(self.arguments(context)["pool_type"]), before.initial, seen.initial, pooled, x
            )
            before.keep(pooled)
            ones = apply(FullLike(1), x)
            seen.keep(layers.elementwise_add(seen.initial, layers.sequence_pool(ones, "sum")))
        return {"": pooled}


class Expansion(Function):
    def build(self, context: LayerContext) -> Outputs:
        """A row an example becomes a sequence like y, so that later layers can join the two."""
        x, given = context.input(), self.arguments(context)
        if x.lod_level or given["y"].lod_level != 1 or given["ref_level"] not in (0, -1):
            return super().build(context)
        return {"": aligned([x, given["y"]])[0]}


derive_declared("sequence_pool", Pool)
derive_declared("sequence_expand", Expansion)
