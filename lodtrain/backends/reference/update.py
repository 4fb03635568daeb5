"""The optimiser's step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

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
    """A span of the flat buffers, and its update. A table's gradient may be `rows`, with rising `ids`."""

    span: slice
    update: Update
    ids: Array | None = None
    rows: Array | None = None


class UpdateKernels:
    @staticmethod
    def sum_squares(values: Array) -> float:
        """A vector's squares, added up in float64. So the sum is finite if every float32 entry is."""
        return float(np.einsum("i,i->", values, values, dtype=np.float64))

    @staticmethod
    def update(
        values: Array, gradient: Array, ids: Array | None, slots: Sequence[Array], scale: float, step: Update
    ) -> None:
        """Update a vector and its rule's slots in place, by `scale` times the gradient.

        Given rising `ids`, values and slots are matrices, and `gradient` holds only those rows. The other
        rows have a gradient of zero, and move as they would with a dense one.
        """
        if ids is not None:
            rows, gradient = gradient, np.zeros_like(values)
            gradient[ids] = rows
        direction = gradient * scale + step.l2 * values
        if step.rule is UpdateRule.momentum:
            (velocity,) = slots
            velocity[...] = direction = step.beta1 * velocity + direction
        elif step.rule is UpdateRule.adam:
            mean, square = slots
            mean[...] = step.beta1 * mean + (1 - step.beta1) * direction
            square[...] = step.beta2 * square + (1 - step.beta2) * direction * direction
            direction = mean / step.correction1 / (np.sqrt(square / step.correction2) + step.epsilon)
        values[...] = values * step.shrink - step.learning_rate * direction

    def clip_and_update(
        self,
        values: Array,
        gradient: Array,
        slots: Sequence[Array],
        segments: Sequence[Segment],
        clip_norm: float | None,
        losses: Array,
        step: int,
        fault: Array,
        norm: Array,
    ) -> None:
        """Clip the whole gradient to `clip_norm`, and update each segment of `values` and `slots`.

        The first segments tile `gradient`, and those with `rows` follow. `norm` (1, float64) receives the
        gradient's norm before clipping.

        `fault` (2, int64) is zero while all is well. A loss or gradient that is not finite puts `step` there,
        then a place in the first parameter at fault, or -1 for a loss. That blocks this update and all later
        ones, so the caller may look whenever it likes.
        """
        if fault[0]:
            return
        squares = self.sum_squares(gradient)
        for segment in segments:
            if segment.rows is not None:
                squares += self.sum_squares(segment.rows.reshape(-1))
        norm[0] = length = math.sqrt(squares)
        if not all(map(math.isfinite, losses.tolist())):
            fault[:] = step, -1
            return
        if not math.isfinite(length):
            fault[:] = step, _first_not_finite(gradient, segments)
            return
        scale = clip_norm / length if clip_norm and length > clip_norm else 1.0
        for span, update, ids, rows in segments:
            if rows is None:
                self.update(values[span], gradient[span], None, [slot[span] for slot in slots], scale, update)
            else:
                table, *table_slots = (buffer[span].reshape(-1, rows.shape[1]) for buffer in (values, *slots))
                self.update(table, rows, ids, table_slots, scale, update)


def _first_not_finite(gradient: Array, segments: Sequence[Segment]) -> int:
    places = np.flatnonzero(~np.isfinite(gradient))
    if len(places):
        return int(places[0])
    return next(
        int(span.start) for span, _, _, rows in segments if rows is not None and not np.isfinite(rows).all()
    )
