"""A function of tensors that is traced and compiled once for each kind of input."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, final

import numpy as np

from lodtrain.graph.compile.buffers import Buffer
from lodtrain.graph.compile.code import Code
from lodtrain.graph.compile.prelude import Late, Mismatch, Prelude
from lodtrain.graph.compile.tracer import TracedLevel, Tracer
from lodtrain.graph.gradient import Products, SparseRows, dense
from lodtrain.graph.op import Context, Uploaded
from lodtrain.graph.plan import Values
from lodtrain.graph.program import Variable
from lodtrain.graph.scope import Weight
from lodtrain.lod import Array, LoDTensor, tensor

_MOST_CODES = 32


class Call(NamedTuple):
    """A run that is ready. `result` is what the body returned, with arrays that running fills."""

    code: Code
    known: list[Any]
    result: Any


@final
class Function:
    """`body(context, values)` is given the `inputs` and `weights`, and returns tensors or gradients, in any
    nesting of lists, tuples and dicts. The weights' arrays must stay where they are.

    `shapes` overrule those of some inputs.
    """

    def __init__(
        self,
        body: Callable[[Context, Values], Any],
        inputs: Sequence[Variable],
        weights: Mapping[Variable, LoDTensor],
        shapes: Mapping[Variable, tuple[int, ...]],
    ) -> None:
        self._body, self._inputs, self._weights = body, inputs, weights
        self._axes = [_varying_axis(shapes.get(variable, variable.shape)) for variable in inputs]
        self._codes: dict[tuple[object, ...], list[tuple[Code, int]]] = {}

    def prepare(self, context: Context, tensors: Sequence[LoDTensor]) -> Call:
        kind: list[object] = [context.training]
        for value, axis in zip(tensors, self._axes, strict=True):
            shape = value.rows.shape
            kind += len(value.levels), shape if axis is None else shape[:axis] + shape[axis + 1 :]
        codes = self._codes.setdefault(tuple(kind), [])
        for code, result in codes:
            known = [context.step, *tensors]
            try:
                code.prepare(known)
            except Mismatch:
                continue
            return Call(code, known, known[result])
        if sum(map(len, self._codes.values())) >= _MOST_CODES:
            self._codes = {tuple(kind): (codes := [])}
        prelude = Prelude([context.step, *tensors])
        code, late = self._compile(context, prelude)
        codes.insert(0, (code, late.place))
        return Call(code, prelude.example, late.example)

    def _compile(self, context: Context, prelude: Prelude) -> tuple[Code, Late]:
        tracer = Tracer(context.backend, prelude)
        values: Values = {}
        for variable, weight in self._weights.items():
            rows = tracer.resident(weight.rows)
            rows.storage.is_parameter = True
            values[variable] = Weight(rows, tracer)
        for place, (variable, axis) in enumerate(zip(self._inputs, self._axes, strict=True), 1):
            values[variable] = _traced(tracer, place, variable.dtype, axis)
        step: Any = Late(prelude, 0)
        result = _exported(tracer, self._body(context._replace(backend=tracer, step=step), values))
        return Code(tracer, context.backend, keeps_forms=not context.training), result


def _varying_axis(shape: tuple[int, ...]) -> int | None:
    return shape.index(-1) if -1 in shape else None


def _traced(tracer: Tracer, place: int, dtype: str, axis: int | None) -> LoDTensor:
    prelude, contiguous, kind = tracer.prelude, tracer.contiguous, np.dtype(dtype)

    def array(known: list[Any]) -> Array:
        value = known[place]  # what is on the host is taken from there, so that `tabulate` can read it
        return contiguous(value.host if isinstance(value, Uploaded) else value.rows, kind)

    rows: Any = tracer.given(prelude.add(array), axis)

    def level(depth: int) -> Late:
        return prelude.add(lambda known: known[place].levels[depth])

    levels: list[TracedLevel] = []
    for depth in reversed(range(len(prelude.example[place].levels))):
        levels.insert(0, TracedLevel(level(depth), levels[0].count if levels else rows.shape[0]))
    return tensor(rows, tuple(levels))


def _exported(tracer: Tracer, value: Any) -> Any:
    """The same value with real arrays, as a step of the prelude."""
    derive = tracer.prelude.derive
    if isinstance(value, Products):
        value = dense(tracer, value)
    if isinstance(value, Buffer):
        return tracer.result(value)
    if isinstance(value, LoDTensor):
        return derive(
            lambda rows, *levels: tensor(rows, levels), _exported(tracer, value.rows), *value.levels
        )
    if isinstance(value, SparseRows):
        return derive(SparseRows, value.shape, _exported(tracer, value.ids), _exported(tracer, value.rows))
    if isinstance(value, dict):
        keys = list(value)
        parts = [_exported(tracer, part) for part in value.values()]
        return derive(lambda *found: dict(zip(keys, found, strict=True)), *parts)
    if isinstance(value, list | tuple):
        return derive(lambda *found: found, *[_exported(tracer, part) for part in value])
    return value
