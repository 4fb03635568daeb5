"""What Python works out before each run of compiled code: sizes, levels, and arrays for the results.

Tracing follows one example. Whatever it asks of that example becomes a step of the prelude, and each answer
that decided its course becomes a guard, so the code is used only for inputs that would take the same course.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, final, runtime_checkable

# From the values so far, which begin with the run's inputs, to the next.
Getter: TypeAlias = Callable[[list[Any]], Any]


class Mismatch(Exception):
    """The code was traced for inputs of another kind."""


@runtime_checkable
class Symbolic(Protocol):
    def getter(self) -> Getter:
        """How a run finds the value. The function must not keep the example alive."""


@final
class Prelude:
    def __init__(self, inputs: Sequence[object]) -> None:
        self.example: list[Any] = list(inputs)
        self.steps: list[Getter] = []
        self._guards: set[object] = set()

    def add(self, step: Getter) -> Late:
        self.example.append(step(self.example))
        self.steps.append(step)
        return Late(self, len(self.example) - 1)

    def derive(self, function: Callable[..., Any], *arguments: object) -> Late:
        """function(*arguments), of which some are symbolic."""
        getters = [getter_of(argument) for argument in arguments]
        # A loop over the arguments would cost more than most of the functions.
        match getters:
            case []:
                return self.add(lambda known: function())
            case [only]:
                return self.add(lambda known: function(only(known)))
            case [first, second]:
                return self.add(lambda known: function(first(known), second(known)))
        return self.add(lambda known: function(*[getter(known) for getter in getters]))

    def decide(self, test: Callable[[Any, Any], object], first: object, second: object, key: object) -> bool:
        """The test's result for the example, which every run must repeat. `key` tells the same test again."""
        left, right = getter_of(first), getter_of(second)
        result = bool(test(left(self.example), right(self.example)))

        def guard(known: list[Any]) -> None:
            if test(left(known), right(known)) != result:
                raise Mismatch

        if key not in self._guards:
            self._guards.add(key)
            self.add(guard)
        return result


def getter_of(value: object) -> Getter:
    return value.getter() if isinstance(value, Symbolic) else lambda known: value


@final
class Late:
    """A value that each run's prelude gives."""

    def __init__(self, prelude: Prelude, place: int) -> None:
        self.prelude = prelude
        self.place = place

    @property
    def example(self) -> Any:
        return self.prelude.example[self.place]

    def getter(self) -> Getter:
        return operator.itemgetter(self.place)


@final
class Size:
    """factor * late + base: a whole number that differs from run to run. Comparing it makes a guard."""

    def __init__(self, late: Late, factor: int = 1, base: int = 0) -> None:
        self.late, self.factor, self.base = late, factor, base

    @property
    def example(self) -> int:
        return int(self.late.example * self.factor + self.base)

    def getter(self) -> Getter:
        place, factor, base = self.late.place, self.factor, self.base
        return self.late.getter() if (factor, base) == (1, 0) else lambda known: known[place] * factor + base

    def _derived(self, function: Callable[[int, int], int], other: Extent) -> Size:
        return Size(self.late.prelude.derive(function, self, other))

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, Size):
            return Size(self.late, self.factor, self.base + other)
        if other.late is not self.late:
            return self._derived(operator.add, other)
        factor, base = self.factor + other.factor, self.base + other.base
        return Size(self.late, factor, base) if factor else base

    def __mul__(self, other: Extent) -> Extent:
        if isinstance(other, Size):
            return self._derived(operator.mul, other)
        return Size(self.late, self.factor * other, self.base * other) if other else 0

    def __sub__(self, other: Extent) -> Extent:
        return self + other * -1

    def __rsub__(self, other: int) -> Extent:
        return self * -1 + other

    def __floordiv__(self, other: Extent) -> Extent:
        if isinstance(other, Size) or self.factor % other or self.base % other:
            return self._derived(operator.floordiv, other)
        return Size(self.late, self.factor // other, self.base // other)

    __radd__, __rmul__ = __add__, __mul__

    def _decide(self, test: Callable[[Any, Any], object], other: object) -> bool:
        if form(self) == form(other):
            return bool(test(0, 0))
        return self.late.prelude.decide(test, self, other, (test, form(self), form(other)))

    def __eq__(self, other: object) -> bool:
        return self._decide(operator.eq, other)

    def __lt__(self, other: Extent) -> bool:
        return self._decide(operator.lt, other)

    def __gt__(self, other: Extent) -> bool:
        return self._decide(operator.gt, other)

    def __le__(self, other: Extent) -> bool:
        return not self > other

    def __ge__(self, other: Extent) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self != 0

    def __int__(self) -> int:
        """This ties the code to one size, so it suits only what is rare."""
        self._decide(operator.eq, self.example)
        return self.example

    def __repr__(self) -> str:
        return str(self.example)  # it shows in the errors that the example causes


Extent: TypeAlias = int | Size


def form(extent: object) -> object:
    """What is equal for two extents if they are equal in every run. Comparing forms makes no guard."""
    return (extent.late.place, extent.factor, extent.base) if isinstance(extent, Size) else extent


def example_of(extent: Extent) -> int:
    return extent.example if isinstance(extent, Size) else extent
