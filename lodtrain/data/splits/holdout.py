"""Valid and test as parts of train, cut so that nothing leaks between them."""

from __future__ import annotations

import zlib
from collections.abc import Mapping

import numpy as np

from lodtrain.data import blocks
from lodtrain.data.dataset import Table
from lodtrain.data.options import DataOptions, Last
from lodtrain.lod import Array, Indices, Level, flatten, take_levels, tensor

_ENTRIES_AN_EXAMPLE = 128  # as much memory as sampling spends on one, beside its content
_BLOCKS_A_LOT = 16


def hold_out(table: Table, options: DataOptions, seed: int) -> dict[str, Table]:
    """Train, and each of valid and test that is a share of it."""
    # Test goes first and tails go before shares, so that a tail is the true end of the data.
    wanted = {name: getattr(options, name) for name in ("test", "valid")}
    shares = {name: split.last for name, split in wanted.items() if isinstance(split, Last)}
    shares |= {name: split for name, split in wanted.items() if isinstance(split, float)}
    if not shares:
        return {"train": table}
    if options.stream or options.window:
        return _by_time(table, options, {name: shares[name] for name in wanted if name in shares})
    first = next(iter(table.values())).values
    total = first.levels[0].count if first.levels else len(first.rows)
    left = np.arange(total)
    chosen = {}
    for name, share in shares.items():
        count = max(round(share * total), 1)
        if count >= len(left):
            raise options.error(
                f"train has only {total} example(s), too few to share. Set this to null", name
            )
        if isinstance(wanted[name], Last):
            chosen[name] = left[-count:]
        else:
            random = np.random.default_rng([seed % 2**64, *name.encode()])
            chosen[name] = _sample_in_lots(table, options, left, count, random)
        left = np.setdiff1d(left, chosen[name], assume_unique=True)
    chosen["train"] = left
    return {
        split: {name: raw.take(examples) for name, raw in table.items()} for split, examples in chosen.items()
    }


def _sample_in_lots(
    table: Table, options: DataOptions, examples: Indices, count: int, random: np.random.Generator
) -> Indices:
    """Sampling holds its examples in memory, so a large table is dealt into lots, with copies in the same."""
    sequences = [table[name].values for name, field in options.fields.items() if field.lod_level]
    entries = _ENTRIES_AN_EXAMPLE * len(examples) + sum(values.rows.size for values in sequences)
    lots = entries // (_BLOCKS_A_LOT * blocks.BLOCK) + 1
    if lots == 1:
        return _sample(table, options, examples, count, random)
    keys = np.zeros(len(examples), np.uint32) if sequences else examples
    for values in sequences:
        contents = (
            piece.rows[span].tobytes()
            for piece in blocks.pieces(values, examples)
            for span in flatten(piece.levels).spans()
        )
        keys = keys * 31 + np.fromiter(map(zlib.crc32, contents), np.uint32, len(examples))
    keys, chosen, dealt, taken = keys % lots, [], 0, 0
    for lot in range(lots):
        members = examples[keys == lot]
        dealt += len(members)
        if (wanted := min(count * dealt // len(examples) - taken, len(members))) > 0:
            chosen.append(_sample(table, options, members, wanted, random))
            taken += len(chosen[-1])
    return np.sort(np.concatenate(chosen))


def _sample(
    table: Table, options: DataOptions, examples: Indices, count: int, random: np.random.Generator
) -> Indices:
    """Each class in proportion, copies of one input together, and a class's last example left to train."""
    units = _copies(table, options, examples)
    sizes = np.array([len(unit) for unit in units])
    labels = _labels(table, options, [unit[0] for unit in units])
    # The data cannot know which label is a target, so each is balanced within those of fewer classes.
    strata = [np.zeros(len(units), np.int64)]
    for classes in labels:
        strata.append(np.unique(strata[-1] * len(units) + classes, return_inverse=True)[1])
    turns = random.random(len(units))
    for classes in reversed(strata[1:]):
        turns = _spread(turns, classes, sizes, random)
    delays = np.zeros(len(units))
    for place, classes in enumerate(labels):
        if not place or 2 * classes.max() < len(units):  # a label that is nearly an id cannot spare one
            delays[np.lexsort((turns, classes))[np.bincount(classes).cumsum() - 1]] += 1
    chosen: list[int] = []
    for index in np.lexsort((turns, delays)).tolist():
        if not chosen or len(chosen) + len(units[index]) <= count:
            chosen += units[index]
    return np.sort(chosen)


def _labels(table: Table, options: DataOptions, examples: list[int]) -> list[Indices]:
    """The examples' classes, numbered without gaps, in each label field. The fewest classes come first."""
    names = [name for name, field in options.fields.items() if field.stratifies]
    labels = [np.unique(table[name].values.rows[examples], return_inverse=True)[1] for name in names]
    return sorted(labels, key=lambda classes: int(classes.max()))


def _spread(turns: Array, classes: Indices, sizes: Indices, random: np.random.Generator) -> Array:
    """How far through its class each unit lies, so that any prefix of these turns is in proportion."""
    order = np.lexsort((turns, classes))
    by_class = Level.from_lengths(np.bincount(classes))
    ends = Level.from_lengths(sizes[order]).offsets
    before = ends[:-1] - ends[by_class.offsets[:-1]][by_class.owners]
    totals = np.diff(ends[by_class.offsets])[by_class.owners]
    spread = np.empty(len(turns))
    spread[order] = (before + sizes[order] * random.random(by_class.count)[by_class.owners]) / totals
    return spread


def _copies(table: Table, options: DataOptions, examples: Indices) -> list[list[int]]:
    """The examples, with those together that have the same sequences, unless repeats are the rule."""
    apart = [[index] for index in examples.tolist()]
    if options.group_by is not None:  # two users who did the same are not copies
        return apart
    sequences = [table[name].values for name, field in options.fields.items() if field.lod_level]
    spans = [(values.rows, flatten(values.levels).offsets) for values in sequences]
    units: dict[tuple[bytes, ...], list[int]] = {}
    for index in examples.tolist():
        content = tuple([rows[offsets[index] : offsets[index + 1]].tobytes() for rows, offsets in spans])
        units.setdefault(content, []).append(index)
    return list(units.values()) if 2 * len(units) > len(examples) else apart


def _by_time(table: Table, options: DataOptions, shares: Mapping[str, float]) -> dict[str, Table]:
    """The tails of every series. What describes a whole series goes to each part."""
    sequences = [name for name, field in options.fields.items() if field.lod_level]
    series = table[sequences[0]].values.levels[0]
    ends = series.lengths
    bounds = {}
    for split, share in shares.items():
        starts = np.maximum(ends - np.rint(share * series.lengths).astype(np.int64), 0)
        bounds[split], ends = (starts, ends), starts
    bounds["train"] = np.zeros_like(ends), ends
    parts = {}
    for split, (starts, ends) in bounds.items():
        level = Level.from_lengths(ends - starts)
        if options.stream:  # a view, since a stream may be larger than memory
            ((name, raw),) = table.items()
            parts[split] = {name: raw._replace(values=tensor(raw.values.rows[starts[0] : ends[0]], (level,)))}
            continue
        steps = (series.offsets[:-1] + starts).repeat(level.lengths) + level.positions
        parts[split] = dict(table)
        for name in sequences:
            values = table[name].values
            inner, rows = take_levels(values.levels[1:], steps)
            parts[split][name] = table[name]._replace(values=tensor(values.rows[rows], (level, *inner)))
    return parts
