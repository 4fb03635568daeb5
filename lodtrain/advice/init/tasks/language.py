"""Each token of a text from those before it."""

from __future__ import annotations

import re
from typing import final

from lodtrain.advice.init.columns import Kind
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.tasks.base import Evidence, Strength, Task, unfit
from lodtrain.data.cells import words

# What most lines of a file have, if they are records in a format that no reader knows.
_STRUCTURES = {
    "tabs between their parts": re.compile(r"\S\t+\S"),
    "markup or brackets around them": re.compile(r"^(<(?!s>).*>|\{.*\},?|\[.*\],?|\|.*\|)$"),
    "a tag on each word": re.compile(r"^(\S+[/_|][A-Z.,:][^\sa-z]*( +|$)){3,}$"),
    "several numbers and little else": re.compile(r"^([-+]?[\d.][\d.:eE+-]*[\s,;]+){2,}\S+$"),
    "a label among their words": re.compile("__label__"),
}
_MOST_LABELS = 20


@final
class Language(Task):
    name = "language"

    def evidence(self) -> Evidence:
        target = self.target
        if self.layout.ids:
            return unfit(f"the rows are steps of a {self.layout.name}, and not texts")
        if not target.values or target.kind is Kind.NESTED or target.numbers is not None:
            return unfit(f"{target} holds {target.kind}, and no text")
        if len(self.sample.columns) > 1 or self.sample.files.description.left_out:
            if target.kind not in (Kind.TEXT, Kind.WORD) and not self.sample.target:
                return unfit(f"{target} holds {target.kind}, and no text")
            return Evidence(Strength.ON_REQUEST, f"{target} holds text, but it is one column of a table")
        for structure, pattern in _STRUCTURES.items():
            if sum(bool(pattern.search(line[:1000])) for line in target.texts) > len(target.texts) / 2:
                return Evidence(Strength.ON_REQUEST, f"this is no plain text: most lines have {structure}")
        if target.kind in (Kind.SERIES, Kind.TIME):
            return Evidence(
                Strength.ON_REQUEST, f"this is no plain text: it holds {target.kind}, with no target"
            )
        return Evidence(Strength.CLEAR, "it is plain text, with no labels")

    def write(self, draft: Draft) -> None:
        text = self.target
        draft.task = (
            "Model the language of the text."
            if text.name in ("", "text")
            else f"Model the language of {text}."
        )
        # Text that was tokenised has little punctuation against its words.
        attached = sum(count for word, count in text.vocabulary.items() if re.search(r"\w[,;:!?]$", word))
        tokens, has_sentences = text.vocabulary.total(), text.lengths.mean() > 3
        by_words = has_sentences and attached < tokens / 500 and tokens > 20_000
        options = {"min_count": 2, "max_size": 20_000} if by_words else {"split": "chars"}
        reason = "the text is tokenised" if by_words else "a character at a time"
        draft.target = draft.add_field("text", "tokens", text, reason, **options)
        draft.sequences = [[draft.target]]
        draft.head = "language_model"
        if "stream" not in self.sample.files.reader.options or len(self.sample.columns) > 1:
            return
        if has_sentences:
            draft.set_data("stream", True, "one long text; remove this if the lines are unrelated")
            draft.size = tokens if by_words else text.characters
        for verb, index in (("starts", 0), ("ends", -1)):
            ends = {words(line)[index] for line in text.values}
            is_few = 1 < len(ends) <= min(_MOST_LABELS, len(text.values) / 5)
            if is_few and text.lengths.min() > 1 and all(re.search(r"\w", end) for end in ends):
                seen = f"Each line {verb} with one of {len(ends)} words"
                draft.remarks.append(f"{seen}. If they are labels, give --task classify.")
