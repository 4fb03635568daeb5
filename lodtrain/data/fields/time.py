"""The `time` field: where each row stands in the calendar, and how long after the row before it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lodtrain.data import times
from lodtrain.data.batch import Batch, by_example
from lodtrain.data.blocks import BLOCK, joined, pieces
from lodtrain.data.example import Example
from lodtrain.data.fields.base import FUTURE_HELP, Field, FieldOptions, is_list_of
from lodtrain.data.fields.collector import Collector
from lodtrain.data.raw import Raw
from lodtrain.data.times import DAY, GAP, MOMENT
from lodtrain.lod import Array, Levels, LoDTensor, tensor
from lodtrain.options import option

CycleName: TypeAlias = Literal["day", "week", "month", "year"]

TIME_COLUMN_HELP = "That of data.order_by. Either is the other's default."
_YEAR = 365.2425 * DAY
_THURSDAY = 3  # the first day of 1970


def _waves(phase: Array) -> Array:
    angles = 2 * np.pi * phase[:, None] * [1, 2]
    return np.hstack([np.sin(angles), np.cos(angles)])


def _in_month(rows: Array) -> Array:
    day = times.days(rows)
    month = day.astype("datetime64[M]")
    start, end = month.astype(day.dtype), (month + 1).astype(day.dtype)
    return _waves((day - start) / (end - start))


class _Cycle(NamedTuple):
    seconds: float
    features: Callable[[Array], Array]
    width: int = 4


_CYCLES = {
    "day": _Cycle(DAY, lambda rows: _waves(times.local(rows) % DAY / DAY)),
    "week": _Cycle(7 * DAY, lambda rows: np.eye(7)[(times.days(rows).astype(np.int64) + _THURSDAY) % 7], 7),
    "month": _Cycle(_YEAR / 12, _in_month),
    "year": _Cycle(_YEAR, lambda rows: _waves(times.local(rows) % _YEAR / _YEAR)),
}


def usual_cycles(rows: Array) -> list[str]:
    """Those that the times go through twice, and in several steps. Fewer would only tell dates apart."""
    if not times.are_dated(rows):
        return []
    moments = np.unique(rows[:, MOMENT])
    step, span = np.median(np.diff(moments)) if len(moments) > 1 else 0, np.ptp(moments)
    fitting = (name for name in ("day", "week", "year") if 2 * step < _CYCLES[name].seconds <= span / 2)
    return list(fitting)


class Duration(NamedTuple):
    """A duration d becomes (log(1 + d / unit) - mean) / std."""

    unit: float
    mean: float
    std: float

    @classmethod
    def fit(cls, durations: Array, quantile: float, least_std: float) -> Duration:
        known = durations[durations >= 0]
        unit = float(np.quantile(known[known > 0], quantile)) if known.any() else 1.0
        logs = np.log1p(known / unit) if len(known) else np.zeros(1)
        return cls(unit, float(logs.mean()), max(float(logs.std()), least_std))

    def scaled(self, durations: Array) -> Array:
        return np.nan_to_num((np.log1p(durations / self.unit) - self.mean) / self.std)[:, None]


class Clock(NamedTuple):
    """What train decided."""

    cycles: list[str]
    is_dated: bool
    gap: Duration
    age: Duration

    def stored(self) -> dict[str, Any]:
        return self._asdict() | {"gap": list(self.gap), "age": list(self.age)}


class Time(FieldOptions, type="time"):
    """The calendar at each step, and the gap since the step before."""

    is_timed = True

    column: int | str | list[int | str] | None = option(TIME_COLUMN_HELP, default=None)
    calendar: list[CycleName] | None = option(
        "The cycles to place a date in. Default: of day, week and year, those that train covers twice.",
        default=None,
    )
    age: bool = option("Add the time since the sequence's first step.", default=False)
    future: bool = option(f"{FUTURE_HELP} When predicting, its times are generated.", default=False)

    @property
    def lod_level(self) -> int:
        return 1

    @property
    def in_future(self) -> bool:
        return self.future

    @property
    def streams(self) -> bool:
        return False

    def check_window(self, has_window: bool) -> None:
        if has_window and self.age:
            raise self.error("a window does not know where its series began. Remove this", "age")

    def collector(self, name: str, width: int | None) -> TimeCollector:
        return TimeCollector(name, self.columns(name), 1, "d")

    def fit(self, name: str, train: Sequence[Raw]) -> Clock:
        values = train[0].values
        sample = slice(None, None, len(values.rows) // BLOCK + 1)
        rows, is_dated = values.rows[sample], times.are_dated(values.rows)
        if self.calendar and not is_dated:
            advice = "Remove this, or set data.date_format, as in unix or '%Y%m%d'"
            raise self.error(f"the times are plain numbers, which have no calendar. {advice}", "calendar")
        cycles = usual_cycles(rows) if self.calendar is None else list(dict.fromkeys(self.calendar))
        # Gaps span orders of magnitude. Where nearly all are equal, a rare one must not become huge.
        gap = Duration.fit(rows[:, GAP], quantile=0.05, least_std=1.0)
        age = Duration.fit(_ages(next(pieces(values))), quantile=0.5, least_std=0.1)
        return Clock(list(cycles), is_dated, gap, age)

    def extend(self, former: Field, fitted: Clock, is_target: bool) -> Clock | None:
        """The former weights expect the former features."""
        if not isinstance(former, TimeField) or former.fitted.is_dated != fitted.is_dated:
            return None
        return former.fitted if self.calendar in (None, former.fitted.cycles) else None

    def restore(self, stored: Mapping[str, Any]) -> Clock | None:
        cycles, durations = stored.get("cycles"), [stored.get("gap", []), stored.get("age", [])]
        if not isinstance(cycles, list) or not all(cycle in list(_CYCLES) for cycle in cycles):
            return None
        if not all(is_list_of(own, float) and len(own) == 3 and min(own[::2]) > 0 for own in durations):
            return None
        return Clock(cycles, bool(stored.get("is_dated")), *map(Duration._make, durations))

    def field(self, name: str, fitted: Clock, steps: int | None) -> TimeField:
        return TimeField(name, self, fitted, steps)


def times_of(example: Example) -> Array:
    if example.times is None:
        raise ValueError("this is not a time for each step. If a row is a step, set data.group_by")
    return example.times


class TimeCollector(Collector):
    def add(self, example: Example) -> None:
        rows = times_of(example)
        self.lengths[0].append(len(rows))
        self._entries.tail.frombytes(rows.tobytes())

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole().reshape(-1, times.WIDTH)))


def _ages(values: LoDTensor) -> Array:
    moments, level = values.rows[:, MOMENT], values.levels[0]
    ages: Array = moments - moments[level.offsets[level.owners]]
    return ages


class TimeField(Field):
    """A row holds each cycle's features, then the gap, then any age."""

    options: Time
    fitted: Clock
    dtype = "float32"

    @property
    def width(self) -> int:
        return sum(_CYCLES[name].width for name in self.fitted.cycles) + 1 + self.options.age

    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        if len(raw.values.rows) and times.are_dated(raw.values.rows) != self.fitted.is_dated:
            trained = "dates" if self.fitted.is_dated else "numbers"
            raise self.options.error(f"train's times are {trained}, and these are not. Write them alike")
        return joined(map(self._encode, pieces(raw.values))), []

    def _encode(self, values: LoDTensor) -> LoDTensor:
        parts = [_CYCLES[name].features(values.rows) for name in self.fitted.cycles]
        parts.append(self.fitted.gap.scaled(values.rows[:, GAP]))
        if self.options.age:
            parts.append(self.fitted.age.scaled(_ages(values)))
        return tensor(np.hstack(parts, dtype=np.float32), values.levels)

    def values(self, batch: Batch) -> list[Any]:
        return by_example(batch.feed[self.name].rows.tolist(), batch.feed[self.name])

    def caption(self, value: Any) -> str:
        return f"{self.name}: {len(value):,} times"

    def export_metadata(self) -> dict[str, Any]:
        durations = {"gap": self.fitted.gap._asdict(), "age": self.options.age and self.fitted.age._asdict()}
        return super().export_metadata() | {"calendar": self.fitted.cycles, **durations}

    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        features = tensor(generator.uniform(-1, 1, (count, self.width)).astype(np.float32), levels)
        return features, features
