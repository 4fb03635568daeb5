"""The next event of a case in a log."""

from __future__ import annotations

from typing import final

from lodtrain.advice.init import inputs
from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import EVENT_NAME
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit


@final
class NextEvent(Task):
    name = "next"

    def evidence(self) -> Evidence:
        layout, target = self.layout, self.target
        if not layout.ids:
            return unfit("no column groups the rows into cases. Name one with --id")
        if target.kind not in (Kind.LABEL, Kind.ID, Kind.NUMBER) or not target.repeats:
            return unfit(f"{target} holds {target.kind} that seldom repeat, and no events")
        if target in self.sample.constants:
            return unfit(f"{target} never changes within one {layout.name}")
        rate = layout.change_rate(target)
        reason = f"{target} holds {len(target.values):,} events, and changes at {rate:.0%} of the steps"
        is_named = bool(EVENT_NAME.fullmatch(target.name))
        if target.kind is Kind.NUMBER and not (is_named or target.has_class_codes):
            return Evidence(
                Strength.ON_REQUEST if target.is_whole else Strength.NONE, f"{target} holds amounts"
            )
        if (target.marks_spans or target.is_named_target) and self.sample.steps(target):
            return Evidence(Strength.ON_REQUEST, reason)
        # Events come when they will, and differ from the one before. Readings come by the clock.
        if rate < 0.25 or target.is_named_target:
            return Evidence(Strength.WEAK, reason)
        if is_named:
            return Evidence(Strength.CLEAR, reason)
        is_log = layout.time and not layout.has_even_times
        return Evidence(Strength.LIKELY if is_log else Strength.WEAK, reason)

    def write(self, draft: Draft) -> None:
        draft.task = f"Predict the next {self.target} of a {self.layout.name}, from those before it."
        inputs.arrange_rows(draft, self.layout)
        reason = f"the target: {len(self.target.values):,} events"
        draft.target = draft.add_field(self.target.name or "event", "tokens", self.target, reason)
        draft.sequences = [[draft.target]]
        draft.head = "language_model"
        for column in self.sample.scalars(self.target):
            draft.left_out[column] = "this model reads the events alone"
