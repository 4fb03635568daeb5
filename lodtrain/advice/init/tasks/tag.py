"""A class for each token or step."""

from __future__ import annotations

from functools import cached_property
from typing import final

import numpy as np

from lodtrain.advice.init import fields, inputs
from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.leaks import find_leaks
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.data.annotations import plausibility, read_annotations
from lodtrain.data.readers.header_rows import TOKEN_NAMES
from lodtrain.data.segments import segment

_ROWS_TO_FIT = 200


@final
class Tag(Task):
    """The tags fill one cell beside a text or a series, or else each is on a row of its own.

    Character spans become tags too.
    """

    name = "tag"

    def evidence(self) -> Evidence:
        if self.target.kind is Kind.SPANS:
            return self._of_spans()
        return self._of_rows() if self.layout.ids else self._of_cells()

    def write(self, draft: Draft) -> None:
        if self.target.kind is Kind.SPANS:
            self._write_spans(draft)
            return
        if self.layout.ids:
            self._write_rows(draft)
        elif self._tagged:
            self._write_cells(draft, self._tagged)
        fields.set_target(draft, self.target, "tags")
        draft.head, draft.answers = "crf" if self.target.marks_spans else "classifier", "step"

    @cached_property
    def _annotated(self) -> Profile | None:
        """The column of text that the target's offsets fit best."""
        spans = list(map(read_annotations, self.target.cells[:_ROWS_TO_FIT]))

        def fit(column: Profile) -> int:
            texts = (segment(cell if isinstance(cell, str) else "", "text") for cell in column.cells)
            return sum(sum(plausibility(own, text)) for own, text in zip(spans, texts, strict=False))

        texts = [column for column in self.sample.columns if isinstance(column.cells[0], str)]
        return max((column for column in texts if column is not self.target), key=fit, default=None)

    def _of_spans(self) -> Evidence:
        if self.layout.ids:
            return unfit("spans point into one text, so --id has no use")
        if self._annotated is None:
            return unfit(f"{self.target} holds spans, but no column holds their text")
        return Evidence(Strength.CLEAR, f"{self.target} holds spans of the text in {self._annotated}")

    def _write_spans(self, draft: Draft) -> None:
        assert self._annotated
        draft.task = f"Find the spans of {self.target} in {self._annotated}."
        draft.sequences = [fields.add_text(draft, self._annotated, spelled=True, is_running=True)]
        over = draft.sequences[0][0]
        draft.target = draft.add_field(
            self.target.name or "spans", "spans", self.target, "the target", over=over
        )
        draft.head, draft.answers = "crf", "step"

    @cached_property
    def _tagged(self) -> Profile | None:
        """The column whose cells the target's tags run along."""
        if not self.target.is_token_column:
            return next(filter(self.target.could_tag, self.sample.sequences(self.target)), None)
        words = max(self.sample.columns, key=_likeness_to_words)
        return None if words is self.target else words

    def _of_cells(self) -> Evidence:
        target = self.target
        if self._tagged is None:
            if target.is_token_column:
                return unfit(f"{target} holds the words, and another column must hold their tags")
            return unfit(f"{target} has no tag for each token of a cell, and no --id groups the rows")
        if len(target.vocabulary) < 2:
            return unfit(f"{target} holds only one tag")
        if _numbers_tokens(target):
            return Evidence(Strength.ON_REQUEST, f"{target} numbers the tokens or the sentences")
        is_unusual = target.is_token_column and not target.marks_spans and target.steps.numbers is not None
        strength = Strength.LIKELY if is_unusual else Strength.CLEAR
        return Evidence(strength, f"{target} has a tag for each token or step of {self._tagged}")

    def _write_cells(self, draft: Draft, tagged: Profile) -> None:
        draft.task = f"Tag each token or step of {tagged} with {self.target}."
        if tagged.kind is Kind.SERIES:
            draft.sequences = [[fields.add_numbers(draft, [tagged], "series")]]
        elif tagged.is_token_column:
            draft.sequences = [fields.add_text(draft, tagged, "words", spelled=True)]
            self._add_features(draft, tagged)
        else:
            draft.sequences = [fields.add_text(draft, tagged, spelled=True)]

    def _add_features(self, draft: Draft, words: Profile) -> None:
        """By the custom of the CoNLL tasks, the unnamed columns before the tags are given with the words."""
        columns = self.sample.columns
        for column in columns:
            if column in (words, self.target) or column.kind is Kind.CONSTANT:
                continue
            if _numbers_tokens(column):
                draft.left_out[column] = "it numbers the tokens or the sentences"
            elif column.name or columns.index(column) > columns.index(self.target):
                draft.left_out[column] = "other tags, which new text will lack"
            elif leaks := find_leaks(self.target.steps, [column.steps]):
                draft.left_out[column] = leaks[column.steps].reason
            else:
                name = draft.add_field(
                    f"feature_{column.column}", "tokens", column, "also needed when predicting"
                )
                draft.sequences[0].append(name)

    @cached_property
    def _words(self) -> Profile | None:
        """The column of tokens, if the rows are those of sentences."""
        symbols = [column for column in self.sample.steps(self.target) if column.kind is not Kind.NUMBER]
        named = [column for column in symbols if column.name in TOKEN_NAMES]
        has_clock = self.layout.time and self.layout.time.kind is Kind.TIME
        unnamed = [column for column in symbols if self.target.marks_spans or column.kind is Kind.WORD]
        possible = named if named or has_clock else unnamed
        return max(possible, key=lambda column: len(column.values), default=None)

    def _of_rows(self) -> Evidence:
        target = self.target
        has_classes = target.kind is Kind.LABEL or target.has_class_codes
        if not has_classes and not (self.sample.target and target.repeats):
            return unfit(f"{target} holds {target.kind}, and no classes")
        if target in self.sample.constants:
            return unfit(f"{target} never changes within one {self.layout.name}")
        if problem := inputs.lack_of_inputs(self.sample, target):
            return unfit(problem)
        reason = f"{target} has a class for each row of a {self.layout.name}"
        if target.name in TOKEN_NAMES or (target.numbers is not None and not target.has_class_codes):
            return Evidence(Strength.ON_REQUEST, reason)
        is_state = target.kind is Kind.LABEL and self.layout.change_rate(target) < 0.25
        is_clear = self._words or is_state or (target.is_named_target and len(target.values) == 2)
        return Evidence(Strength.CLEAR if is_clear or target.is_named_class else Strength.PLAUSIBLE, reason)

    def _write_rows(self, draft: Draft) -> None:
        inputs.add_row_inputs(draft, self.sample, self.target, self._words)
        # A step of a log is tagged from its past alone, as it would be in use.
        draft.is_causal = self._words is None
        if draft.is_causal:
            inputs.add_clock(draft, self.layout)
        seen = "the rows so far" if draft.is_causal else "all its rows"
        draft.task = f"Tag each row of a {self.layout.name} with {self.target}, from {seen}."


def _likeness_to_words(column: Profile) -> tuple[bool, int]:
    """Words have letters, and of all such columns the most different values."""
    spelled = sum(count for token, count in column.vocabulary.items() if any(map(str.isalpha, token)))
    is_spelled = spelled > column.vocabulary.total() / 2 and not _numbers_tokens(column)
    tags = sum(token == "O" or token[:2] in ("B-", "I-") for token in column.vocabulary)
    return is_spelled and tags < len(column.vocabulary), len(column.vocabulary)


def _numbers_tokens(column: Profile) -> bool:
    """Whether a column file's column rises along each sentence, or names the sentence on each line."""
    if not column.is_token_column or column.lengths.max() < 2 or column.kind is Kind.CONSTANT:
        return False
    if all(len(set(cell)) == 1 for cell in column.cells):
        return True
    numbers = column.steps.numbers
    starts = np.cumsum(column.lengths)[:-1] - 1
    return numbers is not None and bool(np.mean(np.delete(np.diff(numbers), starts) > 0) > 0.9)
