"""Typed options, declared once. The config schema, its errors and the reference all follow from them.

An option's type is one of: int, float, bool, str, Path, None, a Literal, list[T], dict[str, T],
an Options class, a union of these, or any of them Annotated with a Range.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    TypeVar,
    Union,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from lodtrain.errors import UserError, Where
from lodtrain.frozen import Frozen

T = TypeVar("T")

REQUIRED: Any = dataclasses.MISSING


class Range(NamedTuple):
    """Bounds on a number, inclusive unless marked open. No range admits NaN or infinity."""

    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    open_high: bool = False

    def admits(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        below = value < self.high if self.open_high else value <= self.high
        return above and below and abs(value) != math.inf

    def __str__(self) -> str:
        low = f"{'above' if self.open_low else 'at least'} {self.low:g}"
        high = f"{'below' if self.open_high else 'at most'} {self.high:g}"
        bounds = [text for text, bound in ((low, self.low), (high, self.high)) if math.isfinite(bound)]
        return " and ".join(bounds) or "finite"


UNBOUNDED = Range()

Size = Annotated[int, Range(1)]
Count = Annotated[int, Range(0)]
Positive = Annotated[float, Range(0, open_low=True)]
NonNegative = Annotated[float, Range(0)]
Probability = Annotated[float, Range(0, 1, open_high=True)]
Share = Annotated[float, Range(0, 1, open_low=True, open_high=True)]

_TRAINING_ONLY = "training only"
# This wraps the type of an option that has no effect on what a trained model computes.
TrainingOnly = Annotated[T, _TRAINING_ONLY]


class Form(NamedTuple):
    """One member of a union, with what `Annotated` says of it."""

    hint: Any
    bounds: Range
    training_only: bool

    @property
    def origin(self) -> Any:
        """The hint without its arguments, as `list` for `list[str]`."""
        return get_origin(self.hint) or self.hint

    @property
    def arguments(self) -> tuple[Any, ...]:
        return get_args(self.hint)


def forms(hint: Any, bounds: Range = UNBOUNDED, training_only: bool = False) -> list[Form]:
    """The alternatives that a type hint allows, however its unions and annotations are nested."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        bounds = next((note for note in reversed(notes) if isinstance(note, Range)), bounds)
        return forms(inner, bounds, training_only or _TRAINING_ONLY in notes)
    if get_origin(hint) in (Union, UnionType):
        return [form for member in get_args(hint) for form in forms(member, bounds, training_only)]
    return [Form(hint, bounds, training_only)]


def option(help: str, *, default: Any = REQUIRED) -> Any:
    """Declare an option with its line in the reference."""
    if isinstance(default, list | dict):
        return dataclasses.field(default_factory=default.copy, metadata={"help": help})
    return dataclasses.field(default=default, metadata={"help": help})


class Declaration(NamedTuple):
    """One option of a class: its attribute, type, default (or REQUIRED) and help."""

    attribute: str
    hint: Any
    default: Any
    help: str

    @property
    def training_only(self) -> bool:
        return any(form.training_only for form in forms(self.hint))


class WrittenNumber(NamedTuple):
    """An option that an error can name as the likely cause, where the fault shows only in its effect."""

    where: Where
    value: float

    def __str__(self) -> str:
        return f"{self.where.key} is {self.value:,}"


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(option, dataclasses.field))
class _Record(Frozen):
    """Tells type checkers what `Frozen` makes of its subclasses."""


class Options(_Record):
    """A mapping in a config. Subclasses are frozen dataclasses whose fields are made with `option`.

    A trailing underscore keeps a Python keyword usable as a key: `else_` is written `else`.
    """

    # The place of each key that the user wrote, and under "" that of the mapping itself.
    places: Mapping[str, Where] = dataclasses.field(default_factory=dict)

    def check(self) -> None:
        """Raise `self.error(...)` if options that are each valid do not go together."""

    def where(self, key: str = "") -> Where:
        return self.places.get(key) or self.places.get("", Where())

    def error(self, message: str, key: str = "") -> UserError:
        return UserError(message, self.where(key))

    def written_numbers(self, kind: type[int | float]) -> list[WrittenNumber]:
        """The numbers of one type that the user wrote here or further in, the largest first."""
        found = (number for number in _numbers(self, self.where()) if type(number.value) is kind)
        return sorted(found, key=lambda number: -abs(number.value))

    def __repr__(self) -> str:
        declared = declarations(type(self))
        values = (f"{key}={getattr(self, option.attribute)!r}" for key, option in declared.items())
        return f"{type(self).__name__}({', '.join(values)})"


class Choice(Options):
    """Options chosen by a `type` key. A direct subclass starts a family, which the rest join by name:

    class Optimizer(Choice): ...
    class Adam(Optimizer, type="adam"): ...
    """

    members: ClassVar[dict[str, type[Any]]]
    type_name: ClassVar[str]
    # Members that are chosen by having their name as a key, in place of `type`: {like: encoder}.
    keyed: ClassVar[bool] = False

    @classmethod
    def is_short_form(cls, text: str) -> bool:
        """Whether a text, in place of the mapping, is the value of this keyed member's key."""
        return False

    def __init_subclass__(cls, type: str | None = None) -> None:
        super().__init_subclass__()
        if Choice in cls.__bases__:
            cls.members = {}
        if type is not None:
            cls.type_name = type
            cls.members[type] = cls


def _numbers(value: object, where: Where) -> Iterator[WrittenNumber]:
    match value:
        case int() | float():
            yield WrittenNumber(where, value)
        case dict():
            for name, entry in value.items():
                yield from _numbers(entry, where._replace(key=f"{where.key}.{name}"))
        case Options():
            for key, declared in declarations(type(value)).items():
                if key in value.places:
                    yield from _numbers(getattr(value, declared.attribute), value.where(key))


def declarations(schema: type[Options]) -> dict[str, Declaration]:
    """A class's options, by the key that a config uses."""
    return _declarations(cast(type, schema))  # mypy takes a dataclass's class for unhashable


@cache
def _declarations(schema: type) -> dict[str, Declaration]:
    hints = get_type_hints(schema, include_extras=True)
    return {
        field.name.removesuffix("_"): Declaration(
            field.name,
            hints[field.name],
            field.default if field.default_factory is dataclasses.MISSING else field.default_factory(),
            field.metadata["help"],
        )
        for field in dataclasses.fields(schema)
        if "help" in field.metadata
    }
