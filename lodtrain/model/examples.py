"""Single examples of a batch, for a person: what each says, and what it costs."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from lodtrain.data import Batch, Field
from lodtrain.lod import LoDTensor, flatten


def example_losses(loss: LoDTensor) -> list[float]:
    """Each example's loss, summed over its rows."""
    sums = loss.rows.reshape(len(loss.rows), -1).sum(axis=1) if len(loss.rows) else np.zeros(0)
    if loss.levels:
        level = flatten(loss.levels)
        sums = np.bincount(level.owners, sums, level.count)
    return list(map(float, sums))


def example_texts(fields: Iterable[Field], batch: Batch) -> list[str]:
    """The texts among these fields, as the model reads them. Letters also spell the unknown words."""
    texts = [field for field in fields if field.options.is_text]
    by_column = {field.options.columns(field.name)[0]: field for field in texts}
    by_column |= {field.options.columns(field.name)[0]: field for field in texts if field.lod_level > 1}
    parts = [list(map(field.written, field.values(batch))) for field in by_column.values()]
    return [" | ".join(part[place] for part in parts) for place in range(len(batch.examples))]
