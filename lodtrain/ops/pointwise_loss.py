"""Losses that compare each entry with a target of its own."""

from __future__ import annotations

from typing import Literal

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


class PointwiseLoss(Op):
    """With e = x - target:

    mse       e * e
    mae       |e|
    huber     e * e / 2 while |e| <= 1, and |e| - 1/2 beyond
    logistic  the cross-entropy of sigmoid(x) against a target between 0 and 1
    """

    kind: Literal["mse", "mae", "huber", "logistic"]
    reach = "row"
    lowers = True

    def infer(self, x: Variable, target: Variable) -> list[Spec]:
        dtype = checks.matrices(self.kind, x, target)
        if x.width != target.width:
            raise ValueError(f"{self.kind}: the input is {x.width} wide and the target {target.width}")
        rows, depth = checks.shared_rows(self.kind, x, target)
        return [Spec((rows, x.width), dtype, depth)]

    def forward(self, context: Context, x: LoDTensor, target: LoDTensor) -> Result:
        xp, levels = context.backend.xp, checks.shared_levels(self.kind, x, target)
        error = x.rows - target.rows
        if self.kind == "mse":
            loss, slope = error * error, 2 * error
        elif self.kind == "mae":
            loss, slope = xp.abs(error), xp.sign(error)
        elif self.kind == "huber":
            slope = xp.minimum(xp.maximum(error, -1), 1)
            loss = slope * (error - slope / 2)
        else:
            loss = xp.maximum(x.rows, 0) - x.rows * target.rows + xp.log1p(xp.exp(-xp.abs(x.rows)))
            slope = 0.5 * xp.tanh(0.5 * x.rows) + 0.5 - target.rows

        def backward(needs: tuple[bool, ...], d_loss: Array) -> list[Array | None]:
            against = x.rows if self.kind == "logistic" else slope
            return [d_loss * slope, -d_loss * against if needs[1] else None]

        return [tensor(loss, levels)], backward
