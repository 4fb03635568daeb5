"""The optimiser's step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lodtrain.backends.reference.roles import Out
from lodtrain.lod import Array


class UpdateRule(IntEnum):
    """How a gradient becomes the direction of a step."""

    sgd = 0
    momentum = 1
    adam = 2

    @property
    def slots(self) -> tuple[str, ...]:
        """What the rule keeps for each parameter between steps. Checkpoints store these names."""
        names = {"sgd": (), "momentum": ("velocity",), "adam": ("mean", "square")}
        return names[self.name]


class Update(NamedTuple):
    """The rule and the numbers of one step."""

    rule: UpdateRule
    learning_rate: float
    l2: float = 0.0  # weight decay, added to the gradient
    shrink: float = 1.0  # decoupled weight decay, as a factor on the values
    beta1: float = 0.9  # also the momentum
    beta2: float = 0.999
    epsilon: float = 1e-8
    correction1: float = 1.0  # 1 - beta1 ** step
    correction2: float = 1.0  # 1 - beta2 ** step


class Segment(NamedTuple):
    """A span of the flat buffers, and its update. A table's gradient may be `rows`, added up by `ids`."""

    start: int
    stop: int
    update: Update
    ids: Array | None = None
    rows: Array | None = None


class UpdateKernels:
    @staticmethod
    def clip_and_update(
        values: Out,
        gradient: Array,
        slots: Sequence[Out],
        segments: Sequence[Segment],
        clip_norm: float | None,
        losses: Array,
        step: int,
        fault: Out,
        norm: Out,
    ) -> None:
        """Clip the whole gradient to `clip_norm`, and update each segment of `values` and `slots`.

        The first segments tile `gradient`, and those with `rows` follow. A table's other rows have a gradient
        of zero, and move as they would with a dense one. `norm` (1, float64) receives the gradient's norm
        before clipping. It is added up in float64, so it is finite if every entry is.

        `fault` (2, int64) is zero while all is well. A loss or gradient that is not finite puts `step` there,
        then a place in the first parameter at fault, or -1 for a loss. That blocks this update and all later
        ones, so the caller may look whenever it likes.
        """
        if fault[0]:
            return
        parts = [_dense(gradient, segment) for segment in segments]
        norm[0] = length = math.sqrt(sum(np.einsum("i,i->", part, part, dtype=np.float64) for part in parts))
        if not np.isfinite(losses).all():
            fault[:] = step, -1
            return
        scale = clip_norm / length if clip_norm and length > clip_norm else 1.0
        for segment, part in zip(segments, parts, strict=True):
            if not math.isfinite(length) and not (finite := np.isfinite(part)).all():
                fault[:] = step, segment.start + finite.argmin()
                return
        for (start, stop, update, *_), part in zip(segments, parts, strict=True):
            _update(values[start:stop], part * scale, [slot[start:stop] for slot in slots], update)


def _dense(gradient: Array, segment: Segment) -> Array:
    start, stop, _, ids, rows = segment
    if ids is None or rows is None:
        return gradient[start:stop]
    table = np.zeros(stop - start, rows.dtype)
    np.add.at(table.reshape(-1, rows.shape[1]), ids, rows)
    return table


def _update(values: Array, gradient: Array, slots: Sequence[Array], step: Update) -> None:
    direction = gradient + step.l2 * values
    if step.rule is UpdateRule.momentum:
        (velocity,) = slots
        velocity[...] = direction = step.beta1 * velocity + direction
    elif step.rule is UpdateRule.adam:
        mean, square = slots
        mean[...] = step.beta1 * mean + (1 - step.beta1) * direction
        square[...] = step.beta2 * square + (1 - step.beta2) * direction * direction
        direction = mean / step.correction1 / (np.sqrt(square / step.correction2) + step.epsilon)
    values[...] = values * step.shrink - step.learning_rate * direction
