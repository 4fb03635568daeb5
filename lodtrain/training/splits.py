"""The splits of a run, under the fields that it starts with."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lodtrain.checkpoint import Checkpoint
from lodtrain.checkpoint.network import stored_conventions
from lodtrain.data import Splits, load_splits, restore_fields
from lodtrain.training.options import Config
from lodtrain.training.warm_start import inherited_fields


def load_data(config: Config, resumed: Checkpoint | None = None, keep: bool = True) -> Splits:
    """Without `keep`, the cache gains nothing."""
    options = replace(config.data, conventions=stored_conventions(resumed)) if resumed else config.data
    if config.train.init_from is None:
        return load_splits(options, config.seed, keep=keep)
    if resumed is None:
        return load_splits(options, config.seed, partial(inherited_fields, config), keep)
    # The model that the run started from may be gone.
    fields = restore_fields(options, resumed.fields, resumed.path)
    return load_splits(options, config.seed, lambda _: fields, keep)
