"""A batch: some examples, as the tensors that a model is fed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from lodtrain.data.backtest import Backtest
from lodtrain.lod import Indices, LoDTensor


class Batch(NamedTuple):
    """`feed` holds each field by name, and `examples` the indices in the dataset, which key dropout.

    `unseen[field]` names the ids past a field's classes (see `Field.names`). A multi-hot row has no room
    for those, so `missed[field]` counts them for each example of a `labels` field. For a `spans` field,
    it has an entry for each token, which `Field.untagged_spans` reads. For a `pretrained` field, it has the
    tokens' ids. Windows of a dataset come with their `backtest`.
    """

    feed: dict[str, LoDTensor]
    examples: Indices
    unseen: Mapping[str, Sequence[str]] = MappingProxyType({})
    missed: Mapping[str, Indices] = MappingProxyType({})
    backtest: Backtest | None = None


def by_example(values: list[Any], like: LoDTensor) -> list[Any]:
    """A value for each row, nested as the rows are: one entry an example."""
    for level in reversed(like.levels):
        values = [values[span] for span in level.spans()]
    return values
