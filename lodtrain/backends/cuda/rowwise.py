"""Kernels that work row by row. Any run of them is one generated kernel, in which a block takes a row."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from lodtrain.backends.cuda.device import Device, Kernel
from lodtrain.backends.reference import KERNELS, kernel_roles
from lodtrain.backends.reference.roles import Role
from lodtrain.lod import Level

# rowwise.cuh has a function for each.
ROWWISE = [name for name in KERNELS if name != "matmul" and Role.WRITTEN | Role.ROWWISE in kernel_roles(name)]


def run_rows(device: Device, calls: Sequence[Sequence[Any]]) -> None:
    """Each call is a kernel's name and its arguments. Their results have equally many rows."""
    signature, values, like, count, width = [], [], None, 0, 1
    for name, *arguments in calls:
        forms = []
        for value, role in zip(arguments, kernel_roles(name), strict=True):
            if isinstance(value, Level):
                form = "Level"
            elif isinstance(value, int | np.integer) and Role.ROWWISE not in role:
                form, value = "Index", int(value)
            elif not getattr(value, "ndim", 0):
                form, value = "double", float(value or 0)
            elif value.dtype.kind == "f":
                form, like = "Matrix", value
            else:
                form, value = "Indices", value.astype(np.int64, copy=False)
            is_row = Role.ROWWISE in role and form != "double"
            if is_row:
                value = value[None] if name == "elementwise" and value.ndim == 1 else value
                width = max(width, value.shape[-1] if value.ndim == 2 else 1)
                count = len(value) if Role.WRITTEN in role else count
            forms.append((form, is_row))
            values.append(value)
        if name == "take_rows":
            forms.append(("Indices", False))
            values.append(device.refusals())
        signature.append((name, tuple(forms)))
    like = device.counters if like is None else like
    device.each_block(_kernel(tuple(signature)), like, count, width, count, *values)


@cache
def _kernel(signature: tuple[tuple[str, tuple[tuple[str, bool], ...]], ...]) -> Kernel:
    """Sizes, numbers and choices of function are all arguments, so that many runs share one binary."""
    members: list[str] = []
    lines = []
    for name, forms in signature:
        words = ["n"]
        for form, is_row in forms:
            words.append(f"it.a{len(members)}{'.row(n)' * is_row}")
            members.append(f"{form} a{len(members)}")
        lines.append(f"        one_row::{name}({', '.join(words)}), __syncthreads();\n")
    name = "fused" if len(signature) > 1 else signature[0][0]
    head = f"KERNEL({name}, Index count; {'; '.join(members)})"
    body = f"    EACH_BLOCK(n, it.count) {{\n{''.join(lines)}    }}\n"
    return Kernel(name, f'#include "rowwise.cuh"\n{head} {{\n{body}}}\n')
