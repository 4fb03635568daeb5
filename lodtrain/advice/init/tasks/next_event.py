"""The next event of a case in a log."""

from __future__ import annotations

from typing import final

from lodtrain.advice.init import inputs
from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import EVENT_NAME
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.data.fields.wait import SECONDS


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
        target, layout = self.target, self.layout
        draft.task = (
            f"Predict the next {target} of a {layout.name} from its rows so far; </s> means that it ends."
        )
        inputs.arrange_rows(draft, layout)
        events = draft.add_field(target.name or "event", "tokens", target, f"{len(target.values):,} events")
        # A row's other columns are known once its event is, so none gives the next away.
        inputs.add_steps_and_constants(draft, self.sample, self.sample.scalars(target))
        draft.sequences[0].insert(0, events)
        inputs.add_clock(draft, layout)
        draft.target = draft.add_field(
            "following", "tags", target, "the target: each row's next event", next=True
        )
        draft.head, draft.answers, draft.is_causal = "classifier", "step", True
        if layout.step and not layout.has_even_times:
            seconds = layout.step.seconds or 0
            fitting = [name for name, size in SECONDS.items() if size <= seconds]
            unit = {"unit": fitting[-1]} if fitting else {}
            draft.wait = draft.add_field("wait", "wait", [], "the time until it, for a second head", **unit)
