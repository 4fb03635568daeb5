"""Asking for gradients. The engine needs no backward ops, so this only marks where they start."""

from __future__ import annotations

from collections.abc import Iterable

from lodtrain.fluid.framework import GRAD, Variable, name_of
from lodtrain.fluid.operators import stops_gradient
from lodtrain.fluid.refusal import refuse_arguments, refuse_others

__all__ = ["append_backward", "append_backward_ops"]
__getattr__ = refuse_others(__name__, __all__)


def append_backward(
    loss: Variable,
    parameter_list: Iterable[Variable | str] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
    callbacks: None = None,
    checkpoints: None = None,
) -> list[tuple[Variable, Variable]]:
    """Make `name@GRAD` for what the loss depends on. Returns its trainable parameters, with theirs."""
    refuse_arguments("append_backward", callbacks=callbacks, checkpoints=checkpoints)
    block, program = loss.block, loss.block.program
    if program.loss not in (None, loss.name):
        raise NotImplementedError(
            "append_backward: a program has one loss. Add the two, or clone the program"
        )
    program.loss = loss.name
    program.no_grad_set |= {name_of(variable) for variable in no_grad_set or ()}
    reached = {loss.name: loss}
    for one in reversed(block.ops):
        if not reached.keys().isdisjoint(one.outputs):
            floats = [x for x in map(block.var, one.inputs) if x.dtype.startswith("float")]
            reached |= {x.name: x for x in floats if not stops_gradient(x)}
    for name, x in reached.items():
        block.create_var(name + GRAD, shape=x.shape, dtype=x.dtype, lod_level=x.lod_level)
    trainable = [parameter for parameter in block.all_parameters() if parameter.trainable]
    names = map(name_of, trainable if parameter_list is None else parameter_list)
    return [(block.var(name), block.var(name + GRAD)) for name in names if block.var(name).name in reached]


append_backward_ops = append_backward  # its name before Fluid 1.0
