"""The page that a finished run leaves in its folder."""

from __future__ import annotations

from typing import Any

import numpy as np

from lodtrain import reports
from lodtrain.config import dump
from lodtrain.data import Splits
from lodtrain.errors import log
from lodtrain.reports.mistakes import answering_heads, examine
from lodtrain.training.run.folder import RunFolder
from lodtrain.training.run.loop import Loop
from lodtrain.training.trainer import Trainer


@np.errstate(all="ignore")
def write_report(
    folder: RunFolder, trainer: Trainer, loop: Loop, splits: Splits, test: dict[str, Any] | None
) -> None:
    """Mistakes come from valid if there is one, so that looking at them does not spoil test."""
    network, config = trainer.network, trainer.config
    name, dataset = ("test", splits.test) if splits.valid is None else ("valid", splits.valid)
    try:
        run = reports.RunSummary(
            folder.path, dump(config), network, trainer.progress.best_step, loop.monitor, test, name
        )
        if dataset is not None and answering_heads(network):
            loop.restore_best()
            run.findings = examine(network, trainer.scope, trainer.backend, dataset, config.train.batch_size)
        reports.write(folder.report, [run])
    except Exception as error:  # whatever the cause, the model is saved and its score is still to be returned
        log.warning(f"The run is complete, but has no report: {str(error) or type(error).__name__}")
