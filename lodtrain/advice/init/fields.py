"""The field that suits a column."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.data import Vocabulary
from lodtrain.errors import UserError

_MOST_SPELLED = 3_000_000  # characters; beyond that, words alone do about as well in far less time
_MOST_FOR_SHORTCUT = 50_000_000
_ROWS_TO_TELL = 1000
_HANGUL = re.compile("[\uac00-\ud7a3]")


def add_text(
    draft: Draft, column: Profile, name: str | None = None, spelled: bool = False, is_running: bool = False
) -> list[str]:
    """Words, and their letters too if `spelled` or if that is cheap. Letters alone for a single word."""
    name = name or column.name or "text"
    is_unspaced = column.characters > 15 * column.lengths.sum()
    if not spelled and (column.kind is Kind.WORD or is_unspaced):
        reason = f"{column.characters / len(column.cells):.0f} characters on average"
        return [draft.add_field(name, "tokens", column, reason, **_by_letter(column))]
    reason = f"{column.lengths.mean():.0f} word(s) on average"
    rare = {"min_count": 2} if sum(count > 1 for count in column.vocabulary.values()) >= 100 else {}
    # Tags count the words between spaces, and a list has its tokens already.
    unit = "text" if is_running or not (spelled or isinstance(column.cells[0], list)) else "words"
    split = {} if unit == "words" else {"split": unit}
    fields = [draft.add_field(name, "tokens", column, reason, **split, lower=True, **rare)]
    if spelled or (column.characters < _MOST_SPELLED and column.lengths.mean() < 100):
        reason = "spelling tells of words that train lacks"
        fields.append(draft.add_field("letters", "tokens", column, reason, **_by_letter(column, unit)))
    if spelled:
        draft.shortcut = fields[-1]
    return fields


def add_shortcut(draft: Draft, column: Profile, names: list[str]) -> None:
    """`names` are the text's fields. Letters that are too many for the network still suit the shortcut."""
    draft.shortcut = names[-1]
    if draft.fields[names[-1]].get("split") == "text" and column.characters < _MOST_FOR_SHORTCUT:
        reason = "for the shortcut alone"
        draft.shortcut = draft.add_field("letters", "tokens", column, reason, **_by_letter(column, "text"))


def _by_letter(column: Profile, *outer: str) -> dict[str, object]:
    """NFD turns Hangul's thousands of syllables into the few dozen letters that they are made of."""
    text = "".join(column.texts[:_ROWS_TO_TELL])
    is_hangul = len(_HANGUL.findall(text)) > len(text) / 10
    return {"split": [*outer, "chars"] if outer else "chars"} | ({"normalize": "nfd"} if is_hangul else {})


def add_pretrained(draft: Draft, model: str) -> None:
    """Beside the words of each text that the model reads."""
    texts = [names for names in draft.sequences if draft.fields[names[0]].get("lower")]
    if not texts or draft.head == "language_model":
        raise UserError("--pretrained encodes the words of an input text, and this task has none. Remove it")
    model = str(Path(model).resolve()) if model and Path(model).is_dir() else model
    for names in texts:
        reason = "a frozen vector for each word"
        names.append(draft.add_field("pretrained", "pretrained", [], reason, model=model, over=names[0]))


def add_numbers(
    draft: Draft,
    columns: Sequence[Profile],
    kind: str,
    reason: str = "",
    suffix: str = "",
    has_gaps: bool = False,
) -> str:
    """One input field, of type number or series."""
    options = {}
    if any(column.is_skewed for column in columns):
        options["transform"] = "asinh"
    if has_gaps or any(column.has_gaps for column in columns):
        options["missing"] = "previous" if kind == "series" else "mean"
        reason = f"{reason}; some values {'or rows ' * has_gaps}are missing".lstrip("; ")
    if len(columns) == 1:
        return draft.add_field((columns[0].name or kind) + suffix, kind, columns[0], reason, **options)
    return draft.add_field(
        ("series" if kind == "series" else "numbers") + suffix, kind, columns, reason, **options
    )


def set_target(draft: Draft, column: Profile, kind: str) -> None:
    """`kind` is the field's type."""
    counts = column.vocabulary if kind == "tags" and "group_by" not in draft.data else column.values
    reason = "the target"
    if kind in ("label", "tags") and counts:
        ((name, count),) = counts.most_common(1)
        reason += f": {len(counts):,} classes, {count / counts.total():.0%} {name[:30]!r}"
        for name, other, *_ in Vocabulary(counts).alike()[:1]:
            draft.remarks.append(f"{name!r} and {other!r} count as two classes. Should they be one?")
    options = _by_letter(column) if kind == "tokens" and column.lengths.mean() < 1.2 else {}
    if kind == "labels" and column.separator:
        options["separator"] = column.separator
    unnamed = "tags" if kind == "tags" else "target"
    draft.target = draft.add_field(column.name or unnamed, kind, column, reason, **options)
