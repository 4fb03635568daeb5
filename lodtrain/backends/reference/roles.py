"""What a kernel does with each of its arrays. The compiler reads this from the twin's annotations."""

from __future__ import annotations

from enum import Flag, auto
from functools import cache
from typing import Annotated, Any, TypeAlias, get_args, get_type_hints

from lodtrain.lod import Array


class Role(Flag):
    READ = 0
    WRITTEN = auto()
    ROWWISE = auto()  # row n of the results needs only row n of this
    CACHE = auto()  # the kernel keeps results here from one run to the next


Rows: TypeAlias = Annotated[Array, Role.ROWWISE]
Out: TypeAlias = Annotated[Array, Role.WRITTEN]
OutRows: TypeAlias = Annotated[Array, Role.WRITTEN | Role.ROWWISE]
Cache: TypeAlias = Annotated[Array, Role.CACHE]


@cache
def declared_roles(owner: Any) -> dict[str, Role]:
    """Of a function's arguments, or a class's fields."""
    hints = get_type_hints(owner, include_extras=True)
    return {name: _role(hint) for name, hint in hints.items() if name != "return"}


def _role(hint: object) -> Role:
    return hint if isinstance(hint, Role) else next(filter(None, map(_role, get_args(hint))), Role.READ)
