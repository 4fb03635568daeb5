"""Control flow: a step of your own over sequences, and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from lodtrain.graph import Spec, Variable, current_program
from lodtrain.layers.arithmetic import aligned
from lodtrain.layers.cells import rnn_memory_helper
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.probes import inner_probes, probing_side, with_probes
from lodtrain.ops import checks
from lodtrain.ops.expand import Broadcast
from lodtrain.ops.recurrent.op import DropLevels, Recurrent, RowKeys, RowPerSequence
from lodtrain.ops.recurrent.step import Step
from lodtrain.ops.routing import MergeLoD, SplitLoD
from lodtrain.options import Count, Size


@contextmanager
def keyed_by(keys: Variable | None) -> Iterator[None]:
    """Inside a step or a branch the batch is another, and so are the keys of its dropout masks."""
    program = current_program()
    outer, program.example_keys = program.example_keys, keys
    try:
        yield
    finally:
        program.example_keys = outer


def as_static(value: Variable, sequences: Variable) -> Variable:
    """`value` as a step over `sequences` sees it: a row, or a sequence, for each innermost sequence."""
    outer = (sequences.lod_level or 1) - 1
    if not outer or value.is_constant:
        return value
    if (value.lod_level or 0) < outer:
        value = apply(Broadcast(value.lod_level or 0), value, apply(RowPerSequence(), sequences))
    return apply(DropLevels(outer), value)


@layer(config=False)
def recurrent(
    input: Variable | Sequence[Variable],
    step: Callable[..., Any],
    memories: Sequence[Variable | Size],
    static: Sequence[Variable] = (),
    reverse: bool = False,
) -> tuple[Variable, list[Variable]]:
    """Run a step of your own over each innermost sequence. Returns its outputs and the memories' last values.

        def step(x, h, c):
            h, c = layers.lstm_unit(x, h, c)
            return h, [h, c]

        out, (last_h, last_c) = layers.recurrent(x, step, memories=[128, 128])

    Args:
        step: Called once, with the current row of each input, the memories' previous values and the static
            values. Returns the output, and the memories' next values.
        memories: For each, its width (it starts at zero) or its initial value: a row a sequence, or a
            vector such as a `parameter`.
        static: Values that are the same at every step: a row a sequence, or a sequence to attend to.
        reverse: Step from each sequence's last row to its first.
    """
    program = current_program()
    inputs = aligned([input] if isinstance(input, Variable) else input)
    x = inputs[0]
    checks.sequences("recurrent", x)
    initial = [as_static(memory, x) if isinstance(memory, Variable) else None for memory in memories]
    if any(value and value.lod_level for value in initial):
        raise ValueError(
            "recurrent: a memory's initial value is one row a sequence, not a sequence. Pool it first"
        )
    dtype = next(
        (
            variable.dtype
            for variable in (*initial, *inputs)
            if variable and variable.dtype.startswith("float")
        ),
        "float32",
    )
    widths = [memory.width if isinstance(memory, Variable) else memory for memory in memories]
    previous = [
        program.add_variable(program.unique_name("@memory"), Spec((-1, width), dtype, 0)) for width in widths
    ]
    rows = [apply(DropLevels(), source, x, program.example_keys) for source in inputs]
    keys = apply(RowKeys(), x, program.example_keys)
    shared = program.sequence_keys[keys] = apply(RowKeys(per_sequence=True), x, program.example_keys)
    statics = [as_static(value, x) for value in static]

    start = len(program.nodes)
    with keyed_by(keys), inner_probes() as inner:
        output, nexts = _checked_result(step(*rows, *previous, *statics), widths)
    output, without_probes = with_probes(output, inner)
    compiled = Step(
        program, start, [*rows, keys, shared], previous, output, [rnn_memory_helper(value) for value in nexts]
    )
    out, *lasts = program.apply(Recurrent(compiled, reverse), x, *initial, *compiled.inputs)
    return without_probes(out), lasts


def _checked_result(result: Any, widths: Sequence[int]) -> tuple[Variable, Sequence[Variable]]:
    match result:
        case (Variable() as output, [*given]) if all(isinstance(value, Variable) for value in given):
            nexts = cast(list[Variable], given)
            if (got := [value.width for value in nexts]) != list(widths):
                raise ValueError(f"recurrent: the memories have widths {widths}, but their next values {got}")
            if any(value.lod_level for value in (output, *nexts)):
                raise ValueError("recurrent: a step gives one row, not a sequence. Pool it, or attend to it")
            return output, nexts
    raise TypeError("recurrent: the step must return (output, [each memory's next value])")


@layer(config=False)
def split_lod_tensor(input: Variable, mask: Variable, level: Count = 0) -> tuple[Variable, Variable]:
    """The sequences of `level` (the rows, without LoD) where the bool `mask` is true, and the others."""
    true, false = current_program().apply(SplitLoD(level), input, mask)
    return true, false


@layer(config=False)
def merge_lod_tensor(
    in_true: Variable, in_false: Variable, x: Variable, mask: Variable, level: Count = 0
) -> Variable:
    """Undo split_lod_tensor. `x`, its input, gives the LoD levels outside `level`."""
    return apply(MergeLoD(level), in_true, in_false, x, mask)


@layer(config=False)
def branch(
    input: Variable,
    mask: Variable,
    then: Callable[[Variable], Variable],
    otherwise: Callable[[Variable], Variable] | None = None,
) -> Variable:
    """Send each outermost sequence through one of two sub-networks. Only the chosen one computes it.

    Args:
        mask: A bool for each sequence; true chooses `then`.
        otherwise: The identity by default. Both sides must agree in width and LoD level.
    """
    examples = current_program().example_keys
    keys = split_lod_tensor(examples, mask) if examples else (None, None)
    if shared := current_program().sequence_keys.get(examples):
        current_program().sequence_keys.update(zip(keys, split_lod_tensor(shared, mask), strict=True))
    sides = []
    parts = split_lod_tensor(input, mask)
    for side, build, part, part_keys in zip(("then", "else"), (then, otherwise), parts, keys, strict=True):
        with keyed_by(part_keys), probing_side(side):
            sides.append(build(part) if build else part)
    return merge_lod_tensor(sides[0], sides[1], input, mask)
