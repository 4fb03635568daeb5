"""A text for each text or series."""

from __future__ import annotations

from typing import final

from lodtrain.advice.init import fields, inputs
from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit


@final
class Transcribe(Task):
    name = "transcribe"

    def evidence(self) -> Evidence:
        target, sources = self.target, self.sample.sequences(self.target)
        if not sources:
            return unfit(f"no other column holds a text or a series to write {target} from")
        if target.kind in (Kind.CONSTANT, Kind.NESTED) or (
            target.kind is Kind.SERIES and not target.is_whole
        ):
            return unfit(f"{target} holds {target.kind}, and no text")
        reason = f"{target} holds {target.kind}, and {sources[0]} holds {sources[0].kind}"
        is_text = target.kind in (Kind.TEXT, Kind.WORD) and not any(map(target.could_tag, sources))
        # Pairs are written source first.
        is_source_first = self.sample.columns.index(sources[0]) < self.sample.columns.index(target)
        is_plausible = is_text and (is_source_first or self.sample.target or target.is_named_target)
        return Evidence(Strength.WEAK if is_plausible else Strength.ON_REQUEST, reason)

    def write(self, draft: Draft) -> None:
        source, *others = inputs.without_leaks(draft, self.target, self.sample.sequences(self.target))
        draft.task = f"Write {self.target} from {source}."
        draft.left_out |= dict.fromkeys(others, "a decoder reads one sequence")
        inputs.add_sequence(draft, source)
        fields.set_target(draft, self.target, "tokens")
        draft.head, draft.answers = "decoder", "step"
