"""The checks that ops share: on variables while building, and on tensors while running."""

from __future__ import annotations

from lodtrain.graph import Spec, Variable
from lodtrain.lod import Level, Levels, LoDTensor


def floats(op: str, *variables: Variable | None) -> str:
    """The one float dtype of all the variables."""
    dtypes = sorted({variable.dtype for variable in variables if variable})
    if dtypes not in (["float32"], ["float64"]):
        hint = " Ids go through an embedding first." if "int64" in dtypes else ""
        raise TypeError(f"{op}: expected float32 or float64 throughout, got {' and '.join(dtypes)}.{hint}")
    return dtypes[0]


def matrices(op: str, *variables: Variable | None) -> str:
    """As `floats`, for variables of shape (rows, width)."""
    dtype = floats(op, *variables)
    for variable in variables:
        if variable and (len(variable.shape) != 2 or variable.width < 1):
            raise ValueError(f"{op}: expected the shape (rows, width), got {variable.shape}")
    return dtype


def ids(op: str, variable: Variable) -> None:
    if variable.dtype not in ("int32", "int64"):
        raise TypeError(f"{op}: expected ids (int32 or int64), got {variable.dtype}")


def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape that fits all of these, if there is one. A size of -1 fits any other."""
    if len(set(map(len, shapes))) > 1:
        return None
    known = [set(sizes) - {-1} for sizes in zip(*shapes, strict=True)]
    return (
        None if any(len(sizes) > 1 for sizes in known) else tuple(max(sizes, default=-1) for sizes in known)
    )


def fits(*shapes: tuple[int, ...]) -> bool:
    return common_shape(*shapes) is not None


def one_label_a_row(op: str, labels: Variable | LoDTensor) -> None:
    if labels.shape[1:] and not fits(labels.shape[1:], (1,)):
        raise ValueError(f"{op}: expected one label a row, got the shape {labels.shape}")


def ids_obstacle(*variables: Variable | None) -> str:
    """For an op that lowers only on floats."""
    return (
        "it works on ids" if any(variable and variable.dtype != "float32" for variable in variables) else ""
    )


def sequences(op: str, variable: Variable) -> None:
    if variable.lod_level == 0:
        raise ValueError(f"{op}: expected sequences, got one row an example (LoD level 0)")


def shared_rows(op: str, *variables: Variable | None) -> tuple[int, int | None]:
    """The row count and LoD level of a result whose inputs go row by row. Dense rows fit any LoD."""
    given = [variable for variable in variables if variable]
    counts = {variable.shape[0] for variable in given} - {-1}
    depths = {variable.lod_level for variable in given} - {0}
    if len(counts) > 1 or len(depths - {None}) > 1:
        found = ", ".join(f"{variable.shape} at LoD level {variable.lod_level}" for variable in given)
        raise ValueError(f"{op}: the inputs must have the same rows, got {found}")
    return min(counts, default=-1), next(iter(depths - {None}), None if depths else 0)


def rows_like(variable: Variable, width: int, dtype: str | None = None) -> Spec:
    return Spec((variable.shape[0], width), dtype or variable.dtype, variable.lod_level)


def one_level_up(variable: Variable) -> int | None:
    return variable.lod_level and variable.lod_level - 1


def innermost(op: str, value: LoDTensor) -> Level:
    if not value.levels:
        raise ValueError(f"{op}: expected sequences, but the input has no LoD. Feed a LoDTensor")
    return value.levels[-1]


def shared_levels(op: str, *values: LoDTensor) -> Levels:
    """The LoD of a result whose inputs go row by row."""
    levels: Levels = ()
    for value in values:
        if value.shape[0] != values[0].shape[0]:
            raise ValueError(f"{op}: one input has {values[0].shape[0]} rows and another {value.shape[0]}")
        if levels and value.levels and not levels[-1].matches(value.levels[-1]):
            raise ValueError(f"{op}: the inputs' sequences differ in length")
        levels = max(levels, value.levels, key=len)
    return levels


def axis(op: str, variable: Variable, axis: int) -> int:
    """An axis counted from 0, given one that may count from the end."""
    rank = len(variable.shape)
    if not -rank <= axis < rank:
        raise ValueError(f"{op}: the shape {variable.shape} has no axis {axis}")
    return axis % rank
