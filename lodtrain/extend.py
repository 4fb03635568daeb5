"""What a plug-in needs to declare a layer, an op, a metric or a loss."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from lodtrain.errors import UserError, log
from lodtrain.graph import Context, Op, Result, Spec, Variable, current_program
from lodtrain.layers import declare
from lodtrain.layers.declare import Operands
from lodtrain.layers.probes import probing_sigmoids
from lodtrain.lod import LoDTensor, tensor
from lodtrain.model import LayerOptions
from lodtrain.model.heads.custom import LOSSES, METRICS
from lodtrain.model.metrics import Metric, Tally
from lodtrain.ops.guarded import guarded

__all__ = [
    "Context",
    "LoDTensor",
    "Op",
    "Result",
    "Spec",
    "Variable",
    "apply",
    "layer",
    "loss",
    "metric",
    "tensor",
]

F = TypeVar("F", bound=Callable[..., Any])

_BUILT_IN = frozenset(LayerOptions.members)


def layer(
    function: Callable[..., Any] | None = None, /, *, operands: Operands = 1, outputs: tuple[str, ...] = ()
) -> Any:
    """Make a function a layer type. Its first arguments take `input`, and the others are its options.

    Args:
        operands: 1 joins the inputs by columns, 2 passes two, "all" passes a list, and 0 takes none.
        outputs: The names of the results, if it returns several. The first is also the layer's own.
    """
    if function is None:
        return functools.partial(layer, operands=operands, outputs=outputs)
    name = function.__name__
    for key, argument in inspect.signature(function).parameters.items():
        if argument.annotation is argument.empty:
            raise TypeError(f"{name}: {key!r} needs a type, as in (x: Variable, size: int = 8)")
    if name in _BUILT_IN:
        log.warning(f"A plug-in's layer {name!r} replaces the built-in one.")

    @functools.wraps(function)
    def build(*arguments: Any, **options: Any) -> Any:
        with declare.numbering_parts(), probing_sigmoids():
            result = function(*arguments, **options)
        results = result if outputs and isinstance(result, tuple | list) else [result]
        if len(results) != (len(outputs) or 1) or not all(isinstance(own, Variable) for own in results):
            raise TypeError(f"{name} must return {len(outputs) or 1} Variable(s), and returned {result!r}")
        return result

    return declare.layer(operands=operands, outputs=outputs)(build)


def apply(op: Op, *inputs: Variable | None) -> Any:
    """Add an op to the model. Returns its output, or a tuple of several."""
    outputs = current_program().apply(op if op.lowers else guarded(op, op.infer(*inputs)), *inputs)
    return outputs[0] if len(outputs) == 1 else outputs


def metric(*, higher_is_better: bool) -> Callable[[F], F]:
    """Offer `function(predictions, truths) -> float` to a head's `metrics`.

    Both lists have an entry for each example of a split: the head's answer from `predict`, and the target.
    """

    def declared(function: F) -> F:
        def compute(tally: Tally) -> float:
            value = function(tally["predictions"], tally["truths"])
            try:
                return float(value)
            except (TypeError, ValueError):
                message = f"the metric {function.__name__!r} must return one number, not {value!r:.60}."
                raise UserError(message, inspect.getfile(function)) from None

        METRICS[function.__name__] = Metric(function.__name__, compute, higher_is_better)
        return function

    return declared


def loss(function: F) -> F:
    """Offer `function(scores, target) -> Variable` to the `loss` of a classifier or a regressor.

    The variables have one shape. The result has an entry for each score, or one for each row.
    """
    LOSSES[function.__name__] = function
    return function
