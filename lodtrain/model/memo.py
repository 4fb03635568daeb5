"""Results that training does not change, so that scoring valid again need not compute them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import final

import numpy as np

from lodtrain.backends import Backend
from lodtrain.data import Batch
from lodtrain.graph import Runner, Scope, Variable
from lodtrain.lod import tensor
from lodtrain.model.build.assembly import Assembly, Feed


@final
class Memo:
    """Holds variables that have one row an example, for one dataset of `count` examples."""

    def __init__(
        self, assembly: Assembly, backend: Backend, variables: Sequence[Variable], count: int
    ) -> None:
        self.variables = variables
        self._runner = Runner(assembly.program, backend, variables)
        self._rows = {variable: np.empty((count, variable.width), np.float32) for variable in variables}
        self._is_known = np.zeros(count, bool)

    def extend_feed(self, batch: Batch, feed: Feed, scope: Scope) -> None:
        if not self._is_known[batch.examples].all():
            values, _ = self._runner(feed, scope)
            for variable, rows in self._rows.items():
                rows[batch.examples] = self._runner.backend.to_host(values[variable].rows)
            self._is_known[batch.examples] = True
        feed.update({variable.name: tensor(rows[batch.examples]) for variable, rows in self._rows.items()})
