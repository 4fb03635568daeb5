"""What the field types of floats share: reading them, and their way to a model's scale and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from lodtrain.data.batch import Batch, by_example
from lodtrain.data.blocks import blocks, joined, pieces
from lodtrain.data.example import Column, Example
from lodtrain.data.fields.base import Field, FieldOptions, is_list_of
from lodtrain.data.fields.collector import Collector
from lodtrain.data.numbers import LARGEST
from lodtrain.data.raw import Raw
from lodtrain.errors import UserError, log
from lodtrain.lod import Array, Levels, LoDTensor, tensor
from lodtrain.options import option

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

_HARMLESS_ROUNDING, _FAR = 1e-3, 4  # in standard deviations


class _Transform(NamedTuple):
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    onnx_forward: str
    onnx_inverse: str

    @property
    def bound(self) -> float:
        """Beyond this, the inverse overflows float32."""
        return float(self.forward(np.array(LARGEST)))


_TRANSFORMS = {
    "asinh": _Transform(np.arcsinh, np.sinh, "Asinh", "Sinh"),
    "log": _Transform(np.log, np.exp, "Log", "Exp"),
}


class Moments(NamedTuple):
    """Each channel's mean and standard deviation in train, after the field's transform."""

    mean: Array
    std: Array

    def stored(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist()}


def usable_std(std: Array, mean: Array, flat: Array | float = 1.0) -> Array:
    """A constant channel gets the scale `flat`, also where rounding leaves it a trace of spread."""
    return np.where(std > 1e-10 * np.abs(mean), std, flat)


class NumericOptions(FieldOptions):
    """A field of floats."""

    scale: Literal["train", "none", "example", "window"] = option(
        "Standardise by the statistics of train, of each series, of each window's past, or not at all.",
        default="train",
    )
    transform: Literal["asinh", "log"] | None = option(
        "Compress large values before scaling. log needs them above 0.", default=None
    )
    missing: Literal["previous", "mean", "zero", "skip"] | None = option(
        "What fills a missing value; a target may skip it. Default: an error, but `previous` for a ? in a "
        ".ts file.",
        default=None,
    )

    @property
    def has_gaps(self) -> bool:
        return self.missing == "skip"

    @property
    def fills_gaps(self) -> bool:
        return self.missing not in (None, "skip")

    def check(self) -> None:
        if self.column == []:
            raise self.error("name at least one column", "column")
        if self.transform == "log" and self.missing == "zero":
            raise self.error("0 has no logarithm. Use transform: asinh, or another fill", "missing")

    def transformed(self, rows: Array) -> Array:
        return _TRANSFORMS[self.transform].forward(rows) if self.transform else rows

    def untransformed(self, rows: Array) -> Array:
        if not self.transform:
            return rows
        transform = _TRANSFORMS[self.transform]
        return transform.inverse(np.clip(rows, -transform.bound, transform.bound))

    def fit(self, name: str, train: Sequence[Raw]) -> Moments:
        def parts() -> Iterator[Array]:
            return (self.transformed(block) for raw in train for block in blocks(raw.values.rows))

        count = np.sum([np.count_nonzero(~np.isnan(part), axis=0) for part in parts()], axis=0)
        if not count.all():
            raise self.error(f"a column of {name!r} has no value anywhere in train. Remove that column")
        mean = sum(np.nansum(part, axis=0) for part in parts()) / count
        variance = sum(np.nansum(np.square(part - mean), axis=0) for part in parts()) / count
        return Moments(mean, usable_std(np.sqrt(variance), mean))

    def extend(self, former: Field, fitted: Moments, is_target: bool) -> Moments | None:
        """The former weights expect the former scale."""
        if not isinstance(former, NumericField) or former.width != len(fitted.mean):
            return None
        is_alike = (former.options.transform, former.options.scale) == (self.transform, self.scale)
        if not is_alike:
            return None
        mean, std = former.fitted
        distance = (np.abs(fitted.mean - mean) / std).max()
        if former.is_standardised and distance > _FAR:
            log.warning(
                f"{self.where()}: train's mean is {distance:,.0f} standard deviations from the former "
                "model's, whose normaliser is kept. If this is another quantity, give the field another name."
            )
        return former.fitted

    def restore(self, stored: Mapping[str, Any]) -> Moments | None:
        mean, std = stored.get("mean", []), stored.get("std", [])
        if not (is_list_of(mean, float) and is_list_of(std, float)) or len(mean) != len(std):
            return None
        moments = Moments(np.array(mean), np.array(std))
        return moments if np.isfinite(moments).all() and (moments.std > 0).all() else None

    def field(self, name: str, fitted: Moments, steps: int | None) -> NumericField:
        return NumericField(name, self, fitted, steps)


class NumericCollector(Collector):
    """Joins the field's columns side by side. A subclass says which steps a cell holds."""

    fills: str  # the values of `missing` to suggest

    def __init__(self, name: str, options: NumericOptions, width: int | None) -> None:
        super().__init__(name, options.columns(name), options.lod_level, "d")
        self._may_miss = options.missing is not None
        self._needs_positive = options.transform == "log"
        self._width = width
        self._values = self._entries.tail

    def block(self, example: Example, column: Column) -> Array:
        """One column's values, as (steps, channels)."""
        raise NotImplementedError

    def add(self, example: Example) -> None:
        parts = [self.block(example, column) for column in self.columns]
        if len({len(part) for part in parts}) > 1:
            pairs = zip(self.columns, parts, strict=True)
            sizes = ", ".join(f"{column!r} {len(part)}" for column, part in pairs)
            raise UserError(f"the columns of {self.name!r} differ in length: {sizes}", example.where)
        for column, part in zip(self.columns, parts, strict=True) if self._needs_positive else ():
            if (wrong := (part <= 0).any(axis=1)).any():
                problem = f"{np.nanmin(part[wrong.argmax()]):g} has no logarithm"
                advice = f"Correct it, or train with data.fields.{self.name}.transform=asinh"
                raise self._error(f"{problem}. {advice}", column, example.place(int(wrong.argmax())))
        rows = parts[0] if len(parts) == 1 else np.hstack(parts)
        if len(rows):
            self._width = self._width or rows.shape[1]
            if rows.shape[1] != self._width or not self._width:
                raise ValueError(f"{rows.shape[1]} values a row, but {self.name!r} has {self._width or 1}")
        if self.lengths:
            self.lengths[0].append(len(rows))
        self._values.frombytes(rows.tobytes())

    def _read(self, steps: Any, example: Example, column: Column) -> Array:
        """Each step is a number, or a list with one for each channel."""
        reader = example.reading.numbers(column, self.columns)
        reader.enter(example.where, example.header.decimal)
        rows: list[Any] = []
        try:
            for step in steps:
                is_vector = isinstance(step, (list, tuple, np.ndarray))
                rows.append(list(map(reader.read, step)) if is_vector else reader.read(step))
        except ValueError as error:
            raise self._error(error, column, example.place(len(rows))) from None
        try:
            block = np.array(rows, np.float64).reshape(len(rows), -1 if rows else 1)
        except ValueError:
            raise ValueError("its steps do not all hold the same number of values") from None
        if not self._may_miss and np.isnan(block).any():
            raise self._error(
                f"a number is missing. Fill it in, or set data.fields.{self.name}.missing to {self.fills}",
                column,
                example.place(int(np.isnan(block).any(axis=1).argmax())),
            )
        return block

    def finish(self) -> Raw:
        return Raw(self._tensor(self._entries.whole().reshape(-1, self._width or len(self.columns))))


class NumericField(Field):
    """Rows are float32, on the model's scale."""

    options: NumericOptions
    fitted: Moments
    dtype = "float32"

    @property
    def width(self) -> int:
        return len(self.fitted.mean)

    @property
    def channel_names(self) -> list[str]:
        """Its columns, unless one of them holds several channels."""
        columns = self.options.columns(self.name)
        numbered = [f"{self.name}.{channel + 1}" for channel in range(self.width)]
        return list(map(str, columns)) if len(columns) == self.width else numbered

    @property
    def is_invertible(self) -> bool:
        """Whether `unscale` gives back the column's own units."""
        return True

    @property
    def is_standardised(self) -> bool:
        return self.options.scale == "train"

    def encode(self, raw: Raw) -> tuple[LoDTensor, list[str]]:
        return joined(map(self._encode, pieces(raw.values))), []

    def _encode(self, values: LoDTensor) -> LoDTensor:
        return tensor(self.scale(values).astype(np.float32), values.levels)

    def scale(self, values: LoDTensor) -> Array:
        """Transformed, filled, and under `scale: train` standardised, as float64."""
        rows = self.options.transformed(values.rows)
        if np.isnan(rows).any() and not self.options.has_gaps:
            rows = self._filled(rows, values.levels)
        if not self.is_standardised:
            return rows
        scaled: Array = (rows - self.fitted.mean) / self.fitted.std
        return scaled.clip(-LARGEST, LARGEST)

    def filled(self, values: LoDTensor) -> LoDTensor:
        """As they were read, but for the gaps that `missing` fills."""
        rows = values.rows
        if (gaps := np.isnan(rows)).any():
            rows = np.where(gaps, self.unscale(self.scale(values)), rows)
        return tensor(rows, values.levels)

    def _filled(self, rows: Array, levels: Levels) -> Array:
        return np.where(np.isnan(rows), self._fill, rows)

    @property
    def _fill(self) -> Array:
        """Each channel's value for a gap, after the transform."""
        return np.zeros(self.width) if self.options.missing == "zero" else self.fitted.mean

    def unscale(self, rows: Array) -> Array:
        """Rows of shape (..., width) in the column's own units, as float64."""
        rows = np.asarray(rows, np.float64)
        if self.is_standardised:
            rows = rows * self.fitted.std + self.fitted.mean
        return self.options.untransformed(rows)

    def in_own_units(self, rows: Array, feed: Mapping[str, LoDTensor]) -> Array:
        """As `unscale`, for rows that run along this field's in a batch."""
        return self.unscale(rows)

    def spreads(self, feed: Mapping[str, LoDTensor]) -> Array | None:
        """If rows differ in scale: each one's unit, in train's standard deviations."""
        return None

    def numbers(self, rows: Array) -> list[Any]:
        """Each row as a number, or as a list if the field is wider than one. A gap is None."""
        rows = np.where(gaps, np.array(None), rows) if (gaps := np.isnan(rows)).any() else rows
        return list((rows[:, 0] if self.width == 1 else rows).tolist())

    def values(self, batch: Batch) -> list[Any]:
        fed = batch.feed[self.name]
        return by_example(self.numbers(self.in_own_units(fed.rows, batch.feed)), fed)

    def export(self, graph: Graph, x: Padded) -> Padded:
        transform = self.options.transform
        name = graph(_TRANSFORMS[transform].onnx_forward, x.name) if transform else x.name
        if self.is_standardised:
            # What float32 drops from the mean matters where the spread is small beside it, as in dates.
            mean, std = self.fitted
            rounded = mean.astype(np.float32)
            name = graph("Div", graph("Sub", graph("Sub", name, rounded), mean - rounded), std)
        return x.holding(name)

    def export_metadata(self) -> dict[str, Any]:
        return super().export_metadata() | {"fill": self.options.untransformed(self._fill).tolist()}

    def export_warnings(self) -> list[str]:
        if self.options.scale == "none":  # the engine rounds such values in the same way
            return []
        mean, std = self.fitted
        rounding = np.spacing(np.abs(mean).astype(np.float32)) / 2 / std
        typical = self.options.untransformed(mean)
        return [
            f"{self.options.where()}: an exported model takes and gives float32, which rounds values near "
            f"{typical[channel]:.7g} by up to {rounding[channel]:.2g} times their spread, so its answers "
            "can differ from predict's. Subtract a constant from the column, and train again."
            for channel in np.flatnonzero(rounding > _HARMLESS_ROUNDING)
        ]

    def export_unscale(self, graph: Graph, name: str) -> str:
        """`unscale`, in an exported graph."""
        if self.is_standardised:
            name = graph("Add", graph("Mul", name, self.fitted.std), self.fitted.mean)
        if self.options.transform:
            transform = _TRANSFORMS[self.options.transform]
            name = graph(transform.onnx_inverse, graph("Clip", name, -transform.bound, transform.bound))
        return name

    def sample(
        self, count: int, levels: Levels, generator: np.random.Generator
    ) -> tuple[LoDTensor, LoDTensor]:
        rows = generator.normal(*self.fitted, (count, self.width))
        given = self.options.untransformed(rows).clip(-LARGEST, LARGEST).astype(np.float32)
        fed, _ = self.finish(self._encode(tensor(given.astype(np.float64), levels)))
        return tensor(given, levels), fed
