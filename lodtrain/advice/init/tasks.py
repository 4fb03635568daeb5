"""What there is to learn, where a row is an example."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lodtrain.advice.init import fields
from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.long_tables import guess_from_rows
from lodtrain.data.readers.header_rows import TARGET_NAME
from lodtrain.errors import UserError

_SEQUENCES = ("text", "word", "series")


def guess_task(draft: Draft, kind: str, columns: Sequence[Profile], target: Profile | None) -> None:
    """Fill in the draft's task and fields. `kind` is the format."""
    draft.size = len(columns[0].cells)
    if kind in ("conll", "conllu"):
        _column_file(draft, kind, columns, target)
    elif len(columns) == 1 and columns[0].kind != "number" and kind != "ts":
        _language(draft, columns[0], may_stream=kind == "text")
    else:
        _table(draft, columns, target, is_text=kind in ("text", "folders"))
        fields.note_unused(draft, columns)


def _column_file(draft: Draft, kind: str, columns: Sequence[Profile], target: Profile | None) -> None:
    words, *others = columns
    if target is words or not others:
        raise UserError("the first column holds the words, and a later one must hold their tags")
    if target is None:
        filled = [it for it in others[1:] if len(it.vocabulary) > 1]
        target = (filled or others)[0] if kind == "conllu" else others[-1]
    words.name, target.name = "words", target.name or "tags"
    draft.task = f"Tag each word with column {target.column!r}. For another column, give init --target."
    draft.sequences = [fields.add_text(draft, words, spelled=True)]
    for it in others[: others.index(target)] if kind == "conll" else ():
        reason = "also needed when predicting"
        draft.sequences[0].append(draft.add_field(f"feature_{it.column}", "tokens", it.column, reason))
    fields.set_target(draft, target, "tags")


def _language(draft: Draft, column: Profile, may_stream: bool) -> None:
    draft.task = "Model the language of the text, since it has no labels."
    # Text that was tokenised has little punctuation against its words.
    attached = sum(count for word, count in column.vocabulary.items() if re.search(r"\w[,;:!?]$", word))
    tokens = column.vocabulary.total()
    by_words = column.lengths.mean() > 3 and attached < tokens / 500 and tokens > 20_000
    options = {"min_count": 2, "max_size": 20_000} if by_words else {"split": "chars"}
    reason = "the text is tokenised" if by_words else "a character at a time"
    draft.target = draft.add_field("text", "tokens", column.column, reason, **options)
    draft.sequences = [[draft.target]]
    if may_stream and column.lengths.mean() > 3:
        draft.set("stream", True, "one long text; remove this if the lines are unrelated")
        draft.size = tokens if by_words else column.characters


def _table(draft: Draft, columns: Sequence[Profile], target: Profile | None, is_text: bool) -> None:
    if is_text:
        by_name = {it.name: it for it in columns}
        by_name["text"].kind, by_name["label"].kind = "text", "label"
    if not any(it.kind in _SEQUENCES for it in columns if it is not target):
        guess_from_rows(draft, columns, target)
        return
    if target is None:
        target = _likeliest_target(columns)
        draft.remarks.append("For another column, give init --target.")
    inputs = [it for it in columns if it.kind in _SEQUENCES and it is not target]
    if target is None or not inputs:
        if columns[0].kind == "series":
            raise UserError("these series have no target. Add a class or a number to each")
        _language(draft, max(columns, key=lambda it: it.characters), may_stream=False)
        return
    # Beside a text, a column of single words is more likely a name than an input.
    inputs = [it for it in inputs if it.kind != "word"] or inputs
    tagged = next((it for it in inputs if target.could_tag(it)), None)
    if tagged is None and target.kind in _SEQUENCES:
        if target.kind == "series":
            raise UserError(f"column {target.column!r} holds series. Name a class or a number with --target")
        inputs, kind, verb = inputs[:1], "tokens", "Write"
    elif tagged is None:
        inputs = [it for it in inputs if not any(map(it.could_tag, inputs))]
        kind, verb = fields.whole_target_type(target), "Predict"
    else:
        inputs, kind, verb = [tagged], "tags", "Tag each step with"
    draft.task = f"{verb} column {target.column!r}, from {', '.join(repr(it.column) for it in inputs)}."
    for it in inputs:
        if it.kind == "series":
            draft.sequences.append([fields.add_numbers(draft, [it], "series")])
        else:
            draft.sequences.append(fields.add_text(draft, it, spelled=kind == "tags"))
    fields.set_target(draft, target, kind)


def _likeliest_target(columns: Sequence[Profile]) -> Profile | None:
    """By name, and then by kind. Of equals, the last."""
    ranks = {"label": 4, "labels": 4, "number": 2, "text": 1, "word": 1}

    def rank(column: Profile) -> tuple[bool, int]:
        is_tags = any(map(column.could_tag, columns))
        is_classes = column.kind == "number" and column.is_few_whole_numbers
        found = 5 if is_tags else 3 if is_classes else ranks.get(column.kind, 0)
        return bool(found and TARGET_NAME.fullmatch(column.name)), found

    best = max(reversed(columns), key=rank)
    return best if rank(best)[1] else None
