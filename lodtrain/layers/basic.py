"""Inputs, embeddings, projections, dropout, and joining and cutting columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from lodtrain.graph import Spec, Variable, current_program
from lodtrain.layers.arithmetic import Act, FloatType, activated, aligned, finest
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.initializers import Constant, Normal
from lodtrain.layers.parameters import BiasAttr, ParamAttr, Parameters, WeightAttr
from lodtrain.ops import checks
from lodtrain.ops.dropout import Dropout, WordDropout
from lodtrain.ops.elementwise import Arithmetic, Normalize
from lodtrain.ops.embedding import Embedding
from lodtrain.ops.expand import RepeatVector
from lodtrain.ops.linear import Linear
from lodtrain.ops.shape import Concat, Split
from lodtrain.options import Count, Positive, Probability, Size, TrainingOnly


def mask_name() -> str:
    """A name that keys one layer's dropout masks."""
    program = current_program()
    return program.unique_name(f"{program.scope_name}@dropout")


def joined(inputs: Sequence[Variable]) -> Variable:
    """Inputs side by side, as a config's list means them: the coarser are repeated along the finest."""
    if len(inputs) == 1:
        return inputs[0]
    parts, like = aligned(inputs), finest(inputs)
    if like.is_vector:
        return concat(parts)
    return concat([apply(RepeatVector(), x, like) if x.is_vector else x for x in parts], axis=1)


@layer(config=False)
def data(
    name: str,
    shape: Sequence[int],
    dtype: Literal["float32", "float64", "int32", "int64", "bool"] = "float32",
    lod_level: Count | None = None,
    stop_gradient: bool = True,
) -> Variable:
    """An input, to be fed under `name`.

    Args:
        shape: The whole shape, with -1 where the size varies.
        lod_level: The number of LoD levels. By default the feed decides.
        stop_gradient: False lets a gradient reach the input.
    """
    if not name or "@" in name:
        raise ValueError(f"data: the name {name!r} must not be empty, and '@' is reserved")
    if not shape or min(shape) < -1:
        raise ValueError(f"data: a shape holds sizes or -1, got {list(shape)}")
    return current_program().add_variable(name, Spec(tuple(map(int, shape)), dtype, lod_level), stop_gradient)


@layer(operands=0)
def parameter(
    size: Size,
    value: TrainingOnly[float | None] = None,
    param_attr: WeightAttr = None,
    dtype: FloatType = "float32",
    name: str | None = None,
) -> Variable:
    """A learned vector, the same for every row: a peephole, a gain, or a memory's first value.

    Args:
        size: Its width.
        value: Where every entry starts. Default: 0.
    """
    if value is not None:
        attr = param_attr if isinstance(param_attr, ParamAttr) else ParamAttr(name=param_attr)
        if attr.initializer:
            raise ValueError("parameter: `value` and an initializer both say how it starts. Remove one")
        param_attr = replace(attr, initializer=Constant(value=float(value)))
    return Parameters("parameter", dtype, name).weight(param_attr, (size,), Constant())


@layer(config=False)
def embedding(
    input: Variable,
    size: Sequence[Size],
    param_attr: WeightAttr = None,
    dtype: FloatType = "float32",
    dropout_prob: TrainingOnly[Probability] = 0.0,
    word_dropout: TrainingOnly[Probability] = 0.0,
    padding_idx: int | None = None,
) -> Variable:
    """A learned row for each id. Rows start normal, with deviation 1 / sqrt(width).

    Args:
        size: The table's [rows, width].
        dropout_prob: Dropout on the result.
        word_dropout: The chance that an id is replaced by 0, the unknown token, in training.
        padding_idx: An id that gives zeros, whatever its row holds. For `import`, it is the source's id.
    """
    if len(size) != 2:
        raise ValueError(f"embedding: size is [rows, width], got {list(size)}")
    table = Parameters("embedding", dtype).weight(param_attr, tuple(size), Normal(scale=size[1] ** -0.5))
    if word_dropout:
        input = apply(WordDropout(word_dropout, mask_name()), input, current_program().example_keys)
    return dropout(apply(Embedding(padding_row(padding_idx, size[0])), table, input), dropout_prob)


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx is {padding_idx}, and the table has {rows} rows")
    return None if padding_idx is None else int(padding_idx) % rows


@layer()
def fc(
    input: Variable | Sequence[Variable],
    size: Size,
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
    act: Act = None,
    name: str | None = None,
) -> Variable:
    """act(input @ w + b), row by row. Several inputs are joined by columns.

    Args:
        size: The output's width.
        act: The activation.
    """
    x = input if isinstance(input, Variable) else joined(input)
    return activated(projection([x], (None,), size, param_attr, bias_attr, name), act)


def projection(
    inputs: Sequence[Variable],
    spread: tuple[int | None, ...],
    size: int,
    param_attr: WeightAttr,
    bias_attr: BiasAttr,
    name: str | None = None,
) -> Variable:
    """A Linear op, with its parameters."""
    parameters = Parameters("fc", checks.matrices("fc", *inputs), name)
    weight = parameters.weight(param_attr, (sum(x.width for x in inputs), size))
    return apply(Linear(spread), weight, parameters.bias(bias_attr, size), None, *inputs)


@layer()
def dropout(
    x: Variable, dropout_prob: TrainingOnly[Probability], per_sequence: TrainingOnly[bool] = False
) -> Variable:
    """In training, zero entries at random and divide the rest by 1 - dropout_prob.

    Args:
        dropout_prob: The chance that an entry is zeroed.
        per_sequence: Draw one mask for each innermost sequence, and use it at all of its rows or steps.
    """
    if not dropout_prob:
        return x
    program = current_program()
    keys = program.example_keys
    if x.is_vector and keys:
        raise ValueError("dropout: a vector is shared by all examples. Drop what is computed from it")
    if per_sequence:
        keys = program.sequence_keys.get(keys, keys)
    return apply(Dropout(dropout_prob, mask_name(), per_sequence), x, keys)


@layer()
def layer_norm(
    input: Variable,
    epsilon: Positive = 1e-5,
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
    act: Act = None,
    name: str | None = None,
) -> Variable:
    """(x - mean) / sqrt(variance + epsilon) * w + b, over each row.

    Args:
        epsilon: Added to the variance.
        act: The activation.
    """
    out = apply(Normalize(epsilon), input)
    parameters = Parameters("layer_norm", input.dtype, name)
    out = apply(Arithmetic("mul"), out, parameters.weight(param_attr, (input.width,), Constant(value=1.0)))
    bias = parameters.bias(bias_attr, input.width)
    return activated(apply(Arithmetic("add"), out, bias) if bias else out, act)


@layer(config=False)
def concat(input: Sequence[Variable], axis: int = 0) -> Variable:
    """Join variables along an axis. Sequences keep their LoD, and so cannot be joined along axis 0."""
    if not input:
        raise ValueError("concat: the list of inputs is empty")
    return apply(Concat(checks.axis("concat", input[0], axis)), *input)


@layer(config=False)
def split(input: Variable, num_or_sections: Size | Sequence[Size], dim: int = -1) -> list[Variable]:
    """Cut an axis other than the first into a number of equal parts, or into parts of the given sizes."""
    axis, parts = checks.axis("split", input, dim), num_or_sections
    sizes = tuple(parts) if isinstance(parts, Sequence) else (input.shape[axis] // parts,) * parts
    return list(current_program().apply(Split(sizes, axis), input))
