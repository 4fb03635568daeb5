"""What a sweep searches: a config, the options to vary, and the folds to score on."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, product
from typing import TypeAlias, TypeVar, final

from lodtrain.config import dump
from lodtrain.data.options import Fold
from lodtrain.errors import UserError
from lodtrain.sweep.axes import Axis, parse_axis
from lodtrain.training import Config, load_config

Point: TypeAlias = Mapping[str, str | float]  # a value for each axis that varies

T = TypeVar("T")

_POINTS_TO_TRY = 50


@final
class Search:
    """`base` is the config at the point to begin with."""

    def __init__(
        self, config: str, axes: Sequence[str], folds: int | None, plugins: Sequence[str] = ()
    ) -> None:
        self.folds = folds
        self._config, self._plugins = config, plugins
        self._all = list(map(parse_axis, axes))
        keys = [axis.key for axis in self._all]
        for axis in self._all:
            if keys.count(axis.key) > 1:
                raise UserError("this option is given twice. List all its values once", axis.key)
        if not self.axes and not folds:
            raise UserError("nothing varies. Give values, as in train.optimizer.lr=1e-3,1e-2, or --folds 5")
        self.begin(lambda config: None)
        self._all = [self._typed(axis, self._start) for axis in self._all]
        for key, other in self.variations():
            if _terms(other) != _terms(self.base):
                raise UserError("trials are compared on one score and the same splits. Give one value", key)
        if self.base.data.valid is None and not folds:
            raise self.base.data.error("trials are scored on valid. Set this, or give --folds", "valid")

    @property
    def axes(self) -> list[Axis]:
        return [axis for axis in self._all if axis.varies]

    @property
    def grid_size(self) -> int | None:
        """None if an axis is a range."""
        return math.prod(len(axis.choices) for axis in self.axes) or None

    def overrides(self, point: Point) -> list[str]:
        """Where the seed varies, it leaves the splits as they are."""
        given = [f"{axis.key}={point[axis.key] if axis.varies else axis.choices[0]}" for axis in self._all]
        if "seed" in point:
            own = load_config(
                self._config, [word for word in given if not word.startswith("seed=")], self._plugins
            )
            if own.data.split_seed is None:
                given.append(f"data.split_seed={own.seed}")
        return given

    def config(self, point: Point) -> Config:
        return load_config(self._config, self.overrides(point), self._plugins)

    def variations(self) -> Iterator[tuple[str, Config]]:
        """The configs that load, and that differ from `base` in one option's value."""
        for key, values in self._values().items():
            for value in values:
                if value != self._start[key]:
                    with suppress(UserError):
                        yield key, self.config({**self._start, key: value})

    def by_fold(self, config: Config) -> list[Config]:
        """The config of each of a trial's runs."""
        if not self.folds:
            return [config]
        folds = (Fold(fold=fold, of=self.folds) for fold in range(self.folds))
        return [replace(config, data=replace(config.data, valid=fold)) for fold in folds]

    def grid(self, is_shuffled: bool = False) -> Iterator[Point]:
        """A shuffled grid repeats points, and never ends."""
        choices = self._values()
        if not is_shuffled:
            yield from (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
            return
        draw = random.Random(0)
        while True:
            yield {key: draw.choice(values) for key, values in choices.items()}

    def begin(self, attempt: Callable[[Config], T]) -> T:
        """Make `base` the first config that passes. A wrong value fails its own trials, a wrong key all."""
        errors, tried = [], []
        for point in chain(islice(self.grid(), 1), islice(self.grid(is_shuffled=True), _POINTS_TO_TRY)):
            if point not in tried:
                tried.append(point)
                try:
                    self._start, self.base = point, self.config(point)
                    return attempt(self.base)
                except UserError as error:
                    errors.append(error)
        raise errors[0]

    def _values(self) -> dict[str, Sequence[str | float]]:
        """A range counts as its two ends."""
        return {key: (span.low, span.high) if span else listed for key, listed, span in self.axes}

    def _typed(self, axis: Axis, point: Point) -> Axis:
        """A range is one of whole numbers if its option takes no others."""
        if axis.range is None or axis.range.low % 1 or axis.range.high % 1:
            return axis
        try:
            self.config({**point, axis.key: axis.range.low + 0.5})
        except UserError:
            return axis._replace(range=axis.range._replace(is_whole=True))
        return axis


def _terms(config: Config) -> list[object]:
    """What all trials must share for their scores to compare."""
    data = dump(config.data)
    horizon = config.data.window and config.data.window.horizon
    return [data["valid"], data["test"], data["split_seed"], horizon, config.train.monitor]
