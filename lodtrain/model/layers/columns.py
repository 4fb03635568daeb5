"""Joining and cutting columns."""

from __future__ import annotations

from typing import final

from lodtrain import layers
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.ops import checks
from lodtrain.options import Size, option


@final
class Concat(LayerOptions, type="concat"):
    """The inputs side by side. A coarser one is repeated along the finest."""

    def build(self, context: LayerContext) -> Outputs:
        return {"": context.input()}


@final
class Split(LayerOptions, type="split"):
    """The input's columns, cut into parts that go by their names, as in `gates.f`."""

    into: list[str] = option("The parts' names. The first part is also the layer's own result.")
    sizes: list[Size] | None = option("The parts' widths. Default: equal.", default=None)

    def check(self) -> None:
        super().check()
        if not self.into or len({*self.into}) < len(self.into) or not all(map(str.isidentifier, self.into)):
            raise self.error("give each part a name of its own, as in [i, f, o, z]", "into")
        if self.sizes is not None and len(self.sizes) != len(self.into):
            raise self.error(f"there are {len(self.into)} parts, and {len(self.sizes)} sizes", "sizes")

    def build(self, context: LayerContext) -> Outputs:
        x = context.input()
        checks.matrices("split", x)
        if self.sizes and sum(self.sizes) != x.width:
            raise self.error(f"these add up to {sum(self.sizes)}, but the input is {x.width} wide", "sizes")
        if not self.sizes and x.width % len(self.into):
            raise self.error(
                f"{x.width} columns make no {len(self.into)} equal parts. Change the width, or give `sizes`",
                "into",
            )
        parts = layers.split(x, self.sizes or len(self.into))
        return {"": parts[0], **dict(zip(self.into, parts, strict=True))}
