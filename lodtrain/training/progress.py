"""How far a run has come. With the tensors, this is all that resuming needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, final


@final
@dataclasses.dataclass
class Progress:
    """A checkpoint stores these under the same names in `training`."""

    step: int = 0  # updates made
    epoch: int = 1  # the epoch of the latest step
    batch: int = 0  # steps made in that epoch
    loss_sums: list[float] = dataclasses.field(default_factory=list)  # over those steps, for each head
    loss_counts: list[int] = dataclasses.field(default_factory=list)
    first_loss: float = 0.0  # the loss of step 1
    scored_step: int = 0  # the step of the latest line of metrics
    lines: int = 0  # in metrics.jsonl
    best_step: int = 0
    best_epoch: int = 0
    best_score: float | None = None
    # Only whole epochs count below, so that stopping at max_steps and going on changes no parameter.
    best_whole_score: float | None = None
    stalls: int = 0  # epochs in a row without a better score
    cuts: int = 0  # times that a plateau has lowered the learning rate

    @classmethod
    def from_stored(cls, training: Mapping[str, Any]) -> Progress:
        """Raises ValueError if an entry is missing or of another type."""
        values: dict[str, Any] = {}
        for name, default in dataclasses.asdict(cls()).items():
            values[name] = training.get(name)
            expected = (float | None) if default is None else type(default)
            if not isinstance(values[name], expected):
                raise ValueError(f"{name!r} is missing from its training state, or of another type")
        return cls(**values)

    def mark_best(self, score: float | None) -> None:
        """Note that the latest step gave the best model."""
        self.best_score, self.best_step, self.best_epoch = score, self.step, self.epoch
