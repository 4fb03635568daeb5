"""What there is to learn from a table with no sequence in a cell: its rows may be the steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from statistics import median

from lodtrain.advice.init import fields
from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.data.readers.header_rows import TARGET_NAME
from lodtrain.errors import UserError

_GROUP_NAME = re.compile("user|customer|account|client|patient|session|visitor|device|unit|series|store|shop")
_LONGEST_WINDOW = 48
_TAIL = 0.2


def guess_from_rows(draft: Draft, columns: Sequence[Profile], target: Profile | None) -> None:
    others = [it for it in columns if it is not target]
    time = next((it for it in others if it.kind == "time"), None)
    group = _group_column(others, time)
    usable = [it for it in columns if it.kind in ("label", "number") and it is not group]
    constant = [it for it in usable if group and _is_constant(it, group)]
    if target is None:
        named = [it for it in usable if TARGET_NAME.fullmatch(it.name)]
        classes = [] if time else [it for it in usable if it.kind == "label"]
        numbers = [it for it in usable if it.kind == "number"]
        if not usable:
            raise UserError("no column holds text, classes or numbers that vary. Is this the right file?")
        target = (named or constant or classes or numbers or usable)[-1]
        draft.remarks.append("For another column, give init --target.")
    inputs = [it for it in usable if it is not target]
    kind = fields.whole_target_type(target)
    if group:
        draft.set("group_by", group.column, f"{len(group.values):,} sequences, with a step a row")
        draft.size = len(group.values)
    is_forecast = kind == "number" and target not in constant and bool(time or group or not inputs)
    if time and (group or is_forecast):
        draft.set("order_by", time.column, "")
    steps = [it for it in inputs if it not in constant] if group or is_forecast else []
    if is_forecast:
        _forecast(draft, steps, target, group)
    elif not inputs:
        raise UserError(f"no column could predict {target.column!r}. Name another with --target")
    elif steps:
        is_whole = target in constant
        each = f"{draft.data['group_by']!r}" if is_whole else "row"
        draft.task = f"Predict column {target.column!r} for each {each}, from the rows in order."
        _add_steps(draft, steps)
        fields.set_target(draft, target, kind if is_whole else "tags")
    else:
        draft.task = (
            f"Predict column {target.column!r} from its row. No sequence was found: see data.group_by."
        )
        fields.set_target(draft, target, kind)
    fields.add_extras(
        draft, [it for it in inputs if it not in steps and (it.kind == "number" or not it.has_gaps)]
    )


def _group_column(columns: Sequence[Profile], time: Profile | None) -> Profile | None:
    repeating = [
        it
        for it in columns
        if it.kind in ("id", "label", "number")
        and not it.has_gaps
        and 1 < len(it.values) <= len(it.cells) / 1.5
    ]
    for it in repeating:
        if it.kind == "id" or _GROUP_NAME.fullmatch(it.name):
            return it
    # Failing a name, it is the column that tells apart the rows of one moment.
    if time is None or len(time.values) == len(time.cells):
        return None
    apart = [it for it in repeating if len(set(zip(it.texts, time.texts, strict=True))) == len(it.cells)]
    return next((it for it in apart if it.kind == "label"), None)


def _is_constant(column: Profile, group: Profile) -> bool:
    pairs = {pair for pair in zip(group.texts, column.texts, strict=True) if pair[1]}
    return len(pairs) == len({key for key, _ in pairs})


def _add_steps(draft: Draft, columns: Sequence[Profile]) -> None:
    names = [
        draft.add_field(it.name or "event", "tokens", it.column, f"{len(it.values):,} values")
        for it in columns
        if it.kind != "number"
    ]
    if numbers := [it for it in columns if it.kind == "number"]:
        names.append(fields.add_numbers(draft, numbers, "series"))
    draft.sequences = [names]


def _forecast(draft: Draft, steps: Sequence[Profile], target: Profile, group: Profile | None) -> None:
    rows = median(group.values.values()) if group else len(target.cells)
    length = min(int(rows * _TAIL / 2), _LONGEST_WINDOW)
    if length < 1:
        raise UserError(
            f"a series of {rows:.0f} rows is too short to forecast {target.column!r}. Name another --target"
        )
    draft.task = f"Forecast column {target.column!r} from the rows before."
    draft.set("valid", {"last": _TAIL}, "the end of each series")
    draft.set("window", {"length": length, "horizon": 1}, "raise the horizon to see further")
    draft.size = len(target.cells)
    _add_steps(draft, [target, *steps])
    gaps = {"missing": "previous"} if target.has_gaps else {}
    draft.target = draft.add_field("next", "series", target.column, "the target", future=True, **gaps)
