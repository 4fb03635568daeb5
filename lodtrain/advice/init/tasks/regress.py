"""A number for each example, or for each row of a sequence."""

from __future__ import annotations

import re
from typing import final

import numpy as np

from lodtrain.advice.init import fields, inputs
from lodtrain.advice.init.columns import NEARLY_ALL, Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import Layout
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit

_REMAINING_NAME = re.compile(r"(.*_)?(rul|ttf|remaining|left|(time|days|cycles)_(to|until))(_.*)?")


@final
class Regress(Task):
    name = "regress"

    @property
    def is_by_row(self) -> bool:
        return bool(self.layout.ids) and self.target not in self.sample.constants

    def evidence(self) -> Evidence:
        target = self.target
        if target.numbers is None or len(target.values) < 2:
            return unfit(f"{target} holds {target.kind}, and no numbers that vary")
        if problem := inputs.lack_of_inputs(self.sample, target):
            return unfit(problem)
        if target.stated:
            strength = Strength.CLEAR if target.stated is Kind.NUMBER else Strength.ON_REQUEST
            return Evidence(strength, f"the file's format says that {target} holds {target.stated}")
        if countdown := remaining_life(self.layout, target):
            return Evidence(Strength.CLEAR, countdown)
        is_weak = (
            target.is_named_id
            or len(target.values) == 2
            or (target.has_class_codes and target.is_named_class)
        )
        return Evidence(Strength.ON_REQUEST if is_weak else Strength.PLAUSIBLE, f"{target} holds numbers")

    def write(self, draft: Draft) -> None:
        source = inputs.add_example_inputs(draft, self.sample, self.target)
        draft.head = "regressor"
        if self.is_by_row:
            draft.task = f"Predict {self.target} at each row of a {self.layout.name}, from the rows so far."
            draft.answers, draft.is_causal = "step", True
            draft.head_options = inputs.lower_bound(self.target)
            inputs.add_clock(draft, self.layout)
        else:
            draft.task = f"Predict the number in {self.target} {source}."
        fields.set_target(draft, self.target, "series" if self.is_by_row else "number")


def remaining_life(layout: Layout, target: Profile) -> str:
    """The evidence that a column tells how long a sequence has left, which is unknown until it has ended."""
    if target.numbers is None or layout.is_constant(target):
        return ""
    if _REMAINING_NAME.fullmatch(target.name):
        return f"{target} is named like a remaining life"
    changes = layout.changes(target.numbers)
    falls = changes < 0
    if (changes > 0).any() or not falls.any():
        return ""
    # It falls as fast as time passes, or else it ends at one value in every sequence.
    rates = changes[falls] / (1 if layout.moments is None else layout.changes(layout.moments)[falls] + 1e-30)
    ends = np.delete(target.numbers, layout.neighbours[0])
    is_steady = np.isclose(rates, np.median(rates), rtol=0.01, atol=0).mean() >= NEARLY_ALL
    return f"{target} counts down" if is_steady or (layout.ids and not np.ptp(ends)) else ""
