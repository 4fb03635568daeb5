"""Naming the records of a combined Fluid file, which sorts them by names that it leaves out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import TypeAlias

from lodtrain.errors import UserError, log
from lodtrain.files import Source, read_lines
from lodtrain.interop.weights.recipes import Shape
from lodtrain.lod import Array

Shapes: TypeAlias = Mapping[str, Shape | None]  # None fits any shape

# What save_persistables adds for each parameter under SGD, momentum, Adagrad and Adam.
_SLOTS = ((), ("velocity",), ("moment",), ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc"))


def named_by_file(records: Sequence[Array], names: Path, source: Path) -> dict[str, Array]:
    listed = dict.fromkeys(line.strip() for line in read_lines(Source(names)) if line.strip())
    fits = _fits(records, listed)
    if not fits:
        raise UserError(
            f"its {len(records)} records are not the {len(listed)} variables of {names}, with or without an "
            f"optimiser's state. List every variable that was saved. The shapes are {_shapes(records)}.",
            source,
        )
    if len({_assignment(tensors, listed) for tensors in fits}) > 1:
        raise UserError(
            f"its records fit {names} with the state of more than one optimiser, and in different orders. "
            f"List that state too, as in {next(iter(listed))}_velocity_0.",
            source,
        )
    return fits[0]


def named_by_shape(
    records: Sequence[Array], namings: Sequence[Sequence[Mapping[str, Shape]]], source: Path
) -> dict[str, Array]:
    """`namings` holds, for each kind of layer, the ways in which its parameters may have been named.

    A guess could swap two directions unseen, so all the choices that fit must agree on every parameter.
    """
    found: dict[tuple[int, ...], dict[str, Array]] = {}
    for choice in product(*namings):
        shapes = {name: shape for kind in choice for name, shape in kind.items()}
        for tensors in _fits(records, shapes):
            found.setdefault(_assignment(tensors, shapes), tensors)
    if len(found) == 1:
        log.warning(f"{source} stores no names, so they are taken from the shapes. --names sets them.")
        return next(iter(found.values()))
    problem = "in more than one way" if found else "under neither Fluid's default names nor the config's"
    raise UserError(
        f"a combined file stores no names, and its {len(records)} records fit the model {problem}. "
        f"Check the config's sizes, or list the names with --names. The shapes are {_shapes(records)}.",
        source,
    )


def _assignment(tensors: Mapping[str, Array], names: Iterable[str]) -> tuple[int, ...]:
    """Which record each of the names got."""
    return tuple(id(tensors[name]) for name in names)


def _fits(records: Sequence[Array], shapes: Shapes) -> list[dict[str, Array]]:
    """The records by name, for each optimiser whose state would give such a file."""
    fits = []
    for slots, rate in product(_SLOTS, ([], ["learning_rate_0"])):
        owners = {f"{name}_{slot}_0": name for name in shapes for slot in slots}
        names = sorted({*shapes, *owners, *rate})
        if len(names) != len(records):
            continue
        tensors = dict(zip(names, records, strict=True))
        wanted = dict.fromkeys(rate, (1,)) | dict(shapes)
        for name, owner in owners.items():
            wanted[name] = (1,) if "_pow_acc_" in name else tensors[owner].shape
        if all(shape in (None, tensors[name].shape) for name, shape in wanted.items()):
            fits.append(tensors)
    return fits


def _shapes(records: Iterable[Array]) -> str:
    return ", ".join(str(list(record.shape)) for record in records)
