"""A class, or a set of classes, for each example."""

from __future__ import annotations

from typing import final

from lodtrain.advice.init import fields, inputs
from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.advice.init.windows import size_labelled_window

_SHORTEST_RUN = 8  # rows, on average


@final
class Classify(Task):
    name = "classify"

    @property
    def takes_time_alone(self) -> bool:
        return self._is_by_window

    @property
    def _is_by_window(self) -> bool:
        """Whether the class changes along a sequence, but lasts long enough to have windows of its own."""
        layout, target = self.layout, self.target
        is_sequence = (layout.ids or self.sample.flags.time) and target not in self.sample.constants
        is_steady = 0 < layout.change_rate(target) <= 1 / _SHORTEST_RUN and not target.has_gaps
        return bool(
            is_sequence and is_steady and target.kind is not Kind.LABELS and self.sample.steps(target)
        )

    def evidence(self) -> Evidence:
        sample, target = self.sample, self.target
        evidence = self._of_classes()
        if not evidence.strength:
            return evidence
        if self._is_by_window:
            return Evidence(
                Strength.WEAK, f"{target} stays the same for many rows, so each window has a class"
            )
        if self.layout.ids and target not in sample.constants:
            return unfit(f"{target} changes within one {self.layout.name}")
        if problem := inputs.lack_of_inputs(sample, target):
            return unfit(problem)
        # Beside a series in time, a class such as the weekday is more often a given than the answer.
        is_beside_series = self.layout.time and not self.layout.ids and not sample.sequences(target)
        if is_beside_series and (self.layout.has_distinct_times or not target.has_class_codes):
            return evidence._replace(strength=min(evidence.strength, Strength.PLAUSIBLE))
        return evidence

    def _of_classes(self) -> Evidence:
        target, count = self.target, len(self.target.values)
        if target.kind is Kind.LABELS:
            return Evidence(Strength.CLEAR, f"{target} holds {target.kind}")
        if target.kind is Kind.LABEL:
            if count == target.values.total() > 2:
                return unfit(f"no two examples have the same {target}")
            return Evidence(Strength.CLEAR, f"{target} holds {count:,} classes")
        if target.has_class_codes and count > 1:
            return Evidence(Strength.LIKELY, f"{target} holds only {count} whole numbers")
        is_scalar = (
            target.kind not in (Kind.CONSTANT, Kind.NESTED, Kind.SERIES, Kind.SPANS)
            and not target.is_token_column
        )
        if is_scalar and target.repeats and self.sample.target:
            return Evidence(Strength.ON_REQUEST, f"the {count:,} values of {target} repeat")
        return unfit(f"{target} holds {target.kind}, and no classes")

    def write(self, draft: Draft) -> None:
        if self._is_by_window:
            self._write_windows(draft)
            return
        source = inputs.add_example_inputs(draft, self.sample, self.target)
        draft.task = f"Predict the class in {self.target} {source}."
        fields.set_target(draft, self.target, "labels" if self.target.kind is Kind.LABELS else "label")
        draft.head = "classifier"

    def _write_windows(self, draft: Draft) -> None:
        inputs.add_row_inputs(draft, self.sample, self.target)
        length = size_labelled_window(draft, self.layout, self.target)
        draft.task = f"Predict the class in {self.target} for each window of {length} rows."
        fields.set_target(draft, self.target, "label")
        draft.fields[draft.target]["per_window"] = "commonest"
        draft.head = "classifier"
