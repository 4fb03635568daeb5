"""Sending each sequence one of two ways, and bringing them back together."""

from __future__ import annotations

import numpy as np

from lodtrain.backends import Backend
from lodtrain.graph import Context, Op, Result, Spec, Uploaded, Variable
from lodtrain.lod import Array, Indices, Level, Levels, LoDTensor, take_levels, tensor
from lodtrain.ops import checks


def _check(op: str, x: Variable, mask: Variable, level: int) -> None:
    if mask.dtype != "bool":
        raise TypeError(f"{op}: the mask must be bool, got {mask.dtype}")
    if x.lod_level is not None and level >= max(x.lod_level, 1):
        raise ValueError(f"{op}: there is no level {level} in an input with {x.lod_level} LoD levels")


def _sides(op: str, context: Context, x: LoDTensor, mask: LoDTensor, level: int) -> tuple[Indices, Indices]:
    """The sequences of x's level (or its rows, without LoD) that are true, and those that are false."""
    if level >= max(len(x.levels), 1):
        raise ValueError(f"{op}: there is no level {level} in an input with {len(x.levels)} LoD levels")
    chosen = context.on_host(mask).reshape(-1)
    count = _count(x, level)
    if len(chosen) != count:
        raise ValueError(
            f"{op}: the mask has {len(chosen)} entries for {count} {'sequences' if x.levels else 'rows'}"
        )
    return np.flatnonzero(chosen), np.flatnonzero(~chosen)


def _count(x: LoDTensor, level: int = 0) -> int:
    return x.levels[level].count if x.levels else len(x.rows)


def _apart(whole: Array, places: Array, cut: int) -> list[Array]:
    """`places` holds the true side's rows up to `cut`, and then the false side's."""
    both = whole[places]
    return [both[:cut], both[cut:]]


def _together(backend: Backend, true: Array, false: Array, places: Array) -> Array:
    out = backend.empty((len(places), *true.shape[1:]), true.dtype)
    backend.merge_rows(true, false, places, out)
    return out


class SplitLoD(Op):
    """Both sides keep their order, and the LoD from `level` inwards."""

    level: int = 0
    reach = "row"
    rowwise = False  # the number of rows changes

    def infer(self, x: Variable, mask: Variable) -> list[Spec]:
        _check("split_lod_tensor", x, mask, self.level)
        return [Spec((-1, *x.shape[1:]), x.dtype, x.lod_level and x.lod_level - self.level)] * 2

    def forward(self, context: Context, x: LoDTensor, mask: LoDTensor) -> Result:
        backend = context.backend
        sides = _sides("split_lod_tensor", context, x, mask, self.level)
        parts = [take_levels(x.levels[self.level :], side) for side in sides]
        places = backend.to_device(np.concatenate([rows for _, rows in parts]))
        outs = _apart(x.rows, places, len(parts[0][1]))

        def backward(needs: tuple[bool, ...], *d_sides: Array | None) -> list[Array]:
            d_true, d_false = (
                backend.zeros(out.shape, out.dtype) if d_side is None else d_side
                for out, d_side in zip(outs, d_sides, strict=True)
            )
            return [_together(backend, d_true, d_false, places)]

        return [tensor(out, levels) for out, (levels, _) in zip(outs, parts, strict=True)], backward


class MergeLoD(Op):
    """Interleave the sides by the mask. x gives only the levels outside `level`."""

    level: int = 0
    reach = "row"
    rowwise = False  # the number of rows changes

    def infer(self, true: Variable, false: Variable, x: Variable, mask: Variable) -> list[Spec]:
        _check("merge_lod_tensor", x, mask, self.level)
        if true.dtype != false.dtype:
            raise TypeError(f"merge_lod_tensor: one side is {true.dtype} and the other {false.dtype}")
        depths = {true.lod_level, false.lod_level} - {None}
        row_shape = checks.common_shape(true.shape[1:], false.shape[1:])
        if row_shape is None or len(depths) > 1:
            raise ValueError(
                f"merge_lod_tensor: one side is {true.shape} at LoD level {true.lod_level}, "
                f"and the other {false.shape} at level {false.lod_level}"
            )
        depth = next(iter(depths), None)
        return [
            Spec(
                (x.shape[0] if x.lod_level == depth == 0 else -1, *row_shape),
                true.dtype,
                None if depth is None else depth + self.level,
            )
        ]

    def forward(
        self, context: Context, true: LoDTensor, false: LoDTensor, x: LoDTensor, mask: LoDTensor
    ) -> Result:
        backend = context.backend
        sides = _sides("merge_lod_tensor", context, x, mask, self.level)
        expected, got = [len(side) for side in sides], [_count(true), _count(false)]
        if expected != got or len(true.levels) != len(false.levels):
            raise ValueError(
                f"merge_lod_tensor: the mask asks for {expected} items at one LoD depth, but the sides hold "
                f"{got} at depths {len(true.levels)} and {len(false.levels)}"
            )
        if true.shape[1:] != false.shape[1:]:
            raise ValueError(f"merge_lod_tensor: one side is {true.shape}, and the other {false.shape}")
        # Lay the sides end to end, then take their items in the original order.
        levels, rows = take_levels(_end_to_end(true.levels, false.levels), np.argsort(np.concatenate(sides)))
        places, cut = backend.to_device(np.argsort(rows)), len(true.rows)
        merged = tensor(_together(backend, true.rows, false.rows, places), x.levels[: self.level] + levels)
        return [merged], lambda needs, d_out: _apart(d_out, places, cut)


def _end_to_end(first: Levels, second: Levels) -> Levels:
    pairs = zip(first, second, strict=True)
    return tuple(Level.from_lengths(np.concatenate([a.lengths, b.lengths])) for a, b in pairs)


class Condition(Op):
    """A mask with an entry an example: whether its length, or else its one value, passes every test given.

    Naming the examples' keys as a second input keeps the op, and so all of a branch, in a step's loop.
    """

    of_length: bool
    above: float | None = None
    below: float | None = None
    among: tuple[int, ...] | None = None
    reach_note = "chooses by the whole sequence's length"

    def infer(self, x: Variable, *_: Variable | None) -> list[Spec]:
        if self.of_length and x.lod_level == 0:
            raise ValueError("only a sequence has a length")
        if not self.of_length and (x.lod_level or x.width != 1):
            raise ValueError("only a field with one value an example can be compared")
        return [Spec((-1, 1), "bool", 0)]

    def forward(self, context: Context, x: LoDTensor, *_: LoDTensor | None) -> Result:
        values = x.levels[0].lengths if self.of_length else context.on_host(x)[:, 0]
        passed = np.ones(len(values), bool) if self.among is None else np.isin(values, self.among)
        if self.above is not None:
            passed &= values > self.above
        if self.below is not None:
            passed &= values < self.below
        return [Uploaded(context.backend, passed[:, None])], None
