"""States with one row a sequence: how a config starts a layer, and how chunks of a sequence follow on."""

from __future__ import annotations

from lodtrain.backends import cut
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.pool import PoolType


class StackStates(Op):
    """(B, count * H) to (count, B, H), the form of a recurrent stack's initial states."""

    count: int
    lowers = True

    def infer(self, x: Variable) -> list[Spec]:
        return [Spec((self.count, -1, x.width // self.count), checks.matrices("initial state", x), 0)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        backend, size = context.backend, x.shape[1] // self.count
        stacked = backend.empty((self.count, x.shape[0], size), x.rows.dtype)
        for place, state in enumerate(cut(x.rows, 1, [size] * self.count)):
            stacked[place] = state
        return [tensor(stacked)], lambda needs, d_out: [backend.joined(list(d_out), 1)]


class ContinuePool(Op):
    """The pool of whole sequences, from that of their `seen` earlier rows and that of their latest, x."""

    pool_type: PoolType
    reach = "past"

    def infer(self, before: Variable, seen: Variable, latest: Variable, x: Variable) -> list[Spec]:
        checks.matrices("sequence_pool", before, latest)
        return [latest.spec]

    def forward(
        self, context: Context, before: LoDTensor, seen: LoDTensor, latest: LoDTensor, x: LoDTensor
    ) -> Result:
        backend, dtype = context.backend, latest.rows.dtype
        old = seen.rows.astype(dtype)
        new = backend.to_device(checks.innermost("sequence_pool", x).lengths[:, None].astype(dtype))
        if self.pool_type == "sum":
            shares = (old > 0, (new > 0) | (old == 0))
        elif self.pool_type in ("average", "sqrt"):
            share = old / backend.xp.maximum(old + new, 1)
            rest = backend.xp.where(old == 0, 1, new / backend.xp.maximum(old + new, 1))
            shares = (share, rest) if self.pool_type == "average" else (share**0.5, rest**0.5)
        else:
            better = latest.rows > before.rows if self.pool_type == "max" else self.pool_type == "last"
            replaced = (old == 0) | ((new > 0) & better)
            shares = (~replaced, replaced)
        out = shares[0] * before.rows + shares[1] * latest.rows
        return [tensor(out, latest.levels)], lambda needs, d_out: [d_out * shares[0], None, d_out * shares[1]]
