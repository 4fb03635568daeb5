"""The network of a forecast. It corrects a linear forecast, step by step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from lodtrain.advice.init.draft import Draft, one_or_all

_MOST_PATCHES = 28
_ENCODER, _DECODER = 16, 64  # windows overlap, so a wider encoder soon knows them by heart
_QUANTILES = [0.1, 0.5, 0.9]


def forecast_model(draft: Draft, vectors: Callable[[dict[str, Any], str], str]) -> dict[str, Any]:
    """`vectors` adds the layers that turn a field into vectors, and names them."""
    model: dict[str, Any] = {}
    (names,), length = draft.sequences, draft.data["window"]["length"]
    past = one_or_all([vectors(model, name) for name in names])
    least = math.ceil(length / _MOST_PATCHES)
    size = next((size for size in range(least, 2 * least) if not length % size), least)
    if size > 1:
        shape = {"num_filters": 2 * _ENCODER, "filter_size": size, "filter_stride": size, "padding_start": 0}
        model["patches"] = {"type": "sequence_conv", "input": past, **shape, "act": "relu"}
        draft.reasons["model.patches"] = f"the encoder reads {size} steps at a time"
    model["encoder"] = {
        "type": "basic_gru",
        "input": "patches" if size > 1 else past,
        "hidden_size": _ENCODER,
    }
    model["seasonal"] = {"type": "seasonal", "input": draft.shortcut, "seasons": draft.seasons or [1]}
    before = "value a season before" if draft.seasons else "last value"
    draft.reasons["model.seasonal"] = f"for each step ahead, the {before}"
    known = [vectors(model, name) for name in (*draft.ahead, *draft.extras)]
    inputs = ["encoder.last", "seasonal", "out.shortcut", *known]
    model["decoder"] = {"type": "basic_gru", "input": inputs, "hidden_size": _DECODER}
    head = {"type": "regressor", "target": draft.target, "shortcut": draft.shortcut, "quantiles": _QUANTILES}
    draft.reasons["model.out"] = "the network corrects the shortcut, a linear forecast. An 80% interval"
    calibrated = {"calibrate": True} if draft.data["valid"] else {}
    return model | {"out": head | calibrated | draft.head_options}
