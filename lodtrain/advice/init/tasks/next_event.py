"""The next event of a case in a log."""

from __future__ import annotations

from operator import itemgetter
from typing import final

import numpy as np

from lodtrain.advice.init import inputs
from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import EVENT_NAME
from lodtrain.advice.init.leaks import find_leaks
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

    def _hindsight(self) -> dict[Profile, str]:
        """A row's columns are known once its event is. One about the whole case may come from its end."""
        layout = self.layout
        cases = np.split(layout.order, np.cumsum(layout.sizes)[:-1])
        paths = [[self.target.texts[row] for row in rows] for rows in cases]
        constants = [column for column in self.sample.scalars(self.target) if column in self.sample.constants]
        first_rows = np.array([rows[0] for rows in cases])
        found: dict[Profile, str] = {}
        for subject, of_path in (("path", repr), ("last event", itemgetter(-1)), ("length", len)):
            values = [f"case {of_path(path)}" for path in paths]
            outcome = Profile(subject, [values[case] for case in layout.groups.tolist()], Kind.LABEL)
            found |= dict.fromkeys(find_leaks(outcome, constants, first_rows), f"it tells a case's {subject}")
        return found

    def write(self, draft: Draft) -> None:
        target, layout = self.target, self.layout
        draft.task = (
            f"Predict the next {target} of a {layout.name} from its rows so far; </s> means that it ends."
        )
        inputs.arrange_rows(draft, layout)
        events = draft.add_field(target.name or "event", "tokens", target, f"{len(target.values):,} events")
        draft.left_out |= self._hindsight()
        known = [column for column in self.sample.scalars(target) if column not in draft.left_out]
        inputs.add_steps_and_constants(draft, self.sample, known)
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
