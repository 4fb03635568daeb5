"""What a forecast's decoder reads of the past: the same point of the season before."""

from __future__ import annotations

from typing import final

from lodtrain.layers.declare import apply
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.ops.lags import Lags, Unfold
from lodtrain.options import Size, option


@final
class Seasonal(LayerOptions, type="seasonal"):
    """For each step of the window's horizon, the input's latest row at the same point of each season."""

    seasons: list[Size] = option("Their lengths in steps, as [24, 168]. 1 gives the last row.")

    def check(self) -> None:
        super().check()
        if not self.seasons:
            raise self.error("give at least one, as in [24]", "seasons")

    def build(self, context: LayerContext) -> Outputs:
        x, window = context.input(), context.assembly.window
        if window is None or not window.horizon:
            raise self.error("this needs data.window, as in {length: 168, horizon: 24}")
        if x.lod_level != 1:
            raise self.error("the input must have a row for each step of the past", "input")
        if (longest := max(self.seasons)) > window.length:
            message = f"a window's past has only {window.length} steps. Raise data.window.length to {longest}"
            raise self.error(message, "seasons")
        lags = tuple(season - step % season for step in range(window.horizon) for season in self.seasons)
        return {"": apply(Unfold(window.horizon), apply(Lags(lags, window.season or 1), x))}
