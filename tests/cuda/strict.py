"""An array that, like CuPy's, will not mix with NumPy's or become one. It counts the calls it would cause.

It is stricter than CuPy: it has only the functions and methods listed here, and NumPy's functions refuse it.
"""

import operator
from collections import Counter
from types import SimpleNamespace

import numpy as np

FUNCTIONS = """abs add arange argmax ascontiguousarray clip concatenate divide einsum empty empty_like equal
    exp expand_dims floor_divide full greater greater_equal isfinite isnan less less_equal log log1p logaddexp
    maximum minimum multiply not_equal ones ones_like sign sqrt square stack subtract tanh where zeros
    zeros_like"""
METHODS = "all any argmax astype copy cumsum fill max mean min prod repeat reshape squeeze sum transpose"
# Their results have a size or a value that the host must wait for.
WAITING_FUNCTIONS, WAITING_METHODS = "unique flatnonzero", "item tolist"
ATTRIBUTES = "T dtype itemsize ndim shape size strides"
_MAY_VIEW = {"ascontiguousarray", "astype", "expand_dims", "reshape", "squeeze", "transpose"}
_NOT_IN_CUPY = {"initial", "where", "mode"}

events = Counter()  # "wait", "gemm", "upload", and each kernel's or array operation's calls by its name
calls = Counter()  # all that the GPU is asked to do, by kind
_faults = []


def reset():
    events.clear(), calls.clear(), _faults.clear()


def fail(message):
    """A fault in a kernel. It spoils all later calls."""
    _faults.append(message)
    raise RuntimeError(message)


def count(kind, name):
    if _faults:
        raise RuntimeError(_faults[0])
    calls[kind] += 1
    events[name] += 1


def _is_view(result, source):
    return (
        isinstance(result, np.ndarray) and isinstance(source, np.ndarray) and _owner(result) is _owner(source)
    )


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


class Pointer:
    """As CuPy's MemoryPointer: an address within an allocation."""

    def __init__(self, owner, offset):
        self.owner, self.offset = owner, offset
        self.mem = SimpleNamespace(ptr=owner.ctypes.data)
        self.ptr = self.mem.ptr + offset if owner.size else 0

    def __add__(self, offset):
        assert self.ptr, "CuPy refuses to add to a null pointer"
        return Pointer(self.owner, self.offset + offset)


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
        if function.__name__ not in _MAY_VIEW or not _is_view(result, _inside(arguments[0])):
            count("array operations", f"cupy.{function.__name__}")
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
        owner = _owner(self.held)
        return Pointer(owner, self.held.ctypes.data - owner.ctypes.data)

    def __len__(self):
        return len(self.held)

    def __iter__(self):
        return map(_outside, self.held)

    def __getitem__(self, key):
        key = _index(key)
        events["wait"] += any(getattr(it, "dtype", None) == np.bool_ for it in key)
        if any(isinstance(it, np.ndarray | list) for it in key):
            count("array operations", "cupy.take")
        return _outside(self.held[key])

    def __setitem__(self, key, value):
        count("array operations", "cupy.copyto")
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
    return Strict(np.full(shape, np.nan if dtype.kind == "f" else 255 if dtype == np.uint8 else 99, dtype))


def _ndarray(shape, dtype, memptr, strides=None):
    """NumPy refuses a view that leaves its allocation."""
    if 0 in shape:
        return Strict(np.empty(shape, dtype))
    return Strict(np.ndarray(shape, dtype, memptr.owner, memptr.offset, strides))


def _asarray(array, dtype=None, order=None):
    if isinstance(array, Strict):
        result = np.asarray(array.held, dtype, order)
        if result is not array.held:
            count("array operations", "cupy.copy")
        return Strict(result)
    count("copies", "upload")
    return Strict(np.array(array, dtype, order=order))


def _asnumpy(array):
    count("copies", "wait")
    return array.held.copy() if isinstance(array, Strict) else np.asarray(array)


def functions():
    names = (FUNCTIONS + " " + WAITING_FUNCTIONS).split()
    made = {name: _wrapped(getattr(np, name), name in WAITING_FUNCTIONS.split()) for name in names}
    return made | {"empty": _empty, "ndarray": _ndarray, "asarray": _asarray, "asnumpy": _asnumpy}
