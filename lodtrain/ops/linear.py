"""Projections."""

from __future__ import annotations

from itertools import accumulate

from lodtrain.backends import Backend, Packed
from lodtrain.graph import Context, Gradient, Op, Products, Result, Spec, Variable, derived
from lodtrain.lod import Array, Level, LoDTensor, flatten, tensor
from lodtrain.ops import checks
from lodtrain.ops.pool import repeat_rows, sequence_sums


def packed_rows(backend: Backend, weight: LoDTensor, start: int, end: int, transpose: bool = False) -> Packed:
    """Some rows of a weight, packed. A parameter keeps that form until it changes."""

    def pack() -> Packed:
        return backend.pack(weight.rows[start:end].T if transpose else weight.rows[start:end])

    return derived(weight, (start, end, transpose), pack)


def operand(context: Context, weight: LoDTensor, start: int, end: int, transpose: bool = False) -> Packed:
    """Some rows of a weight as a product's right side: packed and kept, where it will be used again."""
    if context.training and not context.looping:
        return weight.rows[start:end].T if transpose else weight.rows[start:end]
    return packed_rows(context.backend, weight, start, end, transpose)


class Linear(Op):
    """[x0, x1, ...] @ weight + bias + addend, without joining the inputs.

    An input with an entry in `spread` has a row for each sequence of that level of the others' LoD. It is
    projected once a sequence, and only the result is repeated: this is fusion_seqexpand_concat_fc.
    """

    spread: tuple[int | None, ...] = (None,)
    # Each input's first row of the weight, if the inputs' rows do not follow one another.
    starts: tuple[int, ...] | None = None
    reach = "row"

    @property
    def rowwise(self) -> bool:
        return all(level is None for level in self.spread)

    def infer(
        self, weight: Variable, bias: Variable | None, addend: Variable | None, *xs: Variable
    ) -> list[Spec]:
        checks.matrices("fc", weight, addend, *xs)
        full = [x for x, level in zip(xs, self.spread, strict=True) if level is None]
        rows, depth = checks.shared_rows("fc", addend, *full)
        return [Spec((rows, weight.width), checks.floats("fc", weight, bias), depth)]

    def forward(
        self,
        context: Context,
        weight: LoDTensor,
        bias: LoDTensor | None,
        addend: LoDTensor | None,
        *xs: LoDTensor,
    ) -> Result:
        backend = context.backend
        full = [x for x, level in zip(xs, self.spread, strict=True) if level is None]
        levels = checks.shared_levels("fc", *full, *[addend] if addend else [])
        if not levels and not self.rowwise:
            raise ValueError("fc: expected sequences, but the input has no LoD. Feed a LoDTensor")
        spreads = [None if level is None else flatten(levels[level:]) for level in self.spread]
        starts = self.starts or accumulate((x.shape[1] for x in xs), initial=0)
        parts = [
            (x.rows, spread, start, start + x.shape[1])
            for x, spread, start in zip(xs, spreads, starts, strict=False)
        ]

        # Per-sequence inputs go first, so that the bias too is added once a sequence.
        out: Array | None = None
        for x, spread, start, end in sorted(parts, key=lambda part: part[1] is None):
            right = operand(context, weight, start, end)
            if spread is not None:
                _check_count(x, spread)
            if out is None:
                out = backend.product(x, right, bias.rows if bias else None)
                if spread is not None:
                    out = repeat_rows(backend, out, spread)
            elif spread is None:
                backend.matmul(x, right, out, out)
            else:
                backend.add_repeated(backend.product(x, right), spread, out)
        assert out is not None
        if addend:
            backend.combine(False, out, addend.rows, out)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Gradient | None]:
            terms, d_xs = [], []
            d_bias_rows = d_out  # the bias's gradient is their sum, and per-sequence sums are fewer
            for (x, spread, start, end), needed in zip(parts, needs[3:], strict=True):
                d_part = d_out
                if spread is not None:
                    d_bias_rows = d_part = sequence_sums(backend, d_out, spread)
                terms.append((start, x, d_part))
                d_xs.append(
                    backend.product(d_part, operand(context, weight, start, end, True)) if needed else None
                )
            return [
                Products(weight.shape, terms),
                backend.total(d_bias_rows) if needs[1] else None,
                d_out,
                *d_xs,
            ]

        return [tensor(out, levels)], backward


def _check_count(x: Array, spread: Level) -> None:
    if len(x) != spread.count:
        raise ValueError(f"fc: expected a row for each of {spread.count} sequences, got {len(x)} rows")


class TiedLinear(Op):
    """x @ table.T + bias: scores against the rows of an embedding table."""

    reach = "row"

    def infer(self, table: Variable, bias: Variable | None, x: Variable) -> list[Spec]:
        checks.matrices("tied weights", table, x)
        if x.width != table.width:
            raise ValueError(f"tied weights: the input is {x.width} wide and the embedding {table.width}")
        return [checks.rows_like(x, table.shape[0])]

    def forward(self, context: Context, table: LoDTensor, bias: LoDTensor | None, x: LoDTensor) -> Result:
        backend, count = context.backend, len(table.rows)
        out = backend.product(x.rows, operand(context, table, 0, count, True), bias.rows if bias else None)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Gradient | None]:
            return [
                Products(table.shape, [(0, d_out, x.rows)]),
                backend.total(d_out) if needs[1] else None,
                backend.product(d_out, operand(context, table, 0, count)) if needs[2] else None,
            ]

        return [tensor(out, x.levels)], backward
