"""What a sweep searches: a config, the options to vary, and the folds to score on."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import TypeAlias, final

from lodtrain.data.options import Fold
from lodtrain.errors import UserError
from lodtrain.sweep.axes import Axis, parse_axis
from lodtrain.training import Config, load_config

Point: TypeAlias = Mapping[str, str | float]  # a value for each axis that varies

_SHARED = ("data.valid", "data.test", "data.split_seed", "train.monitor")  # or scores would not compare
_POINTS_TO_TRY = 50


@final
class Search:
    """`base` is the config at the first point that loads."""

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
            if axis.varies and any(f"{axis.key}.".startswith(f"{key}.") for key in _SHARED):
                raise UserError(
                    "trials are compared on one score and the same splits. Give one value", axis.key
                )
        if not self.axes and not folds:
            raise UserError("nothing varies. Give values, as in train.optimizer.lr=1e-3,1e-2, or --folds 5")
        point, self.base = self._first_that_loads()
        self._all = [self._typed(axis, point) for axis in self._all]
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
        return [f"{axis.key}={point[axis.key] if axis.varies else axis.choices[0]}" for axis in self._all]

    def config(self, point: Point) -> Config:
        """Where the seed varies, it leaves the splits as they are."""
        overrides = self.overrides(point)
        config = load_config(self._config, overrides, self._plugins)
        if "seed" in point and config.data.split_seed is None:
            own = [override for override in overrides if not override.startswith("seed=")]
            seed = load_config(self._config, own, self._plugins).seed
            config = replace(config, data=replace(config.data, split_seed=seed))
        return config

    def by_fold(self, config: Config) -> list[Config]:
        """The config of each of a trial's runs."""
        if not self.folds:
            return [config]
        folds = (Fold(fold=fold, of=self.folds) for fold in range(self.folds))
        return [replace(config, data=replace(config.data, valid=fold)) for fold in folds]

    def grid(self, is_shuffled: bool = False) -> Iterator[Point]:
        """A range counts as its two ends. A shuffled grid repeats points, and never ends."""
        choices: dict[str, Sequence[str | float]] = {
            key: (span.low, span.high) if span else listed for key, listed, span in self.axes
        }
        if not is_shuffled:
            yield from (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
            return
        draw = random.Random(0)
        while True:
            yield {key: draw.choice(values) for key, values in choices.items()}

    def _first_that_loads(self) -> tuple[Point, Config]:
        """A value that is wrong fails its own trials. A key that is wrong would fail them all."""
        errors = []
        for point in (next(self.grid()), *islice(self.grid(is_shuffled=True), _POINTS_TO_TRY)):
            try:
                return point, self.config(point)
            except UserError as error:
                errors.append(error)
        raise errors[0]

    def _typed(self, axis: Axis, point: Point) -> Axis:
        """A range is one of whole numbers if its option takes no others."""
        if axis.range is None or axis.range.low % 1 or axis.range.high % 1:
            return axis
        try:
            self.config({**point, axis.key: axis.range.low + 0.5})
        except UserError:
            return axis._replace(range=axis.range._replace(is_whole=True))
        return axis
