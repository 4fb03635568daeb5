"""What init writes where whole series of numbers have one class or number each."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.sample import Sample
from lodtrain.data.cells import split_series

_LEARNABLE_STEPS = 32  # about as far as a recurrent layer learns to look from a few examples
_WIDEST_STRIDE = 4
_FILTERS = 32
_ENOUGH_TO_SHARE = 1000  # examples; a tenth of fewer is too little to judge the network by
_FEWEST_BATCHES, _SMALLEST_BATCH = 16, 8


def adapt(draft: Draft, sample: Sample) -> None:
    """Give the head a shortcut over the longest series, unless it has one, and suit valid to that."""
    if draft.answers != "example" or draft.head not in ("classifier", "regressor"):
        return
    _measure(draft, sample)
    # A few amounts beside a log's events have no shape for kernels to find.
    signals = [
        name
        for name, steps in draft.series_steps.items()
        if [name] in draft.sequences or steps > _LEARNABLE_STEPS
    ]
    if draft.shortcut or not signals:
        return
    draft.shortcut = max(signals, key=draft.series_steps.__getitem__)
    draft.reasons["model.out"] = "the shortcut is a linear model over fixed kernels, beside the network"
    sees_all = draft.sequences == [[draft.shortcut]] and not draft.extras
    is_few = draft.size < _ENOUGH_TO_SHARE and not sample.is_partial
    if sees_all and is_few and "window" not in draft.data:  # windows overlap, so leaving one out tells little
        reason = "few examples: the shortcut learns from all, and answers alone. 0.2 mixes the network in"
        draft.set_data("valid", None, reason)


def batch_size(draft: Draft, usual: int) -> int:
    """A few series in one or two batches would leave the network too few steps to learn in."""
    return min(max(draft.size // _FEWEST_BATCHES, _SMALLEST_BATCH), usual)


def _measure(draft: Draft, sample: Sample) -> None:
    columns = {column.column: column for column in sample.columns}
    for name in (name for names in draft.sequences for name in names):
        if (field := draft.fields[name])["type"] != "series":
            continue
        if "window" in draft.data:
            lengths = [draft.data["window"]["length"]]
        elif "group_by" in draft.data:
            lengths = sample.layout.sizes.tolist()
        else:
            lengths = _lengths(columns[field.get("column", name)])
        draft.series_steps[name] = max(round(np.median(lengths)), 1)


def _lengths(column: Profile) -> list[int]:
    cells = (split_series(cell) if isinstance(cell, str) else cell for cell in column.cells)
    return [len(cell) if isinstance(cell, list | np.ndarray) else 0 for cell in cells]


def shortened(draft: Draft, model: dict[str, Any], names: list[str], inputs: list[str]) -> list[str]:
    """Put strided convolutions after the `inputs` of the fields `names`, if these are long series."""
    steps = max(draft.series_steps.get(name, 0) for name in names)
    suffix, number = f"_{names[0]}" if len(draft.sequences) > 1 else "", 0
    while steps > _LEARNABLE_STEPS:
        stride, number = min(math.ceil(steps / _LEARNABLE_STEPS), _WIDEST_STRIDE), number + 1
        name, fewer = f"conv{suffix}_{number}", math.ceil(steps / stride)
        model[name] = {
            "type": "sequence_conv",
            "input": inputs[0] if len(inputs) == 1 else inputs,
            "num_filters": _FILTERS,
            "filter_size": 2 * stride + 1,
            "filter_stride": stride,
            "act": "relu",
        }
        draft.reasons[f"model.{name}"] = f"{steps:,} steps become {fewer:,}, for the encoder to span"
        inputs, steps = [name], fewer
    return inputs
