"""A parameter's first values. The distributions are Fluid's, and the draws are not."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from typing import final

import numpy as np

from lodtrain.fluid.framework import Variable
from lodtrain.fluid.refusal import refuse_others
from lodtrain.lod import Array

__all__ = [
    "MSRA", "Constant", "ConstantInitializer", "MSRAInitializer", "Normal", "NormalInitializer",
    "NumpyArrayInitializer", "TruncatedNormal", "TruncatedNormalInitializer", "Uniform", "UniformInitializer",
    "Xavier", "XavierInitializer",
]  # fmt: skip
__getattr__ = refuse_others(__name__, __all__)

Shape = tuple[int, ...]


class Initializer:
    def __call__(self, variable: Variable, program_seed: int) -> Array:
        """Without a seed of its own or of the startup program, each run draws other values."""
        seed = getattr(self, "seed", 0) or program_seed
        generator = np.random.default_rng(
            [seed % 2**64, zlib.crc32(variable.name.encode())] if seed else None
        )
        return self.draw(generator, variable.shape).astype(variable.dtype)

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        raise NotImplementedError


@final
@dataclass
class Constant(Initializer):
    value: float = 0.0
    force_cpu: bool = False

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        return np.full(shape, self.value)


@final
@dataclass
class Uniform(Initializer):
    low: float = -1.0
    high: float = 1.0
    seed: int = 0

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        return generator.uniform(self.low, self.high, shape)


@dataclass
class Normal(Initializer):
    loc: float = 0.0
    scale: float = 1.0
    seed: int = 0

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        return generator.normal(self.loc, self.scale, shape)


@final
class TruncatedNormal(Normal):
    """Values further than two deviations from the mean are drawn again."""

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        values = generator.normal(size=shape)
        while (far := np.abs(values) > 2).any():
            values[far] = generator.normal(size=far.sum())
        return self.loc + self.scale * values


@final
@dataclass
class Xavier(Initializer):
    """The variance is 2 / (fan_in + fan_out)."""

    uniform: bool = True
    fan_in: int | None = None
    fan_out: int | None = None
    seed: int = 0

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        fan_in, fan_out = _fans(shape)
        variance = 2 / ((self.fan_in or fan_in) + (self.fan_out or fan_out))
        return _centred(generator, shape, variance, self.uniform)


@final
@dataclass
class MSRA(Initializer):
    """The variance is 2 / fan_in."""

    uniform: bool = True
    fan_in: int | None = None
    seed: int = 0

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        return _centred(generator, shape, 2 / (self.fan_in or _fans(shape)[0]), self.uniform)


@final
class NumpyArrayInitializer(Initializer):
    def __init__(self, value: Array) -> None:
        self.value = np.array(value)

    def draw(self, generator: np.random.Generator, shape: Shape) -> Array:
        return self.value


def _fans(shape: Shape) -> tuple[int, int]:
    if len(shape) <= 2:
        return shape[0], shape[-1]
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


def _centred(generator: np.random.Generator, shape: Shape, variance: float, uniform: bool) -> Array:
    limit = math.sqrt(3 * variance)
    return generator.uniform(-limit, limit, shape) if uniform else generator.normal(0, variance**0.5, shape)


ConstantInitializer, UniformInitializer, NormalInitializer = Constant, Uniform, Normal
TruncatedNormalInitializer, XavierInitializer, MSRAInitializer = TruncatedNormal, Xavier, MSRA
