"""What a task is: evidence that a column is its target, and the fields that it then needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar, NamedTuple

from lodtrain.advice.init.columns import Profile
from lodtrain.advice.init.draft import Draft
from lodtrain.advice.init.sample import Sample


class Strength(IntEnum):
    NONE = 0  # no config can be written
    ON_REQUEST = 1  # only if a flag asks for it
    WEAK = 2
    PLAUSIBLE = 3
    LIKELY = 4
    CLEAR = 5


class Evidence(NamedTuple):
    """`reason` is what was seen: why the task fits, or why it does not."""

    strength: Strength
    reason: str


def unfit(reason: str) -> Evidence:
    return Evidence(Strength.NONE, reason)


class Task(ABC):
    """One value of --task, for one target."""

    name: ClassVar[str]
    takes_horizon: ClassVar[bool] = False

    def __init__(self, sample: Sample, target: Profile) -> None:
        self.sample = sample
        self.layout = sample.layout
        self.target = target

    @property
    def takes_time_alone(self) -> bool:
        """Whether --time has a use where no id groups the rows."""
        return self.takes_horizon

    @abstractmethod
    def evidence(self) -> Evidence:
        """How well the sample suits this task."""

    @abstractmethod
    def write(self, draft: Draft) -> None:
        """Fill in the draft's task, fields and head."""
