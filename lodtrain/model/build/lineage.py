"""What each variable is computed from, traced through the graph by the reach of its ops.

This decides whether a model may predict the next token, and whether it can read a sequence in chunks.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from lodtrain.errors import UserError, Where
from lodtrain.graph import Node, Origin, Variable

Kind: TypeAlias = Literal["ahead", "summary", "uncarried"]


class Dependency(NamedTuple):
    """A layer's use of other steps of an example than the current one.

    ahead      a row depends on later steps
    summary    one row stands for the example; repeated along a sequence, that is `ahead`
    uncarried  the result needs earlier steps, and the layer keeps no state from one chunk to the next
    """

    kind: Kind
    fields: frozenset[str]  # what the layer was reading
    reason: str  # completes "this layer ..."
    where: Where

    def error(self, consequence: str) -> UserError:
        return UserError(f"this layer {self.reason}, {consequence}", self.where)


class Lineage(NamedTuple):
    fields: frozenset[str] = frozenset()
    along: frozenset[str] = frozenset()  # the sequence fields whose steps the rows follow
    dependencies: tuple[Dependency, ...] = ()

    def find(self, *kinds: Kind, field: str | None = None) -> Dependency | None:
        """The first dependency of these kinds, on one field or on any."""
        for dependency in self.dependencies:
            if dependency.kind in kinds and (field is None or field in dependency.fields):
                return dependency
        return None


def trace(
    nodes: Sequence[Node], sources: Mapping[Variable, Lineage], carrying: Collection[Origin]
) -> Mapping[Variable, Lineage]:
    """Every variable's lineage. `carrying` are the layers that keep a state from one chunk to the next."""
    lineages = defaultdict(Lineage, sources)
    for node in nodes:
        inputs = {place: variable for place, variable in enumerate(node.inputs) if variable}
        attended = _merged([lineages[inputs.pop(place)] for place in node.op.attended])
        followed = _merged([lineages[variable] for variable in inputs.values()])
        inherited = [*followed.dependencies, *attended.dependencies]
        if attended.fields:
            reason = "reads a whole sequence at each step"
            inherited.append(Dependency("ahead", attended.fields, reason, node.layer.where))
        # At a deeper LoD level, an op stays inside one step of the example.
        crosses_steps = node.op.reach != "row" and any(x.lod_level == 1 for x in inputs.values())
        for output in node.outputs:
            dependencies = list(inherited)
            if output.lod_level:
                dependencies = [_repeated(dependency) for dependency in dependencies]
            if crosses_steps:
                dependencies += (
                    Dependency(kind, followed.fields, node.op.reach_note or reason, node.layer.where)
                    for kind, reason in _own_dependencies(node, output, node.layer in carrying)
                )
            along = frozenset() if crosses_steps and not output.lod_level else followed.along
            fields = followed.fields | attended.fields
            lineages[output] = Lineage(fields, along, tuple(dict.fromkeys(dependencies)))
    return lineages


def _own_dependencies(node: Node, output: Variable, carries: bool) -> Iterator[tuple[Kind, str]]:
    is_whole = node.op.reach == "whole"
    if not output.lod_level:
        yield "summary", "sums up the whole sequence"
    if is_whole and output.lod_level:
        yield "ahead", "reads the whole sequence for each row"
    elif is_whole:
        yield "uncarried", "sums up the whole sequence"
    elif len(node.layer.path) > 1:
        yield "uncarried", "keeps its state inside another layer"
    elif not carries:
        yield "uncarried", "keeps no state from one chunk to the next"


def _repeated(dependency: Dependency) -> Dependency:
    return dependency._replace(kind="ahead") if dependency.kind == "summary" else dependency


def _merged(lineages: Iterable[Lineage]) -> Lineage:
    merged = Lineage()
    for fields, along, dependencies in lineages:
        merged = Lineage(merged.fields | fields, merged.along | along, merged.dependencies + dependencies)
    return merged
