"""Making variables, and rearranging their axes."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lodtrain import layers
from lodtrain.fluid import unique_name
from lodtrain.fluid.framework import Value, Variable, current_block, dtype_name
from lodtrain.fluid.initializer import Constant, Initializer
from lodtrain.fluid.operators import append, operator
from lodtrain.fluid.param_attr import Attr, LayerHelper, start_with
from lodtrain.layers.declare import apply
from lodtrain.ops import checks
from lodtrain.ops.axes import Repeat, Reshape, ReshapeRows, Slice, Transpose, Unflatten
from lodtrain.ops.elementwise import Full, FullLike
from lodtrain.ops.recurrent.op import DropLevels, RowPerSequence
from lodtrain.ops.sequence_edits import SequenceConcat
from lodtrain.ops.values import Cast, Given

END = 2**62


def data(
    name: str,
    shape: Sequence[int | None],
    append_batch_size: bool = True,
    dtype: DTypeLike = "float32",
    lod_level: int = 0,
    type: str = Variable.type,
    stop_gradient: bool = True,
) -> Variable:
    """An input. The batch's axis goes before `shape`, unless that has an open size already."""
    if append_batch_size and all(size is not None and size >= 0 for size in shape):
        shape = [-1, *shape]
    description = {"shape": shape, "dtype": dtype, "lod_level": lod_level, "stop_gradient": stop_gradient}
    return current_block().create_var(name, type=type, **description)


def create_parameter(
    shape: Sequence[int],
    dtype: DTypeLike,
    name: str | None = None,
    attr: Attr = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    helper = LayerHelper("create_parameter", dtype, name)
    made: Variable = (helper.bias if is_bias else helper.weight)(attr or name, shape, default_initializer)
    return made


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: DTypeLike,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """A variable in the scope, which the startup program sets."""
    if not persistable:
        raise NotImplementedError("create_global_var: pass persistable=True, or use fill_constant")
    variable = data(name or unique_name.generate("_generated_var"), shape, False, dtype)
    variable.persistable = True
    start_with(variable, Constant(value))
    return variable


def create_tensor(dtype: DTypeLike, name: str | None = None, persistable: bool = False) -> Variable:
    """A variable for a layer to write to."""
    name = name or unique_name.generate("create_tensor")
    return current_block().create_var(name, dtype=dtype, persistable=persistable)


def _constant(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `operator` whose result starts with `stop_gradient` set."""
    record = operator(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        out = record(*args, **kwargs)
        out.stop_gradient = True
        return out

    return call


@_constant
def fill_constant(
    shape: Sequence[int], dtype: object, value: float, force_cpu: bool = False, out: None = None
) -> Value:
    if min(shape, default=-1) < 0:
        raise ValueError(f"fill_constant: the shape {list(shape)} is open. Use fill_constant_batch_size_like")
    return apply(Full(tuple(map(int, shape)), value, dtype_name(dtype)))  # type: ignore[arg-type]


@_constant
def fill_constant_batch_size_like(
    input: Value,
    shape: Sequence[int],
    dtype: object,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Value:
    """One axis is as long as one of the input's or, if that is sequences, as their number."""
    if input.lod_level and not input_dim_idx:
        input = apply(RowPerSequence(), input)
    one = fill_constant([*shape[:output_dim_idx], 1, *shape[output_dim_idx + 1 :]], dtype, value)
    return without_lod(apply(Repeat((output_dim_idx,), (input_dim_idx,)), one, input))


def zeros(shape: Sequence[int], dtype: DTypeLike, force_cpu: bool = False) -> Any:
    return fill_constant(shape, dtype, 0)


def ones(shape: Sequence[int], dtype: DTypeLike, force_cpu: bool = False) -> Any:
    return fill_constant(shape, dtype, 1)


@_constant
def zeros_like(x: Value, out: None = None) -> Value:
    return apply(FullLike(0), x)


def assign(input: Variable | np.ndarray, output: Variable | None = None) -> Any:
    if isinstance(input, np.ndarray):
        op = Given(input.shape, tuple(input.ravel().tolist()), dtype_name(input.dtype))
        return append("assign", lambda: apply(op), [], [output])
    return _assign(input, output)


@operator
def _assign(input: Value, output: None = None) -> Value:
    return input


@operator
def cast(x: Value, dtype: object) -> Value:
    name = dtype_name(dtype)  # type: ignore[arg-type]
    return x if name == x.dtype else apply(Cast(name), x)


def without_lod(x: Value) -> Value:
    return apply(DropLevels(), x) if x.lod_level else x


def with_row_shape(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape[1:] == tuple(shape) else apply(ReshapeRows(tuple(shape)), x)


def row_size(x: Value | Variable, first_axis: int = 1) -> int:
    if -1 in x.shape[first_axis:]:
        raise ValueError(f"the sizes of {x.shape} from axis {first_axis} on must be declared")
    return math.prod(x.shape[first_axis:])


def as_matrix(x: Value, axes: int = 1) -> Value:
    """With so many leading axes as its rows."""
    width = row_size(x, axes)
    return with_row_shape(x, [width]) if axes == 1 else apply(Reshape((-1, width)), x)


def like_leading(rows: Value, x: Value, axes: int) -> Value:
    """Undo `as_matrix` for a result."""
    return rows if axes == 1 else apply(Unflatten(tuple(range(axes))), rows, x)


def on_rows(function: Callable[[Value], Value], x: Value) -> Value:
    """A function that keeps a matrix's width, for rows of any shape."""
    return with_row_shape(function(as_matrix(x)), x.shape[1:])


def beside(first: Value, other: Value) -> Value:
    """An op's result has the LoD of its first input, whatever LoD the others have."""
    return without_lod(other) if first.lod_level and other.lod_level != first.lod_level else other


@operator
def concat(input: Sequence[Value], axis: int = 0, name: str | None = None) -> Value:
    """Along axis 0, sequences follow one another."""
    if checks.axis("concat", input[0], axis):
        return layers.concat([beside(input[0], x) for x in input], axis)
    if all(x.lod_level == 1 for x in input):
        return apply(SequenceConcat(by_input=True), *input)
    return layers.concat(list(map(without_lod, input)))


@operator
def split(
    input: Value, num_or_sections: int | Sequence[int], dim: int = -1, name: str | None = None
) -> list[Value]:
    """Into equal parts, or parts of the given sizes, of which one may be -1."""
    axis, parts = checks.axis("split", input, dim), num_or_sections
    whole = input.shape[axis]
    if isinstance(parts, Sequence) and whole != -1:
        parts = [whole - sum(parts) - 1 if size == -1 else size for size in parts]
    if axis:
        return layers.split(input, parts, axis)
    sizes = parts if isinstance(parts, Sequence) else [whole // parts] * parts
    if min(sizes) < 1 or whole not in (-1, sum(sizes)):
        raise ValueError(f"split: cannot cut axis 0 of {input.shape} by {num_or_sections}. Give each size")
    ends = np.cumsum(sizes).tolist()
    return [apply(Slice(0, end - size, end), input) for size, end in zip(sizes, ends, strict=True)]


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    """The LoD stays if the rows do."""
    op = Reshape(tuple(map(int, shape)))
    rows, *rest = op.infer(x)[0].shape
    is_known = -1 not in (*rest, *x.shape[1:])
    if is_known and math.prod(rest) == row_size(x) and (rows == x.shape[0] or x.shape[0] == -1):
        return with_row_shape(x, rest)
    return apply(op, x)


@operator
def transpose(x: Value, perm: Sequence[int], name: str | None = None) -> Value:
    return apply(Transpose(tuple(perm)), x)


@operator
def slice(input: Value, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> Value:
    for axis, start, end in zip(axes, starts, ends, strict=True):
        input = apply(Slice(checks.axis("slice", input, axis), start, end), input)
    return input


def _rearranged(x: Value, sizes: Sequence[int]) -> Value:
    """With axes of size 1 added or dropped. An open size that stays in its place is kept by a 0."""
    return reshaped(
        x, [0 if (size,) == x.shape[at : at + 1] == (-1,) else size for at, size in enumerate(sizes)]
    )


@operator
def squeeze(input: Value, axes: Sequence[int], name: str | None = None) -> Value:
    dropped = [checks.axis("squeeze", input, axis) for axis in axes]
    if any(input.shape[axis] not in (1, -1) for axis in dropped):
        raise ValueError(f"squeeze: the axes {list(axes)} of {input.shape} are not all of size 1")
    kept = [size for axis, size in enumerate(input.shape) if (axis not in dropped if axes else size != 1)]
    return _rearranged(input, kept or [1])


@operator
def unsqueeze(input: Value, axes: int | Sequence[int], name: str | None = None) -> Value:
    sizes = list(input.shape)
    for axis in axes if isinstance(axes, Sequence) else [axes]:
        sizes.insert(axis % (len(sizes) + 1), 1)
    return _rearranged(input, sizes)


def getitem(x: Variable, key: Any) -> Any:
    """x[key], for whole numbers and slices without a step."""
    keys = key if isinstance(key, tuple) else (key,)
    for axis, part in enumerate(keys):
        if isinstance(part, int):
            x = slice(x, [axis], [part], [part + 1 or END])
        elif not isinstance(part, builtins.slice) or part.step not in (None, 1):
            raise NotImplementedError(f"a Variable takes whole numbers and slices without a step, not {part}")
        elif part != builtins.slice(None):
            x = slice(x, [axis], [part.start or 0], [END if part.stop is None else part.stop])
    dropped = [axis for axis, part in enumerate(keys) if isinstance(part, int)]
    return squeeze(x, dropped) if dropped else x
