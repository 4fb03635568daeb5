"""Columns that give the target away, and so would make any score a lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lodtrain.advice.init.columns import Kind, Profile
from lodtrain.lod import Array, Indices

_MOST_ROWS = 20_000
_FEWEST_CHECKS = 10  # a rule counts once chance alone would have broken it this often
_EXACT = 1e-4  # the share of the target's variance that rounding may leave unexplained


class Leak(NamedTuple):
    """A leak that is not `certain` may also be the whole of an easy task."""

    reason: str
    certain: bool = False


def find_leaks(
    target: Profile, inputs: Sequence[Profile], rows: Indices | None = None, known: Sequence[Profile] = ()
) -> dict[Profile, Leak]:
    """Judged on `rows`, by default all. A formula may also use the `known` columns, which are no inputs."""
    rows = np.arange(len(target.cells)) if rows is None else rows
    rows = rows[target.codes[rows] >= 0]
    if len(rows) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False)
    leaks = {column: leak for column in inputs if (leak := _leak(target, column, rows))}
    flags = {
        column: marked for column in inputs if (marked := _marked_class(target, column, rows)) is not None
    }
    if len(set(flags.values())) >= len(target.values) - 1:  # one class may be that of no flag
        leaks = dict.fromkeys(flags, Leak(f"it is {target}, one-hot encoded", certain=True)) | leaks
    if target.numbers is not None and len(target.values) > 2:
        terms = [column for column in (*inputs, *known) if column not in leaks]
        terms = _formula_terms(target.numbers[rows], terms, rows)
        reason = f"{target} is computed from {' and '.join(map(str, terms))}"
        leaks |= {column: Leak(reason) for column in terms if column in inputs}
    return leaks


def _leak(target: Profile, column: Profile, rows: Indices) -> Leak | None:
    filled = rows[column.codes[rows] >= 0]
    own, answers = column.codes[filled], target.codes[filled]
    is_sequence = column.kind in (Kind.TEXT, Kind.WORD, Kind.SERIES)
    if len(filled) > 1 and all(column.texts[row] == target.texts[row] for row in filled):
        return Leak(f"it is a copy of {target}", certain=True)
    if _decides(own, answers) and _decides(answers, own):
        return Leak(f"it is {target} under other names", certain=not is_sequence)
    if is_sequence:  # equal texts should have equal answers
        return None
    if _decides(own, answers):
        return Leak(f"each of its values has only one value of {target}")
    if _decides((column.codes[rows] >= 0).astype(np.int64), target.codes[rows]):
        return Leak(f"whether it is empty tells {target}")
    if target.numbers is not None and column.repeats and _is_cut(target.numbers[filled], own):
        return Leak(f"it is {target} cut into ranges")
    if column.numbers is None:
        return None
    numbers = column.numbers[filled]
    if target.numbers is not None and not target.has_class_codes:
        is_scaled = _is_monotonic(numbers, target.numbers[filled])
        return Leak(f"it is {target} on another scale", certain=True) if is_scaled else None
    return Leak(f"{target} is this number cut into ranges") if _is_cut(numbers, answers) else None


def _marked_class(target: Profile, column: Profile, rows: Indices) -> int | None:
    """The class whose rows, and no others, have a 1 in this column."""
    if column.numbers is None or len(column.values) != 2 or len(rows) < 2 * _FEWEST_CHECKS:
        return None
    is_set, answers = column.numbers[rows] == 1, target.codes[rows]
    marked = int(answers[is_set.argmax()])
    return marked if np.array_equal(is_set, answers == marked) else None


def _exceptions(codes: Indices, answers: Indices) -> int:
    """The rows whose answer is not the commonest one for their code."""
    size = answers.max(initial=0) + 1
    pairs, counts = np.unique(codes * size + answers, return_counts=True)
    commonest = np.zeros(codes.max(initial=0) + 1, np.int64)
    np.maximum.at(commonest, pairs // size, counts)
    return len(codes) - int(commonest.sum())


def _decides(codes: Indices, answers: Indices) -> bool:
    """Whether rows with one code have one answer, but for a hundredth of the exceptions that chance gives."""
    if len(np.unique(codes)) > len(codes) / 4:  # rows that are there twice would prove it of any column
        return False
    by_chance = _exceptions(codes, np.random.default_rng(0).permutation(answers))
    return by_chance >= _FEWEST_CHECKS and _exceptions(codes, answers) <= by_chance / 100


def _is_cut(numbers: Array, answers: Indices) -> bool:
    """Whether each class is one range. Classes with wide gaps between them are merely easy to tell apart."""
    order = np.argsort(numbers)
    gaps, is_border = np.diff(numbers[order]), np.diff(answers[order]) != 0
    borders = len(np.unique(answers)) - 1
    if is_border.sum() != borders or _exceptions(np.zeros_like(answers), answers) < _FEWEST_CHECKS:
        return False
    return bool(0 < gaps[is_border].min() <= np.nanmax(gaps[~is_border], initial=0))


def _is_monotonic(numbers: Array, answers: Array) -> bool:
    is_known = np.isfinite(numbers + answers)
    numbers, answers = numbers[is_known], answers[is_known]
    if min(len(np.unique(numbers)), len(np.unique(answers))) < 2 * _FEWEST_CHECKS:
        return False
    signed = (answers, -answers)
    return any((np.diff(values[np.lexsort((values, numbers))]) >= 0).all() for values in signed)


def _formula_terms(answers: Array, columns: Sequence[Profile], rows: Indices) -> list[Profile]:
    """The columns of which the answers are a weighted sum, or a product or ratio."""
    numbers = {
        column: column.numbers[rows]
        for column in columns
        if column.numbers is not None and not column.has_gaps
    }
    is_uncapped = answers < np.nanmax(answers, initial=-np.inf)  # a remaining life is often capped
    for scale in (np.asarray, np.log):
        with np.errstate(all="ignore"):
            scaled = scale(answers)
            kept = is_uncapped & np.isfinite(scaled)
            terms = {column: scale(values[kept]) for column, values in numbers.items()}
        terms = {column: values for column, values in terms.items() if np.isfinite(values).all()}
        if terms and kept.sum() >= 2 * len(terms) + _FEWEST_CHECKS:
            weights = _exact_weights(np.stack(list(terms.values()), axis=1), scaled[kept])
            if needed := [
                column for column, weight in zip(terms, weights, strict=True) if weight**2 > _EXACT
            ]:
                return needed
    return []


def _exact_weights(table: Array, answers: Array) -> Array:
    """Least squares on standardised columns, or zeros unless it leaves next to nothing unexplained."""
    table, answers = ((values - values.mean(0)) / (values.std(0) + 1e-30) for values in (table, answers))
    weights: Array = np.linalg.lstsq(table, answers, rcond=1e-8)[0]
    return weights if np.mean((table @ weights - answers) ** 2) < _EXACT else np.zeros_like(weights)
