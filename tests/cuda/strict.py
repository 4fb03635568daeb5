"""An array that, like CuPy's, will not mix with NumPy's or become one. It counts the waits it would cause.

It is stricter than CuPy: it has only the functions and methods listed here, and NumPy's functions refuse it.
"""

import operator
from collections import Counter
from types import SimpleNamespace

import numpy as np

FUNCTIONS = """abs add arange argmax clip concatenate empty empty_like equal exp expand_dims floor_divide full
    greater greater_equal isfinite isnan less less_equal log log1p logaddexp maximum minimum multiply
    not_equal ones ones_like sign sqrt square stack subtract tanh where zeros zeros_like"""
METHODS = "all any argmax astype copy cumsum fill max mean min prod repeat reshape squeeze sum transpose"
# Their results have a size or a value that the host must wait for.
WAITING_FUNCTIONS, WAITING_METHODS = "unique flatnonzero", "item tolist"
ATTRIBUTES = "T dtype itemsize ndim shape size strides"
_NOT_IN_CUPY = {"initial", "where", "mode"}

events = Counter()  # "wait", and each kernel's launches by its name


def _inside(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(map(_inside, value))
    return value.held if isinstance(value, Strict) else value


def _outside(value):
    if isinstance(value, tuple):
        return tuple(map(_outside, value))
    return Strict(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def _wrapped(function, waits=False):
    def call(*arguments, **options):
        if refused := _NOT_IN_CUPY & options.keys():
            raise TypeError(f"CuPy has no argument {refused}")
        events["wait"] += waits
        with np.errstate(all="ignore"):
            result = function(*_inside(arguments), **{key: _inside(it) for key, it in options.items()})
        return options["out"] if "out" in options else _outside(result)

    return call


def _index(key):
    """CuPy uploads an index from the host, and waits to count a mask's true entries."""
    parts = key if isinstance(key, tuple) else (key,)
    return tuple(it.held if isinstance(it, Strict) else it for it in parts)


class Strict:
    __slots__ = ("held",)
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, held):
        self.held = held

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_function__(self, function, types, arguments, options):
        return NotImplemented

    @property
    def data(self):
        return SimpleNamespace(ptr=self.held.ctypes.data if self.held.size else 0)

    def __len__(self):
        return len(self.held)

    def __iter__(self):
        return map(_outside, self.held)

    def __getitem__(self, key):
        key = _index(key)
        events["wait"] += any(getattr(it, "dtype", None) == np.bool_ for it in key)
        return _outside(self.held[key])

    def __setitem__(self, key, value):
        self.held[_index(key)] = _inside(value)


for name in ATTRIBUTES.split():
    setattr(Strict, name, property(lambda self, name=name: _outside(getattr(self.held, name))))
for name in (METHODS + " " + WAITING_METHODS).split():
    setattr(Strict, name, _wrapped(getattr(np.ndarray, name), name in WAITING_METHODS.split()))
for kind in (bool, int, float):
    setattr(Strict, f"__{kind.__name__}__", _wrapped(kind, waits=True))
for name in ["lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert"]:
    setattr(Strict, f"__{name}__", _wrapped(getattr(operator, name)))
for name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"]:
    for form in ("", "r", "i"):
        setattr(Strict, f"__{form}{name}__", _wrapped(getattr(np.ndarray, f"__{form}{name}__")))


def _empty(shape, dtype):
    """Filled with NaN or a wild index, to show a read of what was never written."""
    dtype = np.dtype(dtype)
    return Strict(np.full(shape, np.nan if dtype.kind == "f" else 99, dtype))


def _asarray(array, dtype=None, order=None):
    if isinstance(array, Strict):
        return Strict(np.asarray(array.held, dtype, order))
    return Strict(np.array(array, dtype, order=order))


def _asnumpy(array):
    events["wait"] += 1
    return array.held.copy() if isinstance(array, Strict) else np.asarray(array)


def functions():
    names = (FUNCTIONS + " " + WAITING_FUNCTIONS).split()
    made = {name: _wrapped(getattr(np, name), name in WAITING_FUNCTIONS.split()) for name in names}
    return made | {"empty": _empty, "asarray": _asarray, "asnumpy": _asnumpy}
