"""The metrics and losses that plug-ins declare, which a head's options then name."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from lodtrain.errors import suggest
from lodtrain.graph import Variable
from lodtrain.layers.declare import numbering_parts
from lodtrain.model.metrics import Metric
from lodtrain.options import Options

# Each is computed from a tally of `predictions` and `truths`, with an entry an example.
METRICS: dict[str, Metric] = {}
LOSSES: dict[str, Callable[[Variable, Variable], Any]] = {}


def check_declared(options: Options, key: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise options.error(f"{name!r} is unknown, and no plug-in declares it. {suggest(name, known)}", key)


def custom_loss(name: str, scores: Variable, target: Variable) -> Variable:
    """The loss of each score, or of each row."""
    with numbering_parts():
        loss = LOSSES[name](scores, target)
    shapes = (scores.shape, (scores.shape[0], 1))
    if not isinstance(loss, Variable) or loss.shape not in shapes or loss.lod_level != scores.lod_level:
        got = f"the shape {loss.shape}" if isinstance(loss, Variable) else f"a {type(loss).__name__}"
        raise TypeError(
            f"the loss {name!r} must give a variable with an entry for each score, or for each row, and gave "
            f"{got}. The head takes the mean itself"
        )
    return loss
