"""What the user says about the data."""

from __future__ import annotations

from typing import NamedTuple


class Flags(NamedTuple):
    """The options of `lodtrain init` that settle what it would otherwise guess."""

    target: str | None = None
    task: str | None = None
    ids: tuple[str, ...] = ()
    time: str | tuple[str, ...] | None = None
    horizon: int | None = None
    pretrained: str | None = None
    sheet: str | None = None

    @property
    def times(self) -> tuple[str, ...]:
        return (self.time,) if isinstance(self.time, str) else self.time or ()

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.target, *self.ids, *self.times) if name is not None]

    @property
    def asks_for_steps(self) -> bool:
        """Whether they say that a row is a step of a sequence."""
        return bool(self.ids or self.time or self.horizon) or self.task in ("forecast", "next")
