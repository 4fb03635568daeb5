"""A report on a config and its data. Nothing is written."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lodtrain import backends
from lodtrain.advice.check.cost import measure, recording
from lodtrain.advice.check.structure import describe_fusions, describe_layers, describe_obstacles
from lodtrain.advice.check.survey import describe_fields, describe_splits
from lodtrain.errors import UserError
from lodtrain.reports.events import require_tensorboard
from lodtrain.training import Trainer, load_config, load_data
from lodtrain.training.optim.updater import NotFinite
from lodtrain.training.run.limits import check_limits


def check(path: str | Path, overrides: Sequence[str] = (), plugins: Sequence[str] = ()) -> dict[str, Any]:
    """The report as JSON data, or the UserError that training would begin with."""
    config = load_config(path, overrides, plugins)
    if config.train.tensorboard:
        require_tensorboard(config.train.where("tensorboard"))
    backend, kernels = recording(backends.select(config.device, config.threads, tf32=config.train.tf32))
    splits = load_data(config, keep=False)
    trainer = Trainer(config, splits, backend)
    network = trainer.network
    network.monitor(config.train.monitor, config.train.where("monitor"))  # refuses a score that no head has
    check_limits(trainer)
    named = {"train": trainer.dataset, "valid": splits.valid, "test": splits.test}
    datasets = {name: dataset for name, dataset in named.items() if dataset is not None}
    try:
        estimate = measure(trainer, [dataset for name, dataset in datasets.items() if name != "train"])
    except NotFinite as error:
        raise UserError(f"training would diverge at once: {error}. Lower train.optimizer.lr", path) from None
    machines = filter(None, (backend.machine, trainer.step_backend.machine))
    compiled = {kernel for machine in machines for kernel in machine.compiled}
    return {
        "backend": str(trainer.step_backend),
        "parameter_count": network.assembly.parameter_count(),
        "layers": describe_layers(network),
        "fusions": describe_fusions(network),
        "kernels": dict(sorted((kernels | dict.fromkeys(compiled, backend.kernels)).items())),
        "in_python": describe_obstacles(network) if backend.machine else [],
        "splits": describe_splits(datasets, network),
        "fields": describe_fields(datasets),
        "estimate": estimate,
    }
