"""The newer `fluid.data` and `fluid.embedding`, which add and drop no axis."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from lodtrain.fluid import layers
from lodtrain.fluid.framework import Variable
from lodtrain.fluid.param_attr import Attr


def data(
    name: str, shape: Sequence[int | None], dtype: DTypeLike = "float32", lod_level: int = 0
) -> Variable:
    """An input of this whole shape. A feed of another shape or dtype is an error."""
    variable = layers.data(name, shape, False, dtype, lod_level)
    variable.checks_feed = True
    return variable


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Attr = None,
    dtype: DTypeLike = "float32",
) -> Variable:
    """A row for each id, along a new last axis."""
    ids = layers.unsqueeze(input, [-1]) if input.shape[1:][-1:] == (1,) else input
    return layers.embedding(ids, size, is_sparse, is_distributed, padding_idx, param_attr, dtype)
