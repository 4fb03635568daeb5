"""The regressor head: numbers for each example, for each step, or over a window's horizon."""

from __future__ import annotations

from typing import final

from lodtrain.graph import Variable
from lodtrain.model.build.block import LayerContext, Outputs
from lodtrain.model.heads.base import Head
from lodtrain.model.heads.forecaster import Forecaster
from lodtrain.model.heads.numeric import NumericHead, NumericHeadOptions
from lodtrain.model.shortcut import ShortcutOptions
from lodtrain.model.shortcut.mixture import build_features


@final
class RegressorOptions(NumericHeadOptions, type="regressor"):
    """Predicts a `number`, each step of a `series` or `wait`, or the horizon of a `future` series."""

    early_outputs = ("shortcut",)

    def head(self, context: LayerContext) -> Head:
        is_forecast = context.field(self.target, self.where("target")).options.in_future
        return (Forecaster if is_forecast else NumericHead)(self, context)

    def build(self, context: LayerContext) -> Outputs:
        return super().build(context) | ({"shortcut": self.build_early(context)} if self.shortcut else {})

    def build_early(self, context: LayerContext) -> Variable:
        """The shortcut's scores, which need no layer. Their parameters are shared by name."""
        if not isinstance(self.shortcut, ShortcutOptions):
            raise self.error(f"a layer reads {context.name}.shortcut, and there is none. Set `shortcut`")
        target = context.field(self.target, self.where("target"))
        return build_features(self.shortcut, context, target, target.width * len(self.columns.levels)).scores
