"""The sequence ops and the CRF."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lodtrain import layers
from lodtrain.fluid.framework import Value, Variable, current_block
from lodtrain.fluid.layers.arithmetic import activated
from lodtrain.fluid.layers.nn import product
from lodtrain.fluid.layers.tensor import as_matrix, cast, on_rows, without_lod
from lodtrain.fluid.operators import operator, stopped
from lodtrain.fluid.param_attr import Attr, LayerHelper, as_attr
from lodtrain.fluid.refusal import ignored_by_fluid, refuse_arguments
from lodtrain.layers.declare import apply
from lodtrain.ops import sequence_edits as edits
from lodtrain.ops.crf import CrfDecode, CrfLoss
from lodtrain.ops.expand import Broadcast
from lodtrain.ops.padding import Unpad
from lodtrain.ops.sequence import SequenceWindows


@operator
def sequence_pool(input: Value, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Value:
    kind: Any = pool_type.lower()
    return on_rows(lambda rows: layers.sequence_pool(rows, kind, is_test, pad_value), input)


def sequence_first_step(input: Variable) -> Any:
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Any:
    return sequence_pool(input, "last")


@operator
def sequence_softmax(input: Value, use_cudnn: bool = False, name: str | None = None) -> Value:
    return on_rows(layers.sequence_softmax, input)


@operator
def sequence_reverse(x: Value, name: str | None = None) -> Value:
    return layers.sequence_reverse(x)


@operator
def sequence_expand(x: Value, y: Value, ref_level: int = -1, name: str | None = None) -> Value:
    if not x.dtype.startswith("float"):
        return apply(edits.ExpandIds(ref_level), x, y)
    return on_rows(lambda rows: layers.sequence_expand(rows, y, ref_level), x)


@operator
def sequence_expand_as(x: Value, y: Value, name: str | None = None) -> Value:
    if not x.dtype.startswith("float"):
        return apply(edits.ResetLoD(), sequence_expand(without_lod(x), y), y)
    return on_rows(lambda rows: apply(Broadcast(0), rows, y), x)


@operator
def sequence_concat(input: Sequence[Value], name: str | None = None) -> Value:
    return apply(edits.SequenceConcat(), *input)


@operator
def sequence_slice(input: Value, offset: Value, length: Value, name: str | None = None) -> Value:
    return apply(edits.SequenceSlice(), input, offset, length)


@operator
def sequence_reshape(input: Value, new_dim: int) -> Value:
    return apply(edits.SequenceReshape(new_dim), input)


@operator
def sequence_scatter(input: Value, index: Value, updates: Value, name: str | None = None) -> Value:
    return apply(edits.SequenceScatter(), input, index, as_matrix(updates))


@operator
def sequence_enumerate(input: Value, win_size: int, pad_value: int = 0, name: str | None = None) -> Value:
    return apply(edits.SequenceEnumerate(win_size, pad_value), input)


@operator
def sequence_mask(
    x: Value, maxlen: int | None = None, dtype: object = "int64", name: str | None = None
) -> Any:
    return cast(apply(edits.SequenceMask(maxlen if maxlen and maxlen > 0 else None), x), dtype)


@operator
def sequence_pad(
    x: Value, pad_value: Value, maxlen: int | None = None, name: str | None = None
) -> tuple[Value, ...]:
    padded = layers.sequence_pad(x, stopped(pad_value), maxlen if maxlen and maxlen > 0 else None)
    return tuple(map(without_lod, padded))


@operator
def sequence_unpad(x: Value, length: Value, name: str | None = None) -> Value:
    return layers.sequence_unpad(without_lod(x), length)


@operator
def lod_reset(x: Value, y: Value | None = None, target_lod: Sequence[int] | None = None) -> Value:
    """With the LoD of y, or the offsets that y holds or `target_lod` gives."""
    if y is None and target_lod is None:
        raise ValueError("lod_reset: give y or target_lod")
    return apply(edits.ResetLoD(tuple(target_lod or ())), x, y)


def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool | None = True,
    padding_start: int | None = None,
    bias_attr: Attr = None,
    param_attr: Attr = None,
    act: str | None = None,
    name: str | None = None,
) -> Any:
    refuse_arguments("sequence_conv", filter_stride=filter_stride != 1)
    ignored_by_fluid("sequence_conv", padding=padding is False)
    helper = LayerHelper("sequence_conv", input.dtype, name)
    weight = helper.weight(param_attr, (filter_size * input.shape[1], num_filters))
    start = -(filter_size // 2) if padding_start is None else padding_start
    return activated(_conv(input, weight, helper.bias(bias_attr, (num_filters,)), filter_size, start), act)


@operator
def _conv(input: Value, weight: Value, bias: Value | None, size: int, start: int) -> Value:
    return product(apply(SequenceWindows(size, start), input), weight, bias)


def linear_chain_crf(
    input: Variable, label: Variable, param_attr: Attr = None, length: Variable | None = None
) -> Any:
    """-log P(label) for each sequence. With `length`, the input and the label are padded."""
    tags = input.shape[-1]
    transition = LayerHelper("linear_chain_crf", input.dtype).weight(param_attr, (tags + 2, tags))
    return _crf_loss(input, transition, label, length)


def crf_decoding(
    input: Variable, param_attr: Attr, label: Variable | None = None, length: Variable | None = None
) -> Any:
    """The best tags or, given a label, 1 where they equal it."""
    return _crf_decoding(input, current_block().var(as_attr(param_attr).name or ""), label, length)


def _unpadded(x: Value, length: Value | None) -> Value:
    return apply(Unpad(), x, length) if length else x


@operator
def _crf_loss(input: Value, transition: Value, label: Value, length: Value | None) -> Value:
    return apply(CrfLoss(), _unpadded(input, length), transition, _unpadded(label, length))


@operator
def _crf_decoding(input: Value, transition: Value, label: Value | None, length: Value | None) -> Value:
    tags = label and _unpadded(label, length)
    return apply(CrfDecode(), _unpadded(input, length), transition, tags, length and input)
