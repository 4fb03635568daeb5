"""A layer's state on its way from one chunk of a sequence to the next."""

from __future__ import annotations

from typing import final

from lodtrain import layers
from lodtrain.graph import Variable
from lodtrain.model.build.assembly import Assembly


@final
class Carry:
    """A state with one row a sequence. Start from `initial` (None means zeros), and `keep` the last value."""

    def __init__(self, assembly: Assembly, fed: Variable | None, start: Variable | None) -> None:
        self._assembly, self._fed = assembly, fed
        self.initial = fed or start
        if fed and start:
            self.initial = layers.elementwise_add(fed, layers.elementwise_mul(start, assembly.fresh))

    def keep(self, last: Variable) -> None:
        if self._fed:
            self._assembly.carried[self._fed] = last
