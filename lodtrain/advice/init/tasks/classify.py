"""A class, or a set of classes, for each example."""

from __future__ import annotations

from typing import final

from lodtrain.advice.init import fields, inputs
from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit


@final
class Classify(Task):
    name = "classify"

    def evidence(self) -> Evidence:
        sample, target = self.sample, self.target
        evidence = self._of_classes()
        if not evidence.strength:
            return evidence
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
        source = inputs.add_example_inputs(draft, self.sample, self.target)
        draft.task = f"Predict the class in {self.target} {source}."
        fields.set_target(draft, self.target, "labels" if self.target.kind is Kind.LABELS else "label")
        draft.head = "classifier"
