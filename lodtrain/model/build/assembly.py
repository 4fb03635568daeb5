"""One Program built from a config, with all that is needed to feed it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Protocol, TypeAlias, final

import numpy as np

from lodtrain.data import Batch, Field
from lodtrain.data.windows import Window
from lodtrain.errors import Where
from lodtrain.graph import Origin, Program, Spec, Variable
from lodtrain.lod import Array, LoDTensor, tensor
from lodtrain.model.build.lineage import Dependency, Lineage, trace

if TYPE_CHECKING:
    from lodtrain.graph.onnx import Graph, Padded

Feed: TypeAlias = dict[str, LoDTensor]
# What the layers carry from one chunk of each sequence to the next: host arrays with a row a sequence.
State: TypeAlias = dict[str, Array]

_EXAMPLES, _FRESH = "@examples", "@fresh"


class Feeder(Protocol):
    """What an Assembly knows of a head: it derives further inputs from its target."""

    @property
    def field(self) -> Field: ...

    def extend_feed(self, batch: Batch, feed: Feed) -> None: ...


class Derivation(Protocol):
    """An input that the host computes from a field's whole sequences, and an exported graph likewise."""

    @property
    def field(self) -> Field: ...

    @property
    def where(self) -> Where: ...

    def __call__(self, values: LoDTensor) -> LoDTensor: ...

    def export(self, graph: Graph, values: Padded) -> Padded: ...


@final
class _DerivingFeed(Feed):
    """Computes a derived input when a plan asks for it, so that the other plans pay nothing."""

    def __init__(self, feed: Feed, derivations: Mapping[str, Derivation]) -> None:
        super().__init__(feed)
        self._derivations = derivations

    def __missing__(self, name: str) -> LoDTensor:
        derivation = self._derivations[name]
        return self.setdefault(name, derivation(self[derivation.field.name]))


@final
class Assembly:
    """With `carrying`, each run continues the sequences of the run before, from a fed State."""

    def __init__(
        self,
        program: Program,
        fields: Mapping[str, Field],
        stream: bool,
        carrying: bool,
        window: Window | None = None,
    ) -> None:
        self.program = program
        self.fields = fields
        self.stream = stream  # whether the data is one long sequence
        self.window = window
        self.carrying = carrying
        self.heads: dict[str, Feeder] = {}
        self.carried: dict[Variable, Variable] = {}  # a fed state, and its value after the run
        self.tables: dict[Variable, Field] = {}  # an embedding table, and the field whose vocabulary it has
        self.derivations: dict[str, Derivation] = {}  # by the name of the input
        self.stateful: set[Origin] = set()  # the layers that can carry their state
        program.example_keys = self.fed(_EXAMPLES, 1, "int64")
        self.fresh = self.fed(_FRESH, 1)  # 1 in a sequence's first chunk, and 0 after it
        self.inputs = {
            name: self.fed(name, field.width, field.dtype, field.lod_level) for name, field in fields.items()
        }

    def fed(self, name: str, width: int, dtype: str = "float32", lod_level: int = 0) -> Variable:
        """The input called `name`. One that a head derives from a field is named `<field>@<anything>`."""
        known = self.program.variables.get(name)
        return known or self.program.add_variable(name, Spec((-1, width), dtype, lod_level), True)

    def derive(self, name: str, derivation: Derivation, width: int, dtype: str, lod_level: int) -> Variable:
        fed = self.fed(f"{derivation.field.name}@{name}", width, dtype, lod_level)
        self.derivations[fed.name] = derivation
        return fed

    def with_derived(self, feed: Feed) -> Feed:
        return _DerivingFeed(feed, self.derivations) if self.derivations else feed

    def field_of(self, fed: Variable) -> Field | None:
        """The field that an input is, or that a head derives it from."""
        return None if fed.is_parameter else self.fields.get(fed.name.partition("@")[0])

    def lineages(self) -> Mapping[Variable, Lineage]:
        """Of the variables that have been built so far."""
        sources = {}
        for variable in self.program.variables.values():
            if field := self.field_of(variable):
                own = frozenset([field.name])
                is_sequence = field.lod_level and variable is self.inputs[field.name]
                sources[variable] = Lineage(own, own if is_sequence else frozenset())
                if derivation := self.derivations.get(variable.name):
                    whole = Dependency(
                        "ahead", own, "reads whole sequences for its shortcut", derivation.where
                    )
                    sources[variable] = Lineage(own, dependencies=(whole,))
        return trace(self.program.nodes, sources, self.stateful)

    def check_chunkable(self, variables: Iterable[Variable], advice: str) -> None:
        """Raise a UserError unless reading a sequence in chunks gives these variables their true values."""
        lineages = self.lineages()
        for lineage in map(lineages.__getitem__, variables):
            if dependency := lineage.find("ahead", "uncarried"):
                raise dependency.error(f"so the model cannot read a sequence in chunks. {advice}")
            for name in sorted(lineage.fields):
                if not (options := self.fields[name].options).streams:
                    raise options.error(f"this field needs the whole sequence, not chunks. {advice}")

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
            for fed in self.carried:
                feed[fed.name] = tensor(
                    state[fed.name] if state else np.zeros((count, fed.width), np.float32)
                )
        return self.with_derived(feed)

    def parameter_count(self) -> int:
        return sum(math.prod(parameter.shape) for parameter in self.program.parameters())
