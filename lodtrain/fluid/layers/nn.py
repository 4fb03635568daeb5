"""Embeddings, projections, dropout and layer normalisation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from numpy.typing import DTypeLike

from lodtrain import layers
from lodtrain.fluid.framework import Value, Variable
from lodtrain.fluid.initializer import Constant
from lodtrain.fluid.layers.arithmetic import activated
from lodtrain.fluid.layers.tensor import as_matrix, beside, like_leading, row_size, with_row_shape
from lodtrain.fluid.operators import listed, operator
from lodtrain.fluid.param_attr import Attr, LayerHelper
from lodtrain.fluid.refusal import refuse_arguments
from lodtrain.graph import current_program
from lodtrain.layers.basic import mask_name, padding_row
from lodtrain.layers.declare import apply
from lodtrain.ops.axes import Transpose
from lodtrain.ops.dropout import Dropout
from lodtrain.ops.elementwise import Normalize
from lodtrain.ops.embedding import Embedding
from lodtrain.ops.linear import Linear, TiedLinear


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Attr = None,
    dtype: DTypeLike = "float32",
) -> Variable:
    """A row for each id. The ids' last axis, of size 1, is dropped."""
    refuse_arguments("embedding", is_distributed=is_distributed)
    table = LayerHelper("embedding", dtype).weight(param_attr, size)
    table.is_sparse = bool(is_sparse) and table.is_sparse is not False
    out: Variable = _lookup_table(input, table, padding_row(padding_idx, size[0]), bool(is_sparse))
    return out


@operator
def _lookup_table(input: Value, table: Value, padding: int | None, is_sparse: bool) -> Value:
    return apply(Embedding(padding, moves_padding=is_sparse), table, input)


def fc(
    input: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    param_attr: Attr | Sequence[Attr] = None,
    bias_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    """act(the sum of each input times its own weight, plus a bias)."""
    inputs, attrs = listed(input), listed(param_attr)
    if not inputs or not all(isinstance(x, Variable) for x in inputs):
        raise TypeError("fc: input is a Variable, or a list of them")
    if len(attrs) not in (1, len(inputs)):
        raise ValueError(f"fc: there are {len(inputs)} inputs, and {len(attrs)} entries in param_attr")
    axes = len(inputs[0].shape) - 1 if num_flatten_dims == -1 else num_flatten_dims
    helper = LayerHelper("fc", inputs[0].dtype, name)
    weights = [
        helper.weight(attrs[at % len(attrs)], (row_size(x, axes), size)) for at, x in enumerate(inputs)
    ]
    return activated(_fc(inputs, weights, helper.bias(bias_attr, (size,)), axes), act)


@operator
def _fc(inputs: Sequence[Value], weights: Sequence[Value], bias: Value | None, axes: int) -> Value:
    """The products stay apart, so that an RNN's step can make those that read no memory before its loop."""
    rows = [beside(inputs[0], as_matrix(x, axes)) for x in inputs]
    terms = [product(x, weights[at], None if at else bias) for at, x in enumerate(rows)]
    return like_leading(reduce(layers.elementwise_add, terms), inputs[0], axes)


def product(x: Value, weight: Value, bias: Value | None = None) -> Value:
    if weight.shape[0] not in (-1, x.width):
        raise ValueError(f"rows of width {x.width} cannot be multiplied by a matrix of {weight.shape}")
    return apply(Linear(), weight, bias, None, x)


@operator
def mul(
    x: Value, y: Value, x_num_col_dims: int = 1, y_num_col_dims: Literal[1] = 1, name: str | None = None
) -> Value:
    return like_leading(product(as_matrix(x, x_num_col_dims), y), x, x_num_col_dims)


@operator
def matmul(
    x: Value,
    y: Value,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
    name: str | None = None,
) -> Value:
    """By one matrix."""
    axes = len(x.shape) - 1
    if len(y.shape) != 2 or not axes:
        raise NotImplementedError(
            f"matmul: lodtrain.fluid multiplies by one matrix, not {x.shape} by {y.shape}"
        )
    if transpose_x:
        x = apply(Transpose((*range(axes - 1), axes, axes - 1)), x)
    rows = as_matrix(x, axes)
    out = like_leading(apply(TiedLinear(), y, None, rows) if transpose_y else product(rows, y), x, axes)
    return out if alpha == 1 else out * alpha


@operator
def dropout(
    x: Value,
    dropout_prob: float,
    is_test: bool = False,
    seed: int | None = None,
    name: str | None = None,
    dropout_implementation: Literal["downgrade_in_infer", "upscale_in_train"] = "downgrade_in_infer",
) -> Value:
    """The engine always rescales in training. Fluid's default is that, times 1 - dropout_prob."""
    if not 0 <= dropout_prob < 1:
        raise ValueError(f"dropout: dropout_prob must be at least 0 and below 1, got {dropout_prob}")
    if dropout_prob and not is_test:
        x = apply(Dropout(dropout_prob, f"{mask_name()} {seed}"), x, current_program().example_keys)
    return x * (1 - dropout_prob) if dropout_prob and dropout_implementation == "downgrade_in_infer" else x


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    helper, shape = LayerHelper("layer_norm", input.dtype, name), [row_size(input, begin_norm_axis)]
    gain = helper.weight(param_attr, shape, Constant(1.0)) if scale else None
    bias = helper.bias(bias_attr, shape) if shift else None
    return activated(_layer_norm(input, gain, bias, begin_norm_axis, epsilon), act)


@operator
def _layer_norm(input: Value, gain: Value | None, bias: Value | None, axes: int, epsilon: float) -> Value:
    out = apply(Normalize(epsilon), as_matrix(input, axes))
    out = out * gain if gain else out
    return like_leading(with_row_shape(out + bias if bias else out, input.shape[axes:]), input, axes)
