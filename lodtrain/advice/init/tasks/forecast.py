"""The next values of a column of numbers, from the rows before."""

from __future__ import annotations

import math
from typing import final

import numpy as np

from lodtrain.advice.init import inputs
from lodtrain.advice.init.columns import NEARLY_ALL, Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import Layout
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.advice.init.tasks.regress import remaining_life

_USUAL_WINDOW = 48
_USUAL_TAIL = 0.2


@final
class Forecast(Task):
    name = "forecast"
    takes_horizon = takes_time_alone = True

    @property
    def horizon(self) -> int:
        return self.sample.flags.horizon or 1

    @property
    def rows(self) -> int:
        """Of a usual series."""
        return int(np.median(self.layout.sizes))

    @property
    def length(self) -> int:
        """A tenth of a series, within what the horizon calls for."""
        return min(max(self.rows // 10, self.horizon), max(_USUAL_WINDOW, 2 * self.horizon))

    def evidence(self) -> Evidence:
        sample, target = self.sample, self.target
        if target.numbers is None or len(target.values) < 2:
            return unfit(f"{target} holds {target.kind}, and no numbers that vary")
        if target in sample.constants:
            return unfit(f"{target} never changes within one {self.layout.name}")
        if "order_by" not in sample.files.reader.options or sample.has_a_series_a_row:
            return unfit("each row is a whole series. Write a row for each step, as in id,time,value")
        has_text = any(column.kind is not Kind.WORD for column in sample.sequences(target))
        if has_text and self.layout.time is None:
            return unfit("each row holds a text or a series of its own, and has no time")
        if self.rows < self.length + self.horizon:
            return unfit(f"a series of {self.rows:,} row(s) is too short for a horizon of {self.horizon}")
        if countdown := remaining_life(self.layout, target):
            return Evidence(Strength.ON_REQUEST, f"{countdown}, so its past is not known in use")
        evidence = self._of_times()
        if target.is_named_id:
            return Evidence(Strength.ON_REQUEST, f"{target} is named like an id")
        is_class = target.has_class_codes and (len(target.values) == 2 or target.is_named_class)
        if is_class or has_text or self.rows < 10:
            most = Strength.WEAK if self.layout.has_even_times else Strength.ON_REQUEST
            return evidence._replace(strength=min(evidence.strength, most))
        return evidence

    def _of_times(self) -> Evidence:
        layout, time = self.layout, self.layout.time
        if layout.has_even_times:
            return Evidence(Strength.CLEAR, f"the times in {time} are evenly spaced")
        if layout.has_distinct_times:
            strength = Strength.PLAUSIBLE if self.target.has_class_codes else Strength.LIKELY
            return Evidence(strength, f"each row has its own time in {time}")
        if time and layout.moments is not None and not _is_sorted(layout):
            return unfit(f"the times in {time} repeat. Name the column that tells the series apart with --id")
        calendar = [
            column
            for column in self.sample.free_columns
            if column.is_named_calendar or column.kind is Kind.TIME
        ]
        if calendar and Layout(layout.rows, layout.columns + calendar).sizes.mean() < 1 / NEARLY_ALL:
            names = ", ".join(map(str, layout.columns + calendar))
            return Evidence(Strength.CLEAR, f"the rows differ in {names}, and are taken in the file's order")
        if time:
            return Evidence(Strength.WEAK, f"{time} is in order. It repeats: for several series, give --id")
        is_all_there_is = layout.ids or not (
            self.sample.scalars(self.target) or self.sample.sequences(self.target)
        )
        strength = Strength.LIKELY if is_all_there_is else Strength.WEAK
        return Evidence(strength, "no column holds times, so the rows are taken in the file's order")

    def write(self, draft: Draft) -> None:
        target, needed = self.target, self.length + self.horizon
        draft.task = f"Forecast {target}, {self.horizon} row(s) ahead, from the {self.length} before."
        inputs.arrange_rows(draft, self.layout)
        tail = max(_USUAL_TAIL, math.ceil(100 * needed / self.rows) / 100)
        if self.rows - round(tail * self.rows) >= needed:
            draft.set_data("valid", {"last": tail}, "the end of each series")
        else:
            draft.set_data("valid", None, "a series is too short to hold out a window")
        reason = "" if self.sample.flags.horizon else "to see further, give init --horizon"
        draft.set_data("window", {"length": self.length, "horizon": self.horizon}, reason)
        draft.size = self.sample.rows
        # A window holds only the past, so here no column can give the answer away.
        inputs.add_steps_and_constants(draft, self.sample, [target, *self.sample.scalars(target)])
        gaps = {"missing": "previous"} if target.has_gaps else {}
        draft.target = draft.add_field("next", "series", target, "the target", future=True, **gaps)
        draft.head, draft.answers, draft.is_causal = "regressor", "horizon", True


def _is_sorted(layout: Layout) -> bool:
    before, after = layout.neighbours
    return bool((after > before).all())
