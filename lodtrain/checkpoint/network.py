"""The network that a checkpoint describes."""

from __future__ import annotations

from dataclasses import replace

from lodtrain import config
from lodtrain.checkpoint.contents import Checkpoint
from lodtrain.config.plugins import require_plugins
from lodtrain.data import restore_fields
from lodtrain.data.conventions import Conventions
from lodtrain.errors import UserError, raise_together
from lodtrain.model import ModelConfig, Network


def model_config(stored: Checkpoint) -> ModelConfig:
    require_plugins(stored.config.get("plugins"), stored.path)
    sections = {key: section for key, section in stored.config.items() if key != "train"}
    options = config.parse(sections, ModelConfig, str(stored.path))
    return replace(options, data=replace(options.data, conventions=stored_conventions(stored)))


def stored_conventions(stored: Checkpoint) -> Conventions:
    return config.parse(stored.conventions, Conventions, f"{stored.path}: conventions")


def rebuild(stored: Checkpoint) -> Network:
    """Its parameters have the names and shapes of the stored ones."""
    options, where = model_config(stored), str(stored.path)
    network = Network(options, restore_fields(options.data, stored.fields, where))
    if isinstance(statistics := stored.training.get("statistics"), dict):
        network.statistics = statistics
    if isinstance(data := stored.training.get("data"), dict):
        network.trained_on = data.get("train")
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
