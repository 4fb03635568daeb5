"""Fluid's ops that join, cut and reshape sequences, or turn their ids and lengths into tables."""

from __future__ import annotations

import numpy as np

from lodtrain.backends import cut
from lodtrain.graph import Context, Gradient, Op, Result, Spec, Variable, dense
from lodtrain.lod import Array, Indices, Level, LoDTensor, tensor
from lodtrain.ops import checks
from lodtrain.ops.expand import SequenceExpand, select_rows, selection_obstacle


def _only_level(op: str, x: LoDTensor) -> Level:
    if len(x.levels) != 1:
        raise ValueError(f"{op}: expected one LoD level, got {len(x.levels)}")
    return x.levels[0]


def _check_count(op: str, count: int, level: Level) -> None:
    if count != level.count:
        raise ValueError(f"{op}: one input is for {level.count} sequences, and another for {count}")


class SequenceConcat(Op):
    """Sequence n of each input, end to end; or `by_input`, one input's sequences and then the next's."""

    by_input: bool = False

    def obstacle(self, *xs: Variable) -> str:
        return selection_obstacle(xs[0])

    def infer(self, *xs: Variable) -> list[Spec]:
        row_shape = checks.common_shape(*(x.shape[1:] for x in xs))
        if row_shape is None or len({x.dtype for x in xs}) != 1:
            raise ValueError(f"sequence_concat: the rows differ in shape or type: {list(xs)}")
        return [Spec((-1, *row_shape), xs[0].dtype, 1)]

    def forward(self, context: Context, *xs: LoDTensor) -> Result:
        backend, levels = context.backend, [_only_level("sequence_concat", x) for x in xs]
        level, rows = backend.tabulate(_in_turn if self.by_input else _interleaved, *levels)
        out, run_back = select_rows(backend, tensor(backend.joined([x.rows for x in xs])), rows, (level,))

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Gradient]:
            assert run_back
            (d_joined,) = run_back(needs, d_out)
            assert d_joined is not None
            return list(cut(dense(backend, d_joined), 0, [x.shape[0] for x in xs]))

        return out, backward


def _in_turn(*levels: Level) -> tuple[Level, Indices]:
    whole = Level.from_lengths(np.concatenate([level.lengths for level in levels]))
    return whole, np.arange(whole.total)


def _interleaved(*levels: Level) -> tuple[Level, Indices]:
    for level in levels:
        _check_count("sequence_concat", level.count, levels[0])
    owners = np.concatenate([level.owners for level in levels])
    return Level(np.sum([level.offsets for level in levels], axis=0)), np.argsort(owners, kind="stable")


class ExpandIds(SequenceExpand):
    """sequence_expand, for rows that are no floats."""

    lowers = False

    def infer(self, x: Variable, y: Variable) -> list[Spec]:
        checks.sequences("sequence_expand", y)
        return [x.spec._replace(shape=(-1, *x.shape[1:]))]


class SequenceSlice(Op):
    """From each sequence, its `length` rows from its `offset` on."""

    def infer(self, x: Variable, offset: Variable, length: Variable) -> list[Spec]:
        checks.ids("sequence_slice", offset)
        checks.ids("sequence_slice", length)
        return [Spec((-1, *x.shape[1:]), x.dtype, 1)]

    def forward(self, context: Context, x: LoDTensor, offset: LoDTensor, length: LoDTensor) -> Result:
        source = _only_level("sequence_slice", x)
        starts, lengths = (context.on_host(value).reshape(-1) for value in (offset, length))
        _check_count("sequence_slice", len(starts), source)
        _check_count("sequence_slice", len(lengths), source)
        if ((starts < 0) | (lengths < 0) | (starts + lengths > source.lengths)).any():
            raise ValueError("sequence_slice: an offset and its length reach outside their sequence")
        level = Level.from_lengths(lengths)
        rows = (source.offsets[:-1] + starts)[level.owners] + level.positions
        return select_rows(context.backend, x, context.backend.to_device(rows), (level,))


class SequenceReshape(Op):
    """Each sequence's entries, in rows of another width."""

    width: int

    def infer(self, x: Variable) -> list[Spec]:
        if len(x.shape) != 2:
            raise ValueError(f"sequence_reshape: expected the shape (rows, width), got {x.shape}")
        return [Spec((-1, self.width), x.dtype, 1)]

    def forward(self, context: Context, x: LoDTensor) -> Result:
        shape = x.shape
        offsets, left_over = np.divmod(_only_level("sequence_reshape", x).offsets * shape[1], self.width)
        if left_over.any():
            raise ValueError(f"sequence_reshape: a sequence does not fill whole rows of {self.width}")
        out = tensor(x.rows.reshape(-1, self.width), (Level(offsets),))
        return [out], lambda needs, d_out: [d_out.reshape(shape)]


class SequenceScatter(Op):
    """Add sequence n of `updates` to row n of x, at the columns that `index` gives."""

    def infer(self, x: Variable, index: Variable, updates: Variable) -> list[Spec]:
        checks.matrices("sequence_scatter", x, updates)
        checks.ids("sequence_scatter", index)
        checks.one_label_a_row("sequence_scatter", index)
        checks.one_label_a_row("sequence_scatter", updates)
        return [Spec(x.shape, x.dtype, 0)]

    def forward(self, context: Context, x: LoDTensor, index: LoDTensor, updates: LoDTensor) -> Result:
        backend, level, columns = context.backend, _only_level("sequence_scatter", index), x.shape[1]
        checks.shared_levels("sequence_scatter", index, updates)
        _check_count("sequence_scatter", x.shape[0], level)
        ids = context.on_host(index).reshape(-1)
        if ((ids < 0) | (ids >= columns)).any():
            raise ValueError(f"sequence_scatter: an index lies outside the {columns} columns")
        out, places = x.rows.copy(), backend.to_device(level.owners * columns + ids)
        backend.add_rows(updates.rows, places, out.reshape(-1, 1))
        return [tensor(out)], lambda needs, d_out: [d_out, None, d_out.reshape(-1, 1)[places]]


class SequenceEnumerate(Op):
    """For each id, it and the `size` - 1 after it. `padding` stands for those past the sequence's end."""

    size: int
    padding: int

    def infer(self, ids: Variable) -> list[Spec]:
        checks.ids("sequence_enumerate", ids)
        checks.one_label_a_row("sequence_enumerate", ids)
        return [checks.rows_like(ids, self.size)]

    def forward(self, context: Context, ids: LoDTensor) -> Result:
        level, host = _only_level("sequence_enumerate", ids), context.on_host(ids).reshape(-1)
        places = np.arange(level.total)[:, None] + np.arange(self.size)
        inside = places < level.offsets[1:][level.owners, None]
        windows = np.where(inside, host[places * inside], self.padding)
        return [tensor(context.backend.to_device(windows), ids.levels)], None


class SequenceMask(Op):
    """For each length, `steps` bools, or as many as the longest: true up to the length."""

    steps: int | None

    def infer(self, lengths: Variable) -> list[Spec]:
        checks.ids("sequence_mask", lengths)
        return [Spec((*lengths.shape, self.steps or -1), "bool", 0)]

    def forward(self, context: Context, lengths: LoDTensor) -> Result:
        host = context.on_host(lengths)
        mask = np.arange(self.steps or host.max(initial=0)) < host[..., None]
        return [tensor(context.backend.to_device(mask))], None


class ResetLoD(Op):
    """The same rows with the LoD of y. If that has none, its values are the offsets; without y, `offsets`."""

    offsets: tuple[int, ...] = ()

    def infer(self, x: Variable, y: Variable | None) -> list[Spec]:
        return [x.spec._replace(lod_level=(y.lod_level if y else 0) or 1)]

    def forward(self, context: Context, x: LoDTensor, y: LoDTensor | None) -> Result:
        lod = (y.lod or [context.on_host(y).reshape(-1).tolist()]) if y else [list(self.offsets)]
        levels = LoDTensor(np.empty((x.shape[0], 0)), lod).levels  # which checks them against the rows
        return [tensor(x.rows, levels)], lambda needs, d_out: [d_out]


class LongestFirst(Op):
    """Row k of x goes to the k-th longest sequence, as a DynamicRNN's memory does unless reordered."""

    def obstacle(self, x: Variable, sequences: Variable) -> str:
        return selection_obstacle(x)

    def infer(self, x: Variable, sequences: Variable) -> list[Spec]:
        return [Spec((-1, *x.shape[1:]), x.dtype, 0)]

    def forward(self, context: Context, x: LoDTensor, sequences: LoDTensor) -> Result:
        level = _only_level("DynamicRNN", sequences)
        _check_count("DynamicRNN", x.shape[0], level)
        return select_rows(context.backend, x, context.backend.tabulate(_ranks, level), ())


def _ranks(level: Level) -> Indices:
    return np.argsort(level.schedule.order)
