"""The ops that `Block.append_op` takes by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from lodtrain.fluid.framework import Block, Value, current_block
from lodtrain.fluid.layers import arithmetic, control_flow, nn, rnn, sequence_lod, tensor
from lodtrain.fluid.operators import listed, operator
from lodtrain.layers.arithmetic import ActName, activated
from lodtrain.layers.declare import apply
from lodtrain.ops.linear import Linear


class OpType(NamedTuple):
    """A layer, with the slots of its first arguments and its results. Attributes are its other arguments."""

    layer: Callable[..., Any]
    inputs: Sequence[str] = ("X",)
    outputs: Sequence[str] = ("Out",)
    lists: bool = False  # whether the first slot holds several variables
    scratch: Sequence[str] = ()  # outputs that Fluid's kernel needs for itself


@operator
def _fusion_seqexpand_concat_fc(
    xs: Sequence[Value], weight: Value, bias: Value | None, fc_activation: ActName = "identity"
) -> Value:
    linear = Linear((None, *[-1] * (len(xs) - 1)))
    vector = bias and tensor.reshaped(bias, [weight.width])
    return activated(apply(linear, weight, vector, None, *xs), fc_activation)


@operator
def _rnn_memory_helper(x: Value, dtype: object = None) -> Value:
    return x


def _rnn_memory_helper_grad(x: Any, out: Any, d_out: Any, **attrs: Any) -> Any:
    """A gradient that this program lacks is zero."""
    return (
        _rnn_memory_helper(d_out, **attrs)
        if d_out and current_block().has_var(d_out.name)
        else tensor.zeros_like(x)
    )


_ELEMENTWISE = [f"elementwise_{kind}" for kind in ("add", "sub", "mul", "div", "max", "min")]
OP_TYPES = {
    **{name: OpType(layer) for name, layer in arithmetic.ACTIVATIONS.items()},
    **{name: OpType(getattr(arithmetic, name), ("X", "Y")) for name in (*_ELEMENTWISE, "less_than")},
    "assign": OpType(tensor.assign),
    "concat": OpType(tensor.concat, lists=True),
    "fusion_seqexpand_concat_fc": OpType(
        _fusion_seqexpand_concat_fc, ("X", "FCWeight", "FCBias"), lists=True, scratch=("FCOut",)
    ),
    "gru_unit": OpType(
        rnn.gru_step, ("Input", "HiddenPrev", "Weight", "Bias"), ("Hidden", "ResetHiddenPrev", "Gate")
    ),
    "lstm_unit": OpType(rnn.lstm_step, ("X", "C_prev"), ("H", "C")),
    "mean": OpType(arithmetic.mean),
    "merge_lod_tensor": OpType(control_flow.merge_lod_tensor, ("InTrue", "InFalse", "X", "Mask")),
    "mul": OpType(nn.mul, ("X", "Y")),
    "rnn_memory_helper": OpType(_rnn_memory_helper),
    "rnn_memory_helper_grad": OpType(_rnn_memory_helper_grad, ("X", "Out", "Out@GRAD"), ("X@GRAD",)),
    "scale": OpType(arithmetic.scale),
    "sequence_expand": OpType(sequence_lod.sequence_expand, ("X", "Y")),
    "sequence_pool": OpType(
        lambda x, pooltype="AVERAGE", **attrs: sequence_lod.sequence_pool(x, pooltype, **attrs),
        scratch=("MaxIndex",),
    ),
    "sequence_softmax": OpType(sequence_lod.sequence_softmax),
    "split_lod_tensor": OpType(control_flow.split_lod_tensor, ("X", "Mask"), ("OutTrue", "OutFalse")),
    "sum": OpType(arithmetic.sums, lists=True),
}


def _append(
    type: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], attrs: Mapping[str, Any]
) -> None:
    if type not in OP_TYPES:
        raise NotImplementedError(f"lodtrain.fluid has no op {type!r}. It has: {', '.join(sorted(OP_TYPES))}")
    op, block = OP_TYPES[type], current_block()
    if unknown := (inputs.keys() - op.inputs) | (outputs.keys() - {*op.outputs, *op.scratch}):
        raise NotImplementedError(f"{type}: lodtrain.fluid does not support the slot {min(unknown)!r}")

    def variables(slot: Any) -> list[Any]:
        return [block.var(entry) if isinstance(entry, str) else entry for entry in listed(slot)]

    first, *others = (variables(inputs.get(slot)) for slot in op.inputs)
    results = op.layer(first if op.lists else first[0], *(own[0] for own in others), **attrs)
    for slot, result in zip(op.outputs, listed(results), strict=True):
        if slot in outputs:
            tensor.assign(result, variables(outputs[slot])[0])


Block.append_by_type = _append
