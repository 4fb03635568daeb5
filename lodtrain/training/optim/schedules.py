"""Learning-rate schedules. Each is a pure function of a moment, so resuming has nothing to restore."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar, NamedTuple

from lodtrain.options import Choice, Count, NonNegative, Probability, Range, Size, option

Factor = Annotated[float, Range(0, 1, open_low=True)]


class Moment(NamedTuple):
    """A step's place in the run, in epochs from 0, and how often the rate has been cut on a plateau."""

    start: float
    end: float
    run_end: float
    cuts: int = 0


class Schedule(Choice):
    """A factor on the optimiser's learning rate."""

    follows_valid: ClassVar[bool] = False  # whether it needs the monitored score

    def at(self, moment: Moment) -> float:
        raise NotImplementedError

    def cuts_after(self, stalls: int) -> bool:
        """Whether so many epochs in a row without a better score make a plateau."""
        return False

    def check_fits(self, epochs: float) -> None:
        """Raise a UserError if a run of so many epochs is too short."""


class Constant(Schedule, type="constant"):
    """The learning rate as given."""

    def at(self, moment: Moment) -> float:
        return 1.0


class StepDecay(Schedule, type="step"):
    """Cuts the rate at regular epochs."""

    after: Count | None = option("Epochs before the first cut. Default: `every`.", default=None)
    every: Size = option("Epochs between cuts.", default=1)
    factor: Factor = option("What a cut multiplies the rate by.", default=0.5)

    def at(self, moment: Moment) -> float:
        since = int(moment.start) - (self.every if self.after is None else self.after)
        return self.factor ** max(since // self.every + 1, 0)


class Cosine(Schedule, type="cosine"):
    """Rises in a line, then falls along half a cosine until the run ends."""

    warmup: NonNegative = option("Epochs of the rise, which may be a fraction.", default=0.0)
    min_factor: Probability = option("The share of the rate that is left at the end.", default=0.0)

    def at(self, moment: Moment) -> float:
        if moment.start < self.warmup:
            return min(moment.end / self.warmup, 1.0)
        if moment.start >= moment.run_end:
            return self.min_factor
        done = (moment.start - self.warmup) / (moment.run_end - self.warmup)
        return self.min_factor + (1 - self.min_factor) * (1 + math.cos(math.pi * done)) / 2

    def check_fits(self, epochs: float) -> None:
        if self.warmup >= epochs:
            message = f"this counts epochs, and the run has only {epochs:g}. Try a fraction, such as 0.5."
            raise self.error(message, "warmup")


class Plateau(Schedule, type="plateau"):
    """Cuts the rate when the monitored score stops improving."""

    follows_valid = True

    patience: Size = option("Epochs in a row without a better score that bring a cut.", default=1)
    factor: Factor = option("What a cut multiplies the rate by.", default=0.5)
    min_factor: Probability = option("The share of the rate that cuts stop at.", default=0.0)

    def at(self, moment: Moment) -> float:
        return max(self.factor**moment.cuts, self.min_factor)

    def cuts_after(self, stalls: int) -> bool:
        return stalls > 0 and stalls % self.patience == 0
