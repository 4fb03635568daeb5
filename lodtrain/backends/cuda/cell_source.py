"""A loop's instructions as the Cell that steps.cuh runs. Widths, functions and numbers become constants."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, final

from lodtrain.backends.cuda.device import SCRATCH, threads_for
from lodtrain.backends.cuda.frames import Frame, Span, is_stepped, width_of
from lodtrain.backends.machine import Given, Picks, View
from lodtrain.backends.reference import kernel_roles
from lodtrain.backends.reference.roles import Role

REFUSALS = object()  # among a cell's arguments, stands for the place where a lookup reports

_CODE = """\
#define THREADS {threads}
#include "steps.cuh"

struct Cell {{
    enum {{ FRAME = {frame}, PRODUCTS = {count} }};
{members}
    INLINE void open(real *frame, Index n) const {{
{open}    }}
    INLINE void enter(real *frame, Index n) const {{
{enter}    }}
    INLINE void part(int number, real *frame, Index n) const {{
{parts}    }}
    INLINE void leave(real *frame, Index n) const {{
{leave}    }}
    INLINE void close(real *frame, Index n) const {{
{close}    }}
    template <class Visit> INLINE void each_product(Visit visit) const {{
{products}    }}
}};
"""


class StepProduct(NamedTuple):
    """As Product in steps.cuh. `weight` is a place among the cell's arguments."""

    weight: int
    left: int
    out: int
    depth: int
    columns: int
    adds: bool
    held: int
    place: int

    @property
    def quads(self) -> int:
        return -(-self.columns // 4)


@final
class CellSource:
    """`arguments` fill the Cell's members. A block that runs all steps takes `shared` bytes, which are more
    than `shared_limit` only if the frame alone is.
    """

    def __init__(self, body: Sequence[Sequence[Any]], shared_limit: int) -> None:
        self.frame = frame = Frame(body)
        self.arguments: list[Any] = []
        self.products: list[StepProduct] = []
        self._types: list[str] = []
        widths = [width_of(value) for _, *arguments in body for value in arguments if is_stepped(value)]
        multiplies = any(name == "matmul" or name.startswith("attend") for name, *_ in body)
        self.threads = threads_for(max(widths) * (4 if multiplies else 1))  # those share out the depth too
        self.shared = SCRATCH + 4 * frame.size + 16 * self.threads

        parts: list[list[str]] = [[]]
        for name, *arguments in body:
            if name == "matmul":
                parts[-1] += self._add_product(shared_limit, *arguments)
                parts.append([])
            else:
                parts[-1].append(self._call(name, arguments))
        self.stages = sum(map(len, parts)) + 2 * len(parts)
        states, rows = Picks.STEP_SEQUENCES, Picks.STEP_ROWS
        self.code = _CODE.format(
            threads=self.threads,
            frame=frame.size,
            count=len(self.products),
            open=self._copies(frame.loads(states), inward=True),
            enter=self._copies(frame.loads(rows), inward=True),
            leave=self._copies(frame.stores(rows), inward=False),
            close=self._copies(frame.stores(states), inward=False),
            parts="".join(
                _lines(f"if (number == {number}) {call}, __syncthreads();" for call in part)
                for number, part in enumerate(parts)
            ),
            products=_lines(
                f"visit({number}, Product{{a{', '.join(str(int(field)) for field in product)}}});"
                for number, product in enumerate(self.products)
            ),
            members="".join(f"    {kind} a{place};\n" for place, kind in enumerate(self._types)),
        )

    def _add_product(self, limit: int, left: View, weight: View, addend: View | None, out: View) -> list[str]:
        """Returns the call that must come before it, if any. Weights take what shared memory is left."""
        depth, columns = width_of(left), width_of(out)
        row_bytes = 16 * -(-columns // 4)
        held = min(depth, max(limit - self.shared, 0) // max(row_bytes, 1))
        place = sum(product.held * product.quads for product in self.products)
        self.shared += held * row_bytes
        self._member("Matrix", weight)
        sides = self.frame.start(left), self.frame.start(out)
        self.products.append(
            StepProduct(len(self.arguments) - 1, *sides, depth, columns, addend is not None, held, place)
        )
        return [] if addend in (None, out) else [self._call("elementwise", [0, addend, None, out])]

    def _call(self, name: str, arguments: Sequence[Any]) -> str:
        roles = kernel_roles(name)
        words = [self._member("Level", arguments[0])] if name.startswith("attend") else []
        words += (self._word(*operand) for operand in list(zip(arguments, roles, strict=True))[len(words) :])
        if name == "take_rows":
            words.append(self._member("Indices", REFUSALS))
        return f"one_row::{name}(n, {', '.join(words)})"

    def _word(self, value: Any, role: Role) -> str:
        if isinstance(value, Given):
            return self._member("double", value)
        if not isinstance(value, View):
            return _literal(value or 0)
        is_real = value.dtype == "float32"
        if is_stepped(value):
            start, width = f"frame + {self.frame.start(value)}", width_of(value)
            rest = f"{width}, {int(width != 1)}"
            return f"Reals{{{start}, {rest}}}" if is_real else f"Ids{{(Index *)({start}), {rest}}}"
        if Role.ROWWISE not in role:
            return self._member("Matrix" if is_real else "Indices", value)
        if len(value.shape) == 1:  # the same row at every step, such as a bias
            value = replace(value, shape=((-1, 0, 1), *value.shape), strides=((-1, 0, 0), *value.strides))
        return f"{self._member('Matrix', value)}.row(0)"

    def _member(self, kind: str, value: Any) -> str:
        self.arguments.append(value)
        self._types.append(kind)
        return f"a{len(self._types) - 1}"

    def _copies(self, spans: Iterable[Span], inward: bool) -> str:
        calls = []
        for start, width, view in spans:
            ends = [f"{self._member('Matrix', view)}.row(n)", f"{{frame + {start}, {width}, 1}}"]
            calls.append(f"copy<{width}>({', '.join(ends if inward else ends[::-1])});")
        return _lines([*calls, "__syncthreads();"])


def _literal(number: float) -> str:
    if math.isfinite(number):
        return repr(int(number) if isinstance(number, int) else float(number))
    return "infinity() - infinity()" if math.isnan(number) else f"{'-' * (number < 0)}infinity()"


def _lines(statements: Iterable[str]) -> str:
    return "".join(f"        {statement}\n" for statement in statements)
