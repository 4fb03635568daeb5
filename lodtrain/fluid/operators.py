"""Recording calls in a Program, and making them again on the engine."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from lodtrain import graph
from lodtrain.fluid import unique_name
from lodtrain.fluid.framework import Block, Operator, Value, Variable, current_block
from lodtrain.layers.declare import apply, layer
from lodtrain.ops.shape import Identity

# While an engine program is built: the block that it comes from, and the names whose gradients are wanted.
_lowering: ContextVar[tuple[Block, Collection[str]] | None] = ContextVar("lowering", default=None)


@contextmanager
def lowering(block: Block, wanted: Collection[str] = ()) -> Iterator[graph.Program]:
    """A new engine program. Inside, an `operator` takes Values, and adds its ops to that."""
    token = _lowering.set((block, wanted))
    try:
        with graph.program_guard(graph.Program(block.program.random_seed)) as program:
            yield program
    finally:
        _lowering.reset(token)


def temporary(prefix: str, spec: graph.Spec) -> Variable:
    """Each kind counts by itself, so a loss has one name in a network built with and without dropout."""
    block, (shape, dtype, depth) = current_block(), spec
    while block.has_var(name := unique_name.generate(f"{prefix}.tmp")):
        pass
    return block.create_var(name, shape=shape, dtype=dtype, lod_level=depth)


def append(
    type: str,
    function: Callable[..., Any],
    inputs: Sequence[Variable],
    targets: Sequence[Variable | None] = (),
) -> Any:
    """Record function(*values), which gives a Value or several. These go to `targets`, or to new ones."""
    block = current_block()
    for variable in (*inputs, *filter(None, targets)):
        if not block.has_var(variable.name):
            raise ValueError(f"{type}: {variable.name!r} belongs to another Program")
    with lowering(block) as draft:
        values = [draft.add_variable(f"input {place}", x.spec) for place, x in enumerate(inputs)]
        for value, x in zip(values, inputs, strict=True):
            # What is declared without LoD may be fed with one.
            value.is_constant, value.lod_level = x.is_constant, 0 if x.is_constant else x.lod_level or None
        result = function(*values)
    outputs = []
    for place, value in enumerate(listed(result)):
        out = (targets[place] if place < len(targets) else None) or temporary(type, value.spec)
        out.shape, out.dtype, out.lod_level = value.shape, value.dtype, value.lod_level or 0
        out.is_constant = value.is_constant
        outputs.append(out)
    names = (tuple(variable.name for variable in side) for side in (inputs, outputs))
    block.ops.append(Operator(type, lambda *values: listed(function(*values)), *names))
    return outputs[0] if isinstance(result, Value) else result.__class__(outputs)


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def operator(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of Values into a Fluid layer. Its arguments are checked against its annotations.

    The argument `name` names the results, and `out`, `output` or `cond` is a variable to receive one.
    """
    checked, signature = layer(config=False)(function), inspect.signature(function)

    @functools.wraps(function)
    def record(*args: Any, **kwargs: Any) -> Any:
        if _lowering.get():
            return function(*args, **kwargs)
        try:
            arguments = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}: {error}") from None
        targets = [arguments.pop(key) for key in ("out", "output", "cond") if key in arguments]
        inputs: dict[str, Variable] = {}
        arguments = _mapped(arguments, lambda variable: inputs.setdefault(variable.name, variable))

        def call(*values: Value) -> Any:
            by_name = dict(zip(inputs, values, strict=True))
            return checked(**_mapped(arguments, lambda variable: by_name[variable.name]))

        return append(arguments.get("name") or function.__name__, call, list(inputs.values()), targets)

    return record


def _mapped(argument: Any, change: Callable[[Variable], Any]) -> Any:
    """A copy of nested arguments, with each Variable changed."""
    if isinstance(argument, dict):
        return {key: _mapped(entry, change) for key, entry in argument.items()}
    if type(argument) in (list, tuple):
        return [_mapped(entry, change) for entry in argument]
    return change(argument) if isinstance(argument, Variable) else argument


def needed(operators: Sequence[Operator], outputs: Iterable[str]) -> tuple[list[Operator], list[str]]:
    """The operators that the outputs depend on, and the names that they read before any writes them."""
    names, kept = dict.fromkeys(outputs), []
    for one in reversed(operators):
        if not names.keys().isdisjoint(one.outputs):
            kept.append(one)
            names = {name: None for name in names if name not in one.outputs} | dict.fromkeys(one.inputs)
    return kept[::-1], list(names)


def replay(operators: Iterable[Operator], given: Mapping[str, Value]) -> dict[str, Value]:
    """Add the operators to the engine's program. Returns each name's latest value."""
    state, values = _lowering.get(), dict(given)
    assert state
    block, wanted = state
    for one in operators:
        results = one.function(*(values[name] for name in one.inputs))
        for name, value in zip(one.outputs, results, strict=True):
            if stops_gradient(block.var(name)):
                value = stopped(value)
            elif name in wanted:  # the value may also be another name's, or be fused away
                value = apply(Identity(), value)
            values[name] = value
    return values


def stopped(value: Value) -> Value:
    """The same value, through which no gradient passes."""
    if value.dtype.startswith("float"):
        value = apply(Identity(), value)
        value.stop_gradient = True
    return value


def stops_gradient(variable: Variable) -> bool:
    return bool(variable.stop_gradient) or variable.name in variable.block.program.no_grad_set
