"""Arrays that hold no values: slicing one gives a view, and computing with one records a kernel."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Protocol, final

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from lodtrain.backends.reference.rowwise import FUNCTIONS
from lodtrain.graph.compile.prelude import Extent, Getter, Late, Size, form
from lodtrain.lod import Array

Shape = tuple[Extent, ...]


class Recorder(Protocol):
    def record(self, kernel: str, *arguments: Any) -> None: ...


@final
@dataclass(eq=False)
class Storage:
    """A block of memory. Without a `home`, it is planned into the arena for as long as it is needed."""

    size: Extent
    dtype: np.dtype[Any]
    home: Array | Late | None = None
    is_parameter: bool = False


@final
@dataclass(frozen=True, eq=False)
class Buffer(NDArrayOperatorsMixin):
    """A view of a storage. It has as much of NumPy's interface as the ops that lower use."""

    recorder: Recorder
    storage: Storage
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape  # in entries
    offset: Extent = 0
    sequences: Extent | None = None  # in a loop: the view has a row for each of so many sequences

    @classmethod
    def new(
        cls, recorder: Recorder, shape: Shape, dtype: DTypeLike, home: Array | Late | None = None
    ) -> Buffer:
        storage = Storage(_product(shape), np.dtype(dtype), home)
        return cls(recorder, storage, storage.dtype, tuple(shape), _packed_strides(shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return _product(self.shape)

    @property
    def T(self) -> Buffer:
        return replace(self, shape=self.shape[::-1], strides=self.strides[::-1])

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, _packed_strides(self.shape), strict=True)
        return all(form(size) == 1 or form(own) == form(packed) for size, own, packed in axes)

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its storage, in order."""
        return self.is_contiguous and form(self.size) == form(self.storage.size) and self.sequences is None

    def getter(self) -> Getter:
        assert isinstance(self.storage.home, Late) and self.is_whole, "only inputs have values before a run"
        return self.storage.home.getter()

    def __getitem__(self, key: Any) -> Buffer:
        shape: list[Extent] = []
        strides: list[Extent] = []
        offset, axes = self.offset, iter(zip(self.shape, self.strides, strict=True))
        for part in () if key is Ellipsis else key if isinstance(key, tuple) else (key,):
            size, stride = (1, 1) if part is None else next(axes)
            if isinstance(part, int):
                offset += stride * _from_start(part, size)
                continue
            start, stop = (0, 1) if part is None else _bounds(part, size)
            offset += stride * start
            shape.append(stop - start)
            strides.append(stride)
        for size, stride in axes:
            shape.append(size)
            strides.append(stride)
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def __iter__(self) -> Iterator[Buffer]:
        return (self[place] for place in range(int(self.shape[0])))

    def reshape(self, *sizes: Any) -> Buffer:
        shape = tuple(sizes[0] if isinstance(sizes[0], tuple) else sizes)
        if -1 in map(form, shape):
            rest = _product([size for size in shape if form(size) != -1])
            assert not isinstance(rest, Size)
            shape = tuple(self.size // rest if form(size) == -1 else size for size in shape)
        if list(map(form, shape)) == list(map(form, self.shape)):
            return self
        packed = self if self.is_contiguous else self.copy()
        return replace(packed, shape=shape, strides=_packed_strides(shape))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Buffer:
        assert self.dtype == dtype, "no kernel converts"
        return self.copy() if copy else self

    def copy(self) -> Buffer:
        copied = Buffer.new(self.recorder, self.shape, self.dtype)
        copied[...] = self
        return copied

    def fill(self, value: float) -> None:
        self[...] = value

    def __setitem__(self, key: Any, value: Buffer | float) -> None:
        out = self[key]
        if self.dtype == np.int64:  # ids are only copied or cleared, which their halves as floats are too
            assert isinstance(value, Buffer) or value == 0
            out, value = out._as_floats(), value._as_floats() if isinstance(value, Buffer) else 0
        out._compute(np.positive, [value])

    def _as_floats(self) -> Buffer:
        strides = tuple(2 * stride for stride in self.strides)
        halves = replace(self, dtype=np.dtype(np.float32), offset=2 * self.offset)
        return replace(halves, shape=(*self.shape, 2), strides=(*strides, 1)).reshape(-1, 2)

    def sum(self, axis: int | tuple[int, ...], keepdims: bool = False) -> Buffer:
        """Over the last axis, the first axis of a matrix, or both."""
        axes = {place % self.ndim for place in (axis if isinstance(axis, tuple) else (axis,))}
        sums = (
            self.reshape(-1, 1) if self.ndim == 1 else self.reshape(_product(self.shape[:-1]), self.shape[-1])
        )
        if self.ndim - 1 in axes and form(sums.shape[1]) != 1:
            rows, sums = sums, Buffer.new(self.recorder, (sums.shape[0], 1), self.dtype)
            self.recorder.record("row_sums", rows, sums)
        if 0 in axes:
            rows, sums = sums, Buffer.new(self.recorder, sums.shape[1:], self.dtype)
            self.recorder.record("column_sums", rows, sums)
        kept = [
            1 if place in axes else size
            for place, size in enumerate(self.shape)
            if keepdims or place not in axes
        ]
        return sums.reshape(tuple(kept) or (1,))

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc not in FUNCTIONS or options.keys() - {"out"}:
            return NotImplemented
        shapes = [value.shape[::-1] for value in inputs if isinstance(value, Buffer)]
        shape = tuple(_broadcast(sizes) for sizes in zip_longest(*shapes, fillvalue=1))[::-1]
        (out,) = options.get("out") or [Buffer.new(self.recorder, shape, self.dtype)]
        out._compute(ufunc, inputs)
        return out

    def _compute(self, ufunc: np.ufunc, inputs: Sequence[Buffer | float]) -> None:
        """The kernel takes matrices, so a vector becomes one, and a stack is one or takes a call each."""
        if self.ndim == 1:
            key = (slice(None), None) if isinstance(self.shape[0], Size) else None
            self[key]._compute(ufunc, [x[key] if isinstance(x, Buffer) else x for x in inputs])
        elif self.ndim > 2 and self.is_contiguous and not any(isinstance(x, Buffer) for x in inputs):
            self.reshape(_product(self.shape[:-1]), self.shape[-1])._compute(ufunc, inputs)
        elif self.ndim > 2:
            for place, matrix in enumerate(self):
                matrix._compute(ufunc, [_layer(x, self.ndim, place) for x in inputs])
        else:
            self.recorder.record("elementwise", FUNCTIONS.index(ufunc), *[*inputs, None][:2], self)


def _layer(value: Buffer | float, rank: int, place: int) -> Buffer | float:
    if not isinstance(value, Buffer) or value.ndim < rank:
        return value
    return value[0 if form(value.shape[0]) == 1 else place]


def _product(sizes: Sequence[Extent]) -> Extent:
    product: Extent = math.prod(sizes)
    return product


def _packed_strides(shape: Shape) -> Shape:
    return tuple(_product(shape[axis + 1 :]) for axis in range(len(shape)))


def _from_start(place: Extent, size: Extent) -> Extent:
    return size + place if isinstance(place, int) and place < 0 else place


def _bounds(part: slice, size: Extent) -> tuple[Extent, Extent]:
    """Unlike NumPy's, a slice must lie within its axis."""
    assert part.step is None
    start, stop = (0 if part.start is None else part.start), (size if part.stop is None else part.stop)
    return _from_start(start, size), _from_start(stop, size)


def _broadcast(sizes: Sequence[Extent]) -> Extent:
    first, *others = [size for size in sizes if form(size) != 1] or [1]
    if any(other != first for other in others):
        raise ValueError(f"arrays of the sizes {sizes} cannot be combined entry by entry")
    return first
