"""Layers over each innermost sequence. They leave the outer LoD levels as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal

from lodtrain.graph import Variable, current_program
from lodtrain.layers.arithmetic import Act, ActName, activated
from lodtrain.layers.basic import projection
from lodtrain.layers.declare import apply, layer
from lodtrain.layers.parameters import BiasAttr, WeightAttr
from lodtrain.ops import checks
from lodtrain.ops.expand import SequenceExpand
from lodtrain.ops.padding import Pad, Unpad
from lodtrain.ops.pool import PoolType, SequencePool
from lodtrain.ops.sequence import SequenceRepeat, SequenceReverse, SequenceSoftmax, SequenceWindows
from lodtrain.options import Range, Size


def _named(variable: Variable, name: str | None) -> Variable:
    if name is not None:
        variable.program.rename(variable, name)
    return variable


@layer(hidden=("is_test",))
def sequence_pool(
    input: Variable, pool_type: PoolType, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """One row for each sequence.

    Args:
        pool_type: How rows are combined. sqrt is their sum over the root of their count.
        is_test: True lets no gradient through.
        pad_value: The result for an empty sequence.
    """
    out = apply(SequencePool(pool_type, pad_value), input)
    out.stop_gradient = is_test
    return out


@layer()
def sequence_expand(x: Variable, y: Variable, ref_level: int = -1) -> Variable:
    """Repeat item n of x (a sequence, or a row if x has no LoD) once for each entry of y's sequence n.

    Args:
        y: Gives the counts.
        ref_level: The level of y that is counted.
    """
    return apply(SequenceExpand(ref_level), x, y)


@layer(hidden=("use_cudnn",))
def sequence_softmax(input: Variable, use_cudnn: Literal[False] = False, name: str | None = None) -> Variable:
    """Softmax over each sequence's rows, a column at a time.

    Args:
        use_cudnn: Only False: lodtrain has no cuDNN.
        name: A name to fetch the result by.
    """
    return _named(apply(SequenceSoftmax(), input), name)


@layer()
def sequence_reverse(x: Variable, name: str | None = None) -> Variable:
    """Each sequence from its last row to its first.

    Args:
        name: A name to fetch the result by.
    """
    return _named(apply(SequenceReverse(), x), name)


@layer()
def sequence_repeat(x: Variable, times: Annotated[int, Range(1, 10**6)]) -> Variable:
    """Each row several times in a row, to give CTC more frames than labels.

    Args:
        times: The number of copies.
    """
    return apply(SequenceRepeat(times), x)


@layer(hidden=("padding",))
def sequence_conv(
    input: Variable,
    num_filters: Size,
    filter_size: Size = 3,
    filter_stride: Size = 1,
    padding: Literal[True] = True,
    padding_start: int | None = None,
    bias_attr: BiasAttr = None,
    param_attr: WeightAttr = None,
    act: Act = None,
    name: str | None = None,
    dilation: Size = 1,
) -> Variable:
    """out[t] = act([x[t + s], x[t + s + d], ...] @ w + b), with zeros outside the sequence.

    Args:
        num_filters: The output's width.
        filter_size: The number of rows that one output sees.
        filter_stride: Keep every n-th output, starting with the first.
        padding: Only True: there is an output for every row.
        padding_start: s. By default -(filter_size // 2) * d; (1 - filter_size) * d sees no later row.
        act: The activation.
        dilation: d, the distance between the rows that one output sees.
    """
    start = -(filter_size // 2) * dilation if padding_start is None else padding_start
    windows = apply(SequenceWindows(filter_size, start, filter_stride, dilation), input)
    name = name or current_program().unique_name("sequence_conv")
    return activated(projection([windows], (None,), num_filters, param_attr, bias_attr, name), act)


@layer(config=False)
def sequence_pad(x: Variable, pad_value: Variable, maxlen: Size | None = None) -> tuple[Variable, Variable]:
    """A padded batch (sequences, maxlen or the longest, width), and the lengths.

    Args:
        pad_value: One number or one row.
    """
    out, lengths = current_program().apply(Pad(maxlen), x, pad_value)
    return out, lengths


@layer(config=False)
def sequence_unpad(x: Variable, length: Variable) -> Variable:
    """The sequences in a padded batch, given their lengths."""
    return apply(Unpad(), x, length)


@layer(config=False)
def fusion_seqexpand_concat_fc(
    inputs: Sequence[Variable],
    size: Size,
    fc_activation: ActName = "identity",
    param_attr: WeightAttr = None,
    bias_attr: BiasAttr = None,
) -> Variable:
    """fc over inputs[0], a batch of sequences, joined with the others, which have one row a sequence.

    Those are projected once a sequence, and the expanded matrix is never built.
    """
    if not inputs:
        raise ValueError("fusion_seqexpand_concat_fc: the list of inputs is empty")
    checks.sequences("fusion_seqexpand_concat_fc", inputs[0])
    spread = (None, *[-1] * (len(inputs) - 1))
    return activated(projection(inputs, spread, size, param_attr, bias_attr), fc_activation)
