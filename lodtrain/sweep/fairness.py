"""Whether the trials of a search are scored alike, and are all kept from test."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lodtrain.config import differences, dump
from lodtrain.data.splits.loader import ReadTables, held_out
from lodtrain.errors import UserError, log
from lodtrain.sweep.search import Search
from lodtrain.training import Config

_SHAPE_THE_LOSS = ("loss", "quantiles", "weight")  # options of a head


def check_fairness(search: Search, monitor: str, shared: ReadTables) -> None:
    """A share is drawn with copies kept together, so it moves with how the text is cut."""
    doubts = {}
    for key, other in search.variations():
        changed = [name for name, *_ in differences(dump(search.base), dump(other))]
        moved = _moved(search, other, shared) if any(name.startswith("data.") for name in changed) else []
        if "test" in moved:
            advice = "Give data.test as a file"
            raise UserError(f"this changes which examples are test, so trials would see them. {advice}", key)
        if moved:
            doubts[key] = "this changes which examples are valid, so scores differ by chance too"
        elif monitor.endswith("loss") and any(name.endswith(_SHAPE_THE_LOSS) for name in changed):
            doubts[key] = "this changes what the loss measures. Set train.monitor to a metric"
    for key, doubt in doubts.items():
        log.warning(f"{key}: {doubt}.")


def _moved(search: Search, other: Config, shared: ReadTables) -> list[str]:
    """The splits that hold other examples than the base's."""
    with suppress(UserError):  # its trials will say so
        configs = (search.by_fold(config)[0] for config in (search.base, other))
        own, theirs = (held_out(config.data, config.seed, shared) for config in configs)
        is_same_train = (search.base.data.root, search.base.data.train) == (other.data.root, other.data.train)
        return [
            name for name in own if not (is_same_train and np.array_equal(own[name], theirs.get(name, [])))
        ]
    return []
