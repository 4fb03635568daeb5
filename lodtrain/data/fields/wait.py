"""The `wait` field: the time from each row to the next, or to the last."""

from __future__ import annotations

from typing import Literal

import numpy as np

from lodtrain.data.example import Example
from lodtrain.data.fields.collector import Collector
from lodtrain.data.fields.numeric import NumericOptions
from lodtrain.data.fields.time import TIME_COLUMN_HELP, times_of
from lodtrain.data.raw import Raw
from lodtrain.data.times import DAY, GAP, HOUR, MOMENT, are_dated
from lodtrain.options import Positive, option

SECONDS = {"seconds": 1, "minutes": 60, "hours": HOUR, "days": DAY}


class Wait(NumericOptions, type="wait"):
    """For a regressor: the time from each step to the next, or the remaining life."""

    is_timed = True

    column: int | str | list[int | str] | None = option(TIME_COLUMN_HELP, default=None)
    scale: Literal["train", "none"] = option("Standardise by train's statistics, or not.", default="train")
    transform: Literal["asinh"] | None = option("Compress long waits before scaling.", default="asinh")
    missing: Literal["skip"] = option(
        "A step with no next one is neither learned nor scored.", default="skip"
    )
    unit: Literal["seconds", "minutes", "hours", "days"] = option(
        "Of the answers and the scores, if the times are dates.", default="seconds"
    )
    until: Literal["next", "end"] = option("The next step, or the sequence's last.", default="next")
    maximum: Positive | None = option("A longer wait counts as this.", default=None)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def is_about_next_row(self) -> bool:
        return True

    def check_window(self, has_window: bool) -> None:
        if has_window:
            raise self.error("this field needs whole sequences. Remove it, or data.window")

    def collector(self, name: str, width: int | None) -> Collector:
        return _WaitCollector(name, self)


class _WaitCollector(Collector):
    def __init__(self, name: str, options: Wait) -> None:
        super().__init__(name, options.columns(name), 1, "d")
        self._options = options

    def add(self, example: Example) -> None:
        times, unit = times_of(example), self._options.unit
        if unit != "seconds" and not are_dated(times):
            raise self._options.error("the times are plain numbers, which have no unit. Remove this", "unit")
        if self._options.until == "next":
            waits = np.append(times[1:, GAP], np.nan)
        else:
            waits = times[-1, MOMENT] - times[:, MOMENT]
        self.lengths[0].append(len(times))
        self._entries.tail.frombytes(
            (waits / SECONDS[unit]).clip(max=self._options.maximum or np.inf).tobytes()
        )

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole().reshape(-1, 1)))
