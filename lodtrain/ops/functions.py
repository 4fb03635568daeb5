"""Functions of one or two operands, entry by entry, with their slopes.

They are written in NumPy's arithmetic, so one line serves every backend and the compiled form.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from lodtrain.backends import Backend
from lodtrain.lod import Array

_FAR = 40.0  # the normal density is 0 from here on, also in float64


class Unary(NamedTuple):
    """y = value(backend, x). From y's gradient d, that of x is gradient(backend, x, y, d)."""

    value: Callable[[Backend, Array], Any]
    gradient: Callable[[Backend, Array, Array, Array], Any]


class Binary(NamedTuple):
    """z = value(xp, x, y). From z's gradient d, x's is left(x, y, z, d), and y's is right(...)."""

    value: Callable[[Any, Array, Array], Any]
    left: Callable[[Array, Array, Array, Array], Any]
    right: Callable[[Array, Array, Array, Array], Any]


def _normal_cdf(backend: Backend, x: Array) -> Array:
    return backend.compute(backend.normal_cdf, x.shape, x, x)


def _gelu_gradient(backend: Backend, x: Array, y: Array, d: Array) -> Any:
    size = backend.xp.minimum(abs(x), _FAR)  # whose square cannot overflow
    density = backend.xp.exp(size * size * -0.5) * (2 * math.pi) ** -0.5
    return d * (_normal_cdf(backend, x) + x * density)


UNARY = {
    "abs": Unary(lambda on, x: abs(x), lambda on, x, y, d: d * on.xp.sign(x)),
    "exp": Unary(lambda on, x: on.xp.exp(x), lambda on, x, y, d: d * y),
    "gelu": Unary(lambda on, x: x * _normal_cdf(on, x), _gelu_gradient),
    "log": Unary(lambda on, x: on.xp.log(x), lambda on, x, y, d: d / x),
    "softplus": Unary(lambda on, x: on.xp.logaddexp(x, 0.0), lambda on, x, y, d: d * on.xp.exp(x - y)),
    "sqrt": Unary(lambda on, x: on.xp.sqrt(x), lambda on, x, y, d: d * 0.5 / y),
}

# Where max or min has a tie, y gets the gradient, as in Fluid.
BINARY = {
    "add": Binary(lambda xp, x, y: x + y, lambda x, y, z, d: d, lambda x, y, z, d: d),
    "sub": Binary(lambda xp, x, y: x - y, lambda x, y, z, d: d, lambda x, y, z, d: -d),
    "mul": Binary(lambda xp, x, y: x * y, lambda x, y, z, d: d * y, lambda x, y, z, d: d * x),
    "div": Binary(lambda xp, x, y: x / y, lambda x, y, z, d: d / y, lambda x, y, z, d: -(d / y) * z),
    "max": Binary(
        lambda xp, x, y: xp.maximum(x, y), lambda x, y, z, d: d * (x > y), lambda x, y, z, d: d - d * (x > y)
    ),
    "min": Binary(
        lambda xp, x, y: xp.minimum(x, y), lambda x, y, z, d: d * (y > x), lambda x, y, z, d: d - d * (y > x)
    ),
}
