"""Constant arrays, casts, comparisons and whole-number arithmetic, in any of Fluid's types."""

from __future__ import annotations

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import LoDTensor, tensor
from lodtrain.ops import checks


class Given(Op):
    """An array that is part of the program."""

    shape: tuple[int, ...]
    values: tuple[float, ...]
    dtype: str
    reach = "row"

    def infer(self) -> list[Spec]:
        return [Spec(self.shape, self.dtype, 0)]

    def forward(self, context: Context) -> Result:
        return [tensor(context.backend.xp.asarray(self.values, self.dtype).reshape(self.shape))], None


class Cast(Op):
    dtype: str
    reach = "row"

    def infer(self, x: Variable) -> list[Spec]:
        return [x.spec._replace(dtype=self.dtype)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        dtype = x.rows.dtype
        return [tensor(x.rows.astype(self.dtype), x.levels)], lambda needs, d_out: [d_out.astype(dtype)]


class Discrete(Op):
    """NumPy's function of this name, on inputs of one shape. The result is no float, and has no gradient."""

    function: str
    dtype: str
    reach = "row"

    def _check(self, x: Variable | LoDTensor, y: Variable | LoDTensor) -> None:
        if not checks.fits(x.shape, y.shape):
            raise ValueError(f"{self.function}: the shapes {x.shape} and {y.shape} do not fit")

    def infer(self, x: Variable, y: Variable) -> list[Spec]:
        self._check(x, y)
        return [x.spec._replace(dtype=self.dtype)]

    def forward(self, context: Context, x: LoDTensor, y: LoDTensor) -> Result:
        self._check(x, y)
        out = getattr(context.backend.xp, self.function)(x.rows, y.rows)
        return [tensor(out.astype(self.dtype), x.levels)], None
