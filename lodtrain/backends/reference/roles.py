"""What a kernel does with each of its arrays. The compiler reads this from the twin's annotations."""

from __future__ import annotations

from enum import Flag, auto
from typing import Annotated, TypeAlias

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
