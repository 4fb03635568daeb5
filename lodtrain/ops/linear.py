"""Projections."""

from __future__ import annotations

from itertools import accumulate

from lodtrain.backends import Backend, Packed, cut
from lodtrain.graph import Context, Gradient, Op, Products, Result, Spec, Variable, derived, is_weight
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
    lowers = True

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
        bias_rows = bias.rows if bias else None
        for x, spread, start, end in sorted(parts, key=lambda part: part[1] is None):
            right = operand(context, weight, start, end)
            if spread is not None:
                _check_count(x, spread)
            if out is None:
                if bias is None and spread is None:  # then the product can start from the addend
                    bias_rows, addend = addend.rows if addend else None, None
                out = backend.product(x, right, bias_rows)
                if spread is not None:
                    out = repeat_rows(backend, out, spread)
            elif spread is None:
                backend.matmul(x, right, out, out)
            else:
                backend.add_repeated(backend.product(x, right), spread, out)
        assert out is not None
        if addend:
            out += addend.rows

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
    if x.shape[0] != spread.count:
        raise ValueError(f"fc: expected a row for each of {spread.count} sequences, got {x.shape[0]} rows")


class TiedLinear(Op):
    """x @ table.T + bias: scores against the rows of an embedding table."""

    reach = "row"
    lowers = True

    def infer(self, table: Variable, bias: Variable | None, x: Variable) -> list[Spec]:
        checks.matrices("tied weights", table, x)
        if x.width != table.width:
            raise ValueError(f"tied weights: the input is {x.width} wide and the embedding {table.width}")
        return [checks.rows_like(x, table.shape[0])]

    def forward(self, context: Context, table: LoDTensor, bias: LoDTensor | None, x: LoDTensor) -> Result:
        backend, count = context.backend, table.shape[0]
        out = backend.product(x.rows, operand(context, table, 0, count, True), bias.rows if bias else None)

        def backward(needs: tuple[bool, ...], d_out: Array) -> list[Gradient | None]:
            return [
                Products(table.shape, [(0, d_out, x.rows)]),
                backend.total(d_out) if needs[1] else None,
                backend.product(d_out, operand(context, table, 0, count)) if needs[2] else None,
            ]

        return [tensor(out, x.levels)], backward


class SharedLinear(Op):
    """Projections of one input, as one product. Inputs: x, then each one's weight, bias and addend."""

    starts: tuple[int, ...]  # the first row of each weight that x meets
    reach = "row"
    lowers = True

    def infer(self, x: Variable, *rest: Variable | None) -> list[Spec]:
        return [checks.rows_like(x, weight.width) for weight in rest[::3] if weight]

    def forward(self, context: Context, x: LoDTensor, *rest: LoDTensor) -> Result:
        backend, weights, biases, addends = context.backend, rest[::3], rest[1::3], rest[2::3]
        widths = [weight.shape[1] for weight in weights]

        def right(transpose: bool) -> Packed:
            def pack() -> Packed:
                parts = zip(weights, self.starts, strict=True)
                joined = backend.joined(
                    [weight.rows[start : start + x.shape[1]] for weight, start in parts], 1
                )
                return backend.pack(joined.T if transpose else joined)

            return derived(weights[0], (self, transpose), pack) if all(map(is_weight, weights)) else pack()

        outs = cut(backend.product(x.rows, right(False)), 1, widths)
        for out, *terms in zip(outs, biases, addends, strict=True):
            for term in filter(None, terms):
                out += term.rows
        levels = [checks.shared_levels("fc", x, addend) if addend else x.levels for addend in addends]

        def backward(needs: tuple[bool, ...], *d_outs: Array | None) -> list[Gradient | None]:
            given = [
                backend.zeros(out.shape, out.dtype) if d_out is None else d_out
                for out, d_out in zip(outs, d_outs, strict=True)
            ]
            d_all = backend.joined(given, 1)
            gradients: list[Gradient | None] = [backend.product(d_all, right(True)) if needs[0] else None]
            for weight, bias, start, d_out in zip(
                weights, biases, self.starts, cut(d_all, 1, widths), strict=True
            ):
                gradients += (
                    Products(weight.shape, [(start, x.rows, d_out)]),
                    backend.total(d_out) if bias else None,
                    d_out,
                )
            return gradients

        return list(map(tensor, outs, levels)), backward
