"""Valid and test as parts of train, cut so that nothing leaks between them."""

from __future__ import annotations

import zlib

import numpy as np

from lodtrain.data import blocks
from lodtrain.data.dataset import Table
from lodtrain.data.options import DataOptions, Fold, From, Groups, Last, Split, size_of
from lodtrain.data.splits.tails import cut_by_time, steps_before
from lodtrain.lod import Array, Indices, Level, flatten

_ENTRIES_AN_EXAMPLE = 128  # as much memory as sampling spends on one, beside its content
_BLOCKS_A_LOT = 16


def hold_out(table: Table, options: DataOptions, seed: int) -> dict[str, Table]:
    """Train, and each of valid and test that is a part of it."""
    parts = {"train": table}
    if chosen := held_examples(table, options, seed):
        parts = {split: {name: raw.take(own) for name, raw in table.items()} for split, own in chosen.items()}
    by_time = {name: split for name, split in _parts_of_train(options).items() if cuts_series(split, options)}
    return parts | cut_by_time(parts["train"], options, by_time) if by_time else parts


def _parts_of_train(options: DataOptions) -> dict[str, Split]:
    splits = {name: getattr(options, name) for name in ("test", "valid")}
    return {name: split for name, split in splits.items() if not isinstance(split, str | list | None)}


def cuts_series(split: Split, options: DataOptions) -> bool:
    """A forecast's folds roll forward in time. Other folds keep groups whole."""
    window = options.window
    keeps_groups = isinstance(split, Fold) and window and not window.horizon and options.group_by is not None
    return bool(options.stream or window) and not (isinstance(split, Groups) or keeps_groups)


def is_drawn(split: Split, options: DataOptions) -> bool:
    """Whether the seed decides the split. A share of a series is its tail."""
    return isinstance(split, float | Groups | Fold) and not cuts_series(split, options)


def held_examples(table: Table, options: DataOptions, seed: int) -> dict[str, Indices]:
    """The examples of each split that takes whole ones, and then those left to train. Empty if none does."""
    whole = {
        name: split for name, split in _parts_of_train(options).items() if not cuts_series(split, options)
    }
    # Tails go first, to be the true end of the data.
    if not (names := sorted(whole, key=lambda name: is_drawn(whole[name], options))):
        return {}
    first = next(iter(table.values())).values
    total = first.levels[0].count if first.levels else len(first.rows)
    left = np.arange(total)
    chosen = {}
    for name in names:
        split, random = getattr(options, name), np.random.default_rng([seed % 2**64, *name.encode()])
        if isinstance(split, From):
            starts = steps_before(table, options, name) == 0
            chosen[name] = left[starts[left]]
            if len(chosen[name]) in (0, len(left)):
                advice = "A sequence goes by its first row's time"
                raise split.error(
                    f"{'all' if len(chosen[name]) else 'no'} sequences start then or later. {advice}"
                )
        elif isinstance(split, Fold):
            chosen[name] = _fold(table, options, left, split, random)
        else:
            size = size_of(split) or 0
            count = size if isinstance(size, int) else max(round(size * total), 1)
            if count >= len(left):
                problem = f"train has only {total} {'series' if options.window else 'example(s)'}"
                raise options.error(f"{problem}, too few to share. Set this to null", name)
            is_tail = isinstance(split, Last)
            chosen[name] = left[-count:] if is_tail else _sample_in_lots(table, options, left, count, random)
        left = np.setdiff1d(left, chosen[name], assume_unique=True)
    return chosen | {"train": left}


def _fold(
    table: Table, options: DataOptions, examples: Indices, fold: Fold, random: np.random.Generator
) -> Indices:
    """Dealt out class by class, so that each has its share of every class. Copies stay together."""
    units = _copies(table, options, examples)
    if len(units) < fold.of:
        problem = f"train has only {len(units)} distinct {'series' if options.window else 'example(s)'}"
        raise options.error(f"{problem}, too few for {fold.of} folds", "valid")
    labels = _labels(table, options, [unit[0] for unit in units])
    order = np.lexsort([random.random(len(units)), -np.array(list(map(len, units))), *labels[::-1]])
    return np.sort([example for index in order[fold.fold :: fold.of].tolist() for example in units[index]])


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
    names = [name for name, field in options.fields.items() if field.stratifies and not field.has_steps]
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
