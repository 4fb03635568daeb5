"""What a variable was computed from. This decides whether a model may predict the next token, or stream."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from lodtrain.errors import UserError, Where


class Reach(NamedTuple):
    """A layer's use of other rows of a sequence than the current one.

    ahead      a row depends on later rows
    summary    one row stands for the sequence; repeated along it again, that is `ahead`
    uncarried  it uses earlier rows, but keeps no state from one chunk to the next
    """

    kind: Literal["ahead", "summary", "uncarried"]
    level: int  # the LoD level of those sequences: 1 for whole examples
    fields: frozenset[str]  # what the layer was reading
    reason: str  # completes "this layer ..."
    where: Where

    def error(self, consequence: str) -> UserError:
        return UserError(f"this layer {self.reason}, {consequence}", self.where)


class Lineage(NamedTuple):
    fields: frozenset[str] = frozenset()
    along: frozenset[str] = frozenset()  # the sequence fields whose steps the rows follow
    reaches: tuple[Reach, ...] = ()

    def merged(self, other: Lineage) -> Lineage:
        reaches = tuple(dict.fromkeys(self.reaches + other.reaches))
        return Lineage(self.fields | other.fields, self.along | other.along, reaches)

    def at_level(self, level: int) -> Lineage:
        """The lineage of a result with so many LoD levels."""
        reaches = tuple(
            it._replace(kind="ahead") if it.kind == "summary" and it.level <= level else it
            for it in self.reaches
        )
        return Lineage(self.fields, self.along if level else frozenset(), reaches)

    def find(self, *kinds: str, fields: Iterable[str] | None = None) -> Reach | None:
        """The first reach of these kinds over whole examples, if need be in one of the given fields."""
        wanted = self.fields if fields is None else frozenset(fields)
        found = (it for it in self.reaches if it.kind in kinds and it.level == 1 and it.fields & wanted)
        return next(found, None)
