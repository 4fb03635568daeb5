"""From a past to its horizon: rows counted from a sequence's end, and a row unfolded into steps."""

from __future__ import annotations

import numpy as np

from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Indices, Level, LoDTensor, tensor
from lodtrain.ops import checks


def lag_rows(level: Level, lags: Indices, season: int) -> Indices:
    """For each sequence and lag, the row to read. An empty sequence reads the one after all others."""
    lengths = level.lengths[:, None]
    places = lengths - lags
    if places.min(initial=0) < 0:
        places = np.where(places < 0, places % season, places)
        places = np.where(places < lengths, places, 0)
    return np.where(lengths > 0, level.offsets[:-1, None] + places, level.total)


class Lags(Op):
    """For each sequence, these of its rows side by side. Lag 1 is the last row.

    A lag before the start reads the first row that is whole seasons later, or else the very first.
    """

    lags: tuple[int, ...]
    season: int = 1
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        checks.sequences("lags", x)
        return [Spec((-1, len(self.lags) * x.width), checks.matrices("lags", x), checks.one_level_up(x))]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, level, width = context.backend, checks.innermost("lags", x), x.shape[1]
        rows = backend.tabulate(self._rows, level)
        extended = backend.joined([x.rows, backend.zeros((1, width), x.rows.dtype)])
        out = backend.gather(extended, rows).reshape(level.count, len(self.lags) * width)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_extended = backend.zeros((level.total + 1, width), d_out.dtype)
            backend.add_rows(d_out.reshape(rows.shape[0], width), rows, d_extended)
            return [d_extended[:-1]]

        return [tensor(out, x.levels[:-1])], backward

    def _rows(self, level: Level) -> Indices:
        return lag_rows(level, np.array(self.lags), self.season).reshape(-1)


class Unfold(Op):
    """Each row becomes a sequence of its `steps` equal parts."""

    steps: int
    reach = "row"
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        return [Spec((-1, x.width // self.steps), checks.matrices("unfold", x), (x.lod_level or 0) + 1)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, (count, width) = context.backend, x.shape
        level = backend.tabulate(self._level, count)
        out = backend.joined([x.rows]).reshape(level.total, width // self.steps)
        return [tensor(out, (*x.levels, level))], lambda needs, d_out: [
            backend.joined([d_out]).reshape(count, width)
        ]

    def _level(self, count: int) -> Level:
        return Level(np.arange(count + 1) * self.steps)
