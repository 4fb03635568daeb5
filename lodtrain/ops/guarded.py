"""Holding a user's op to its word. A gradient of the wrong shape would often broadcast unnoticed."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

from lodtrain.errors import UserError, Where
from lodtrain.graph import Context, Op, Result, Spec
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.ops import checks


def guarded(op: Op, specs: Sequence[Spec]) -> Op:
    """The same op, but its results are checked against `specs`, and its gradients against its inputs.

    Both get the dtype and the layout that kernels take, which NumPy's functions do not always keep.
    """
    code = inspect.unwrap(type(op).forward).__code__

    def error(message: object) -> UserError:
        return UserError(f"{type(op).__name__}: {message}", Where(code.co_filename, code.co_firstlineno))

    def forward(context: Context, *inputs: LoDTensor | None) -> Result:
        try:
            result = op.forward(context, *inputs)
        except ValueError as cause:  # which a model would put down to sequences of unequal length
            raise error(cause) from cause
        if not _keeps_to(result, specs):
            raise error(
                "forward must return ([tensor(rows, levels), ...], backward), with the shapes and LoD levels "
                f"that infer gave: {', '.join(f'{spec.shape} at level {spec.lod_level}' for spec in specs)}."
            )
        outputs, backward = result
        shapes = [value and value.shape for value in inputs]
        dtypes = [value and value.rows.dtype for value in inputs]

        def conformed(array: Any, dtype: object) -> Any:
            """None and the lazy forms of a gradient stay as they are."""
            return context.backend.xp.asarray(array, dtype, order="C") if hasattr(array, "dtype") else array

        def checked(needs: tuple[bool, ...], *d_outputs: Array | None) -> Any:
            found = backward and backward(needs, *d_outputs)
            if not (isinstance(found, list | tuple) and len(found) <= len(shapes)) or any(
                own is not None and getattr(own, "shape", ()) != shape
                for own, shape in zip(found, shapes, strict=False)
            ):
                raise error(f"backward must return a list of gradients with the inputs' shapes, {shapes}.")
            return list(map(conformed, found, dtypes))

        pairs = zip(outputs, specs, strict=True)
        outputs = [tensor(conformed(own.rows, spec.dtype), own.levels) for own, spec in pairs]
        return outputs, backward and checked

    twin = copy.copy(op)
    object.__setattr__(twin, "forward", forward)  # an op is frozen
    return twin


def _keeps_to(result: object, specs: Sequence[Spec]) -> bool:
    match result:
        case ([*outputs], _) if len(outputs) == len(specs):
            return all(
                isinstance(own, LoDTensor)
                and checks.fits(own.shape, spec.shape)
                and spec.lod_level in (None, len(own.levels))
                for own, spec in zip(outputs, specs, strict=True)
            )
    return False
