"""One Program built from a config, with all that is needed to feed it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias, final

import numpy as np

from lodtrain.data import Batch, Field
from lodtrain.graph import Program, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.model.build.lineage import Lineage

if TYPE_CHECKING:
    from lodtrain.model.heads.base import Head

Feed: TypeAlias = dict[str, LoDTensor]
# What the layers carry from one chunk of each sequence to the next: host arrays with a row a sequence.
State: TypeAlias = dict[str, Array]

_EXAMPLES, _FRESH = "@examples", "@fresh"


@final
class Assembly:
    """With `carrying`, each run continues the sequences of the run before, from a fed State."""

    def __init__(self, program: Program, fields: Mapping[str, Field], stream: bool, carrying: bool) -> None:
        self.program = program
        self.fields = fields
        self.stream = stream  # whether the data is one
        self.carrying = carrying
        self.heads: dict[str, Head] = {}
        self.carried: dict[Variable, Variable] = {}  # a fed state, and its value after the run
        self.tables: dict[Variable, Field] = {}  # an embedding table, and the field whose vocabulary it has
        self.lineage: dict[Variable, Lineage] = {}
        program.example_keys = self.fed(_EXAMPLES, 1, "int64")
        self.fresh = self.fed(_FRESH, 1)  # 1 in a sequence's first chunk, and 0 after it
        self.inputs = {name: self.fed(name, it.width, it.dtype, it.lod_level) for name, it in fields.items()}
        for name, variable in self.inputs.items():
            own = frozenset([name])
            self.lineage[variable] = Lineage(own, own).at_level(variable.lod_level or 0)

    def fed(self, name: str, width: int, dtype: str = "float32", lod_level: int = 0) -> Variable:
        """The input called `name`. One that a head derives from a field is named `<field>@<anything>`."""
        known = self.program.variables.get(name)
        return known or self.program.add_variable(name, Spec((-1, width), dtype, lod_level), True)

    def feed(self, batch: Batch, state: State | None = None) -> Feed:
        feed = dict(batch.feed)
        feed[_EXAMPLES] = tensor(batch.examples[:, None])
        for name, unseen in batch.unseen.items():
            if unseen and self.fields[name].dtype == "int64":
                # All classes that train lacks become the one id past the last.
                ids = np.minimum(feed[name].rows, len(self.fields[name].vocabulary))
                feed[name] = tensor(ids, feed[name].levels)
        for head in self.heads.values():
            if head.field.name in batch.feed:
                head.extend_feed(batch, feed)
        if self.carried:
            count = len(batch.examples)
            feed[_FRESH] = tensor(np.full((count, 1), not state, np.float32))
            for it in self.carried:
                feed[it.name] = tensor(state[it.name] if state else np.zeros((count, it.width), np.float32))
        return feed

    def parameter_count(self) -> int:
        return sum(math.prod(parameter.shape) for parameter in self.program.parameters())
