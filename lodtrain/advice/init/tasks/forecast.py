"""The next values of a column of numbers, from the rows before."""

from __future__ import annotations

from functools import cached_property
from typing import final

import numpy as np

from lodtrain.advice.init import inputs
from lodtrain.advice.init.columns import NEARLY_ALL, Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import Layout
from lodtrain.advice.init.sample import listing
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.advice.init.tasks.regress import remaining_life
from lodtrain.advice.init.windows import size_window
from lodtrain.lod import Array

_UNLIKE = 10  # the ratio between the sizes of large and small series
_SMALL_COUNT, _INTERMITTENT = 5, 0.2


@final
class Forecast(Task):
    name = "forecast"
    takes_horizon = True

    @property
    def horizon(self) -> int:
        return self.sample.flags.horizon or 1

    @property
    def rows(self) -> int:
        """Of a usual series."""
        return int(np.median(np.bincount(self.layout.groups, ~self._future_rows)))

    def evidence(self) -> Evidence:
        sample, target = self.sample, self.target
        if target.numbers is None or len(target.values) < 2:
            return unfit(f"{target} holds {target.kind}, and no numbers that vary")
        if target in sample.constants:
            return unfit(f"{target} never changes within one {self.layout.name}")
        if "order_by" not in sample.files.reader.options:
            return unfit("each row is a whole series. Write a row for each step, as in id,time,value")
        has_text = any(column.kind is not Kind.WORD for column in sample.sequences(target))
        if has_text and self.layout.time is None:
            return unfit("each row holds a text or a series of its own, and has no time")
        if self.rows < 2 * self.horizon:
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
        target, sample, layout = self.target, self.sample, self.layout
        inputs.arrange_rows(draft, layout)
        sizing = size_window(draft, layout, target, self.horizon, sample.is_partial)
        step = f"step(s) of {layout.step}" if layout.step and layout.is_dated else "row(s)"
        draft.task = f"Forecast {target}, {self.horizon} {step} ahead, from the {sizing.length} before."
        if not sample.flags.horizon:
            draft.remarks.append("To see further, give init --horizon.")
        fill, unscored = ("zero", "zero") if sizing.zeros else ("previous", "skip")
        has_gaps = self._has_gaps(target) or sizing.grid
        options = (
            {"scale": "window"} | self._transform(sizing.zeros) | ({"missing": fill} if has_gaps else {})
        )
        past = draft.add_field("past", "series", target, "each window on its own scale", **options)
        others = self._other_inputs(draft)
        known = [column for column in others if self._is_known_ahead(column)]
        # A window holds only the past, so here no column can give the answer away.
        inputs.add_steps_and_constants(draft, sample, others, has_gaps=sizing.grid)
        draft.sequences[0].insert(0, past)
        ahead = inputs.step_fields(draft, known, has_gaps=sizing.grid, future=True)
        if cycles := sizing.cycles:
            reason = "the calendar of the steps to forecast"
            ahead.append(draft.add_field("calendar", "time", [], reason, calendar=cycles, future=True))
        self._explain_known(draft, known, others)
        gaps = {"missing": unscored} if has_gaps else {}
        of_gaps = (
            "it is never 0, so a step without a row counts as 0" if sizing.zeros else "a gap is not scored"
        )
        reason = "the target" + f"; {of_gaps}" * has_gaps
        draft.target = draft.add_field("next", "series", target, reason, future=True, **gaps)
        draft.head, draft.shortcut, draft.answers = "regressor", past, "horizon"
        draft.ahead, draft.seasons = ahead, sizing.seasons
        draft.head_options = inputs.lower_bound(target)
        zeros = np.count_nonzero(target.numbers == 0) + layout.missing_steps * sizing.zeros
        if zeros > _INTERMITTENT * layout.rows:
            draft.remarks.append(
                "Many values are 0, and forecasts are medians. For totals, give out loss: mse."
            )

    def _other_inputs(self, draft: Draft) -> list[Profile]:
        others = self.sample.scalars(self.target)
        if self.layout.is_dated:
            dates = [column for column in others if column.is_named_calendar]
            draft.left_out |= dict.fromkeys(dates, "the times say the same")
        return [column for column in others if column not in draft.left_out]

    @cached_property
    def _future_rows(self) -> Array:
        """Whether each row lies after its series' last value of the target."""
        assert self.target.numbers is not None
        layout = self.layout
        places, last = np.argsort(layout.order), np.full(len(layout.sizes), -1)
        is_filled = ~np.isnan(self.target.numbers)
        np.maximum.at(last, layout.groups[is_filled], places[is_filled])
        return np.asarray(places > last[layout.groups])

    def _has_gaps(self, column: Profile) -> bool:
        assert column.numbers is not None
        return bool(np.isnan(column.numbers[~self._future_rows]).any())

    def _is_known_ahead(self, column: Profile) -> bool:
        """Whether the file has it for a whole horizon after the target ends."""
        is_filled = column.codes >= 0 if column.numbers is None else ~np.isnan(column.numbers)
        rows = np.bincount(
            self.layout.groups[self._future_rows & is_filled], minlength=len(self.layout.sizes)
        )
        return column not in self.sample.constants and bool(np.median(rows) >= self.horizon)

    def _explain_known(self, draft: Draft, known: list[Profile], others: list[Profile]) -> None:
        if known:
            names = listing(list(map(str, known)))
            draft.remarks.append(
                f"Known in advance: {names}. The file has them on rows after the last value."
            )
        elif set(others) - self.sample.constants:
            draft.remarks.append(
                "Other columns are read up to a forecast's origin. To use one that is known in advance, end "
                f"the file with {self.horizon} row(s) that have it and no {self.target}, and run init again."
            )

    def _transform(self, has_zeros: bool) -> dict[str, object]:
        """Where series differ in size, relative errors count, or the largest would decide all."""
        assert self.target.numbers is not None
        numbers, layout = self.target.numbers, self.layout
        sizes = np.bincount(layout.groups, np.abs(np.nan_to_num(numbers))) / layout.sizes
        if np.quantile(sizes, 0.9) <= _UNLIKE * np.quantile(sizes, 0.1):
            return {}
        can_reach_zero = (
            has_zeros
            or self.sample.is_partial
            or np.nanmin(numbers) <= (_SMALL_COUNT if self.target.is_whole else 0)
        )
        return {"transform": "asinh" if can_reach_zero else "log"}


def _is_sorted(layout: Layout) -> bool:
    before, after = layout.neighbours
    return bool((after > before).all())
