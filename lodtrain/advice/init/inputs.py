"""Which columns a model reads, and why it reads no others."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lodtrain.advice.init import fields
from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.layout import Layout
from lodtrain.advice.init.leaks import Leak, find_leaks
from lodtrain.advice.init.sample import Sample, listing
from lodtrain.errors import UserError


def lack_of_inputs(sample: Sample, target: Profile) -> str:
    """Why nothing could predict the target, if that is so."""
    if sample.layout.ids:
        return "" if sample.steps(target) else f"no other column changes within one {sample.layout.name}"
    has_inputs = sample.sequences(target) or any(map(_is_usable_whole, sample.scalars(target)))
    return "" if has_inputs else f"no other column could predict {target}"


def add_example_inputs(draft: Draft, sample: Sample, target: Profile) -> str:
    """The inputs of a class or a number. Returns the words that name them."""
    if sample.layout.ids:
        add_row_inputs(draft, sample, target)
        return f"for each {sample.layout.name}, from its rows"
    if sequences := sample.sequences(target):
        tags = [column for column in sequences if any(map(column.could_tag, sequences))]
        draft.left_out |= dict.fromkeys(tags, "it holds tags")
        kept = without_leaks(draft, target, [column for column in sequences if column not in tags])
        for column in kept:
            add_sequence(draft, column)
        if texts := [column for column in kept if column.kind is not Kind.SERIES]:
            longest = max(texts, key=lambda column: column.characters)
            fields.add_shortcut(draft, longest, draft.sequences[kept.index(longest)])
        draft.left_out |= dict.fromkeys(
            sample.scalars(target), "beside a sequence, it may give the answer away"
        )
        return f"from {listing(list(map(str, kept)))}"
    _add_constants(draft, without_leaks(draft, target, sample.scalars(target)))
    draft.remarks.append("No sequence was found. If rows are the steps of sequences, give --id and --time.")
    return "from the rest of its row"


def add_sequence(draft: Draft, column: Profile) -> None:
    is_series = column.kind is Kind.SERIES
    draft.sequences.append(
        [fields.add_numbers(draft, [column], "series")] if is_series else fields.add_text(draft, column)
    )


def add_row_inputs(draft: Draft, sample: Sample, target: Profile, words: Profile | None = None) -> None:
    """The inputs where an id groups the rows. `words` is the column of tokens, if they are sentences."""
    layout = sample.layout
    arrange_rows(draft, layout)
    constants = [column for column in sample.scalars(target) if column in sample.constants]
    steps = [column for column in sample.steps(target) if column is not words]
    if target in sample.constants:
        # A sequence is then one observation, however many rows repeat it.
        first_rows = np.unique(layout.groups, return_index=True)[1]
        leaks = find_leaks(target, steps) | find_leaks(target, constants, first_rows)
    else:
        leaks = find_leaks(target, steps + constants, known=[*filter(None, (layout.time, words))])
    _leave_out(draft, target, leaks, needed=[] if words else steps)
    kept = [column for column in steps + constants if column not in draft.left_out]
    add_steps_and_constants(draft, sample, kept, words)


def arrange_rows(draft: Draft, layout: Layout) -> None:
    if layout.ids:
        names = [column.column for column in layout.ids]
        reason = f"{len(layout.sizes):,} sequences, with a step a row; --id names another column"
        draft.set_data("group_by", names if len(names) > 1 else names[0], reason)
        draft.size, draft.rows = len(layout.sizes), layout.rows
    if layout.time:
        names = [column.column for column in layout.time.parts]
        draft.set_data("order_by", names if len(names) > 1 else names[0], "--time names another column")
        if layout.date_format:
            draft.set_data("date_format", layout.date_format, "the numbers look like dates")
    draft.used.update(layout.columns)


def add_steps_and_constants(
    draft: Draft,
    sample: Sample,
    columns: Sequence[Profile],
    words: Profile | None = None,
    has_gaps: bool = False,
) -> None:
    names = fields.add_text(draft, words, spelled=True) if words else []
    steps = [column for column in columns if column not in sample.constants]
    draft.sequences = [names + step_fields(draft, steps, has_gaps)]
    _add_constants(draft, [column for column in columns if column in sample.constants])


def step_fields(draft: Draft, columns: Sequence[Profile], has_gaps: bool, future: bool = False) -> list[str]:
    """A field for each column of classes, and one for all numbers. `has_gaps` says that rows are put back."""
    suffix, options = ("_ahead", {"future": True}) if future else ("", {})
    names = [
        draft.add_field(
            (column.name or "event") + suffix, "tokens", column, f"{len(column.values):,} values", **options
        )
        for column in columns
        if column.numbers is None
    ]
    if numbers := [column for column in columns if column.numbers is not None]:
        names.append(fields.add_numbers(draft, numbers, "series", suffix=suffix, has_gaps=has_gaps))
        draft.fields[names[-1]] |= options
    return names


def add_clock(draft: Draft, layout: Layout) -> None:
    """The times of a sequence's rows. Few logs span enough years to learn from the time of year."""
    if layout.step:
        reason = f"{'the calendar, and ' * layout.is_dated}the time since the row before and since the first"
        calendar = {"calendar": [name for name in layout.cycles if name != "year"]} if layout.is_dated else {}
        draft.sequences[0].append(draft.add_field("clock", "time", [], reason, **calendar, age=True))


def lower_bound(target: Profile) -> dict[str, object]:
    """The head's option, for a target that is never negative."""
    return {"minimum": 0} if target.numbers is not None and np.nanmin(target.numbers) >= 0 else {}


def without_leaks(draft: Draft, target: Profile, columns: Sequence[Profile]) -> list[Profile]:
    _leave_out(draft, target, find_leaks(target, columns), needed=columns)
    return [column for column in columns if column not in draft.left_out]


def _leave_out(draft: Draft, target: Profile, leaks: dict[Profile, Leak], needed: Sequence[Profile]) -> None:
    """One of the `needed` columns must remain, so if all leak, those stay whose leak is not certain."""
    if needed and all(column in leaks for column in needed):
        doubtful = {column: leaks.pop(column) for column in needed if not leaks[column].certain}
        if not doubtful:
            problem = f"only {needed[0]} could predict {target}, and {leaks[needed[0]].reason}"
            raise UserError(f"{problem}. Name another column with --target")
        for column, leak in doubtful.items():
            draft.remarks.append(
                f"{column} may give the answer away: {leak.reason}. There is no other input."
            )
    draft.left_out |= {column: leak.reason for column, leak in leaks.items()}


def _is_usable_whole(column: Profile) -> bool:
    return column.numbers is not None or not column.has_gaps


def _add_constants(draft: Draft, columns: Sequence[Profile]) -> None:
    """Inputs that describe a whole example."""
    for column in columns:
        if not _is_usable_whole(column):
            draft.left_out[column] = "some rows have no class"
        elif column.numbers is None:
            reason = f"{len(column.values):,} values"
            draft.extras.append(draft.add_field(column.name or "kind", "label", column, reason))
    if numbers := [column for column in columns if column.numbers is not None]:
        draft.extras.append(fields.add_numbers(draft, numbers, "number"))
