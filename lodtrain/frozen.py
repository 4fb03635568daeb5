"""The base of the hundreds of ops and options."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar


class Frozen:
    """Subclasses are frozen dataclasses that share these methods.

    Generating them for each class, as `dataclass` does, would take a quarter of a command's start-up.
    """

    _declared: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        made: Any = dataclasses.dataclass(init=False, repr=False, eq=False)(cls)
        cls._declared = {field.name: field for field in dataclasses.fields(made)}

    def __init__(self, *values: Any, **named: Any) -> None:
        given = dict(zip(self._declared, values, strict=False), **named)
        if len(given) != len(values) + len(named) or not given.keys() <= self._declared.keys():
            raise TypeError(f"{type(self).__name__} takes each of these once: {', '.join(self._declared)}")
        for name, field in self._declared.items():
            value = given.get(name, field.default)
            if value is dataclasses.MISSING:
                if not callable(field.default_factory):
                    raise TypeError(f"{type(self).__name__} needs a value for {name!r}")
                value = field.default_factory()
            vars(self)[name] = value
        self.__post_init__()

    def __post_init__(self) -> None:
        """As a dataclass's."""

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to {name!r} of {type(self).__name__}")

    def __repr__(self) -> str:
        values = (f"{name}={getattr(self, name)!r}" for name in self._declared)
        return f"{type(self).__name__}({', '.join(values)})"
