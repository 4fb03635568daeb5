"""The field that suits a column."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.data.example import Column

_MOST_SPELLED = 3_000_000  # characters; beyond that, words alone do about as well in far less time


def add_text(draft: Draft, column: Profile, spelled: bool = False) -> list[str]:
    """Words, and their letters too if `spelled` or if that is cheap. Letters alone for a single word."""
    name = column.name or "text"
    is_unspaced = column.characters > 15 * column.lengths.sum()
    if not spelled and (column.kind == "word" or is_unspaced):
        reason = f"{column.characters / len(column.cells):.0f} characters on average"
        return [draft.add_field(name, "tokens", column.column, reason, split="chars")]
    reason = f"{column.lengths.mean():.0f} words on average"
    rare = {"min_count": 2} if sum(it > 1 for it in column.vocabulary.values()) >= 100 else {}
    fields = [draft.add_field(name, "tokens", column.column, reason, lower=True, **rare)]
    if spelled or (column.characters < _MOST_SPELLED and column.lengths.mean() < 100):
        reason = "spelling tells of words that train lacks"
        fields.append(draft.add_field("letters", "tokens", column.column, reason, split=["words", "chars"]))
    return fields


def add_numbers(draft: Draft, columns: Sequence[Profile], kind: str, reason: str = "") -> str:
    """One input field, of type number or series."""
    options = {}
    if any(it.is_skewed for it in columns):
        options["transform"] = "asinh"
    if any(it.has_gaps for it in columns):
        options["missing"] = "previous" if kind == "series" else "mean"
        reason = f"{reason}; some values are missing".lstrip("; ")
    keys: list[Column] = [it.column for it in columns]
    if len(columns) == 1:
        return draft.add_field(columns[0].name or f"{kind}", kind, keys[0], reason, **options)
    return draft.add_field("series" if kind == "series" else "numbers", kind, keys, reason, **options)


def add_extras(draft: Draft, columns: Sequence[Profile]) -> None:
    """Inputs that describe a whole example."""
    for it in columns:
        if it.kind == "label":
            reason = f"{len(it.values):,} values"
            draft.extras.append(draft.add_field(it.name or "kind", "label", it.column, reason))
    if numbers := [it for it in columns if it.kind == "number"]:
        draft.extras.append(add_numbers(draft, numbers, "number"))


def set_target(draft: Draft, column: Profile, kind: str) -> None:
    counts = column.vocabulary if kind == "tags" else column.values
    reason = "the target"
    if kind in ("label", "tags") and counts:
        ((name, count),) = counts.most_common(1)
        reason += f": {len(counts):,} classes, {count / counts.total():.0%} {name[:30]!r}"
        _note_spellings(draft, counts)
    options = {"split": "chars"} if kind == "tokens" and column.kind == "word" else {}
    draft.target = draft.add_field(column.name or "target", kind, column.column, reason, **options)
    draft.has_spans = kind == "tags" and any(re.match("[BI]-", it) for it in counts)


def _note_spellings(draft: Draft, classes: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name, name)
        if other != name:
            draft.remarks.append(f"{other!r} and {name!r} count as two classes. Should they be one?")
            return


def whole_target_type(column: Profile) -> str:
    """The type of a target that describes a whole example."""
    if column.kind == "number" and not column.is_few_whole_numbers:
        return "number"
    return "labels" if column.kind == "labels" else "label"


def note_unused(draft: Draft, columns: Sequence[Profile]) -> None:
    used = [draft.data.get("group_by"), draft.data.get("order_by")]
    for name, field in draft.fields.items():
        column = field.get("column", name)
        used += column if isinstance(column, list) else [column]
    if unused := [repr(it.column) for it in columns if it.column not in used]:
        draft.remarks.append(f"Columns left out: {', '.join(unused[:12])}{', ...' * (len(unused) > 12)}")
