"""The network that a checkpoint describes."""

from __future__ import annotations

from lodtrain import config
from lodtrain.checkpoint.contents import Checkpoint
from lodtrain.data import restore_fields
from lodtrain.errors import UserError, raise_together
from lodtrain.model import ModelConfig, Network


def rebuild(stored: Checkpoint) -> Network:
    """Its parameters have the names and shapes of the stored ones."""
    where = str(stored.path)
    options = config.parse(
        {key: it for key, it in stored.config.items() if key != "train"}, ModelConfig, where
    )
    network = Network(options, restore_fields(options.data, stored.fields, where))
    if isinstance(statistics := stored.training.get("statistics"), dict):
        network.statistics = statistics
    needed = {parameter.name: parameter.shape for parameter in network.parameters()}
    held = {name: array.shape for name, array in stored.parameters.items()}
    raise_together(
        UserError(
            f"parameter {name!r} is {held.get(name, 'absent')} in the file, "
            f"and {needed.get(name, 'absent')} in the model that its config describes",
            where,
        )
        for name in needed | held
        if needed.get(name) != held.get(name)
    )
    return network
