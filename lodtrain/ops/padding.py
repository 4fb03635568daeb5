"""The border between padded batches and LoD tensors."""

from __future__ import annotations

import numpy as np

from lodtrain.backends import Backend
from lodtrain.graph import Context, Op, Result, Spec, Variable
from lodtrain.lod import Array, Level, LoDTensor, tensor
from lodtrain.ops import checks


def _places(backend: Backend, level: Level, batch_first: bool = True) -> tuple[Array, Array]:
    """Where each row lies in the padded batch."""
    owners, positions = backend.to_device(level.owners), backend.to_device(level.positions)
    return (owners, positions) if batch_first else (positions, owners)


class Unpad(Op):
    """(B, T, ...) or (T, B, ...) to sequences of the given lengths, or else of T. Padding is never read."""

    batch_first: bool = True

    def batch(self, x: Variable, lengths: Variable | None) -> int:
        """The number of sequences, if x or its lengths declare it, and else -1."""
        declared = x.shape[0 if self.batch_first else 1]
        return lengths.shape[0] if declared == -1 and lengths and len(lengths.shape) == 1 else declared

    def infer(self, x: Variable, lengths: Variable | None) -> list[Spec]:
        if lengths:
            checks.ids("sequence lengths", lengths)
        if len(x.shape) < 2 or x.lod_level:
            raise ValueError(f"sequence_unpad: expected a dense (batch, steps, ...) input, got {x}")
        return [Spec((-1, *(x.shape[2:] or (1,))), x.dtype, 1)]

    def forward(self, context: Context, x: LoDTensor, lengths: LoDTensor | None) -> Result:
        backend = context.backend
        count, steps = x.shape[:2] if self.batch_first else x.shape[1::-1]
        sizes = context.on_host(lengths).reshape(-1) if lengths else np.full(count, steps)
        if len(sizes) != count or (sizes < 0).any() or (sizes > steps).any():
            raise ValueError(f"expected {count} sequence lengths from 0 to {steps}, got {sizes.tolist()}")
        level = Level.from_lengths(sizes)
        places = _places(backend, level, self.batch_first)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Array]:
            d_x = backend.zeros(x.shape, d_out.dtype)
            d_x[places] = d_out.reshape(level.total, *x.shape[2:])
            return [d_x]

        return [tensor(x.rows[places].reshape(level.total, *(x.shape[2:] or (1,))), (level,))], backward


class Pad(Op):
    """Innermost sequences to (B, steps, width), filled up with one number or one row; and their lengths."""

    steps: int | None = None

    def _check_filler(self, x: Variable | LoDTensor, filler: Variable | LoDTensor) -> None:
        if not (checks.fits(filler.shape, (1,)) or checks.fits(filler.shape, x.shape[1:])):
            raise ValueError(
                f"sequence_pad: pad_value has the shape (1,) or {x.shape[1:]}, not {filler.shape}"
            )

    def infer(self, x: Variable, filler: Variable) -> list[Spec]:
        checks.sequences("sequence_pad", x)
        if filler.dtype != x.dtype:
            raise TypeError(f"sequence_pad: pad_value is {filler.dtype} and the input {x.dtype}")
        self._check_filler(x, filler)
        depth = checks.one_level_up(x)
        return [Spec((-1, self.steps or -1, *x.shape[1:]), x.dtype, depth), Spec((-1,), "int64", depth)]

    def forward(self, context: Context, x: LoDTensor, filler: LoDTensor) -> Result:
        backend, level = context.backend, checks.innermost("sequence_pad", x)
        self._check_filler(x, filler)
        longest = int(level.lengths.max(initial=0))
        if self.steps and self.steps < longest:
            raise ValueError(f"sequence_pad: maxlen is {self.steps}, but a sequence has {longest} rows")
        places = _places(backend, level)
        out = backend.empty((level.count, self.steps or longest, *x.shape[1:]), x.rows.dtype)
        out[...] = filler.rows
        out[places] = x.rows

        def backward(needs: tuple[bool, ...], d_out: Array, _: None) -> list[Array]:
            d_filler = d_out.sum(axis=(0, 1)) - d_out[places].sum(axis=0)
            return [d_out[places], d_filler if d_filler.shape == filler.shape else d_filler.sum().reshape(1)]

        return [tensor(out, x.levels[:-1]), tensor(backend.to_device(level.lengths), x.levels[:-1])], backward


class PadStates(Op):
    """A recurrent stack's output, in the layout of its padded input.

    A padded step shows the state that was kept there: going forward the last, going backward the initial.
    """

    batch_first: bool

    def infer(self, out: Variable, padded: Variable, last: Variable, initial: Variable | None) -> list[Spec]:
        sizes = list(padded.shape[:2])
        sizes[0 if self.batch_first else 1] = last.shape[1]  # an initial state may declare what x does not
        return [Spec((*sizes, out.width), out.dtype, 0)]

    def forward(
        self, context: Context, out: LoDTensor, padded: LoDTensor, last: LoDTensor, initial: LoDTensor | None
    ) -> Result:
        backend, (directions, count, size) = context.backend, last.shape
        places = _places(backend, out.levels[-1], self.batch_first)
        time_axis = int(self.batch_first)
        kept = backend.zeros((count, directions * size), out.rows.dtype)
        kept[:, :size] = last.rows[0]
        if initial and directions == 2:
            kept[:, size:] = initial.rows.reshape(-1, size)[-count:]
        result = backend.empty((*padded.shape[:2], directions * size), kept.dtype)
        result[...] = backend.xp.expand_dims(kept, time_axis)
        result[places] = out.rows

        def backward(needs: tuple[bool, ...], d_result: Array) -> list[Array | None]:
            d_padding = d_result.copy()
            d_padding[places] = 0
            d_kept = d_padding.sum(axis=time_axis)
            d_last, d_initial = backend.zeros(last.shape, kept.dtype), None
            d_last[0] = d_kept[:, :size]
            if initial and directions == 2:
                d_initial = backend.zeros(initial.shape, kept.dtype)
                d_initial.reshape(-1, size)[-count:] = d_kept[:, size:]
            return [d_result[places], None, d_last, d_initial]

        return [tensor(result)], backward
