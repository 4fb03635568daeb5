"""Compiling a step: whatever does not depend on a memory moves out of the loop."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from typing import final

from lodtrain.graph import Node, Program, Variable
from lodtrain.graph.plan import Plan, optimize, sources
from lodtrain.ops.elementwise import Arithmetic
from lodtrain.ops.linear import Linear


class Kind(Enum):
    """What a variable in a step varies with."""

    CONSTANT = auto()  # nothing: a parameter, or what follows from parameters and constants
    STATIC = auto()  # the sequence: a vector for each, or another sequence to attend to
    ROW = auto()  # the current row, so that it can be computed for all rows at once
    LOOP = auto()  # a memory


@final
class Step:
    """The sub-program that a Recurrent op owns.

    It is cut from `program`, where it was built from node `start` on, with `rows` standing for the current
    row and `memories` for their previous values. What can run before the loop is left there.
    """

    def __init__(
        self,
        program: Program,
        start: int,
        rows: Sequence[Variable],
        memories: Sequence[Variable],
        output: Variable,
        nexts: Sequence[Variable],
    ) -> None:
        self.memories, self.output, self.nexts = memories, output, nexts
        self.nodes: list[Node] = []
        self._program = program
        self._kinds = dict.fromkeys(rows, Kind.ROW) | dict.fromkeys(memories, Kind.LOOP)

        varying: set[Variable | None] = {*rows, *memories}
        built, program.nodes = program.nodes[start:], program.nodes[:start]
        inner = []
        for node in built:
            if varying.isdisjoint(node.inputs):
                self._place(node)
            else:
                varying.update(node.outputs)
                inner.append(node)
        for node in optimize(inner, [output, *nexts]):
            self._place(node)
        self.inputs = [source for source in sources(self.nodes, [output, *nexts]) if source not in memories]

    def kind(self, variable: Variable) -> Kind:
        return self._kinds.get(variable, Kind.CONSTANT if variable.is_constant else Kind.STATIC)

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.nodes, [self.output, *self.nexts], [*self.memories, *self.inputs])

    def _place(self, node: Node) -> None:
        kinds = {self.kind(variable) for variable in node.inputs if variable} - {Kind.CONSTANT}
        if kinds <= {Kind.STATIC} or (kinds == {Kind.ROW} and node.op.rowwise):
            self._program.nodes.append(node)
            self._kinds.update(dict.fromkeys(node.outputs, next(iter(kinds), Kind.CONSTANT)))
        else:
            self.nodes += self._hoist_parts(node.op, node) if isinstance(node.op, Linear) else [node]
            self._kinds.update(dict.fromkeys(node.outputs, Kind.LOOP))

    def _hoist_parts(self, op: Linear, node: Node) -> list[Node]:
        """Project the inputs that need no memory before the loop. Returns what remains inside."""
        weight, bias, given, *inputs = node.inputs
        if op.starts or given:  # a part already, of a step within this one; or the rest was added before
            return [node]
        xs = [x for x in inputs if x]
        starts = accumulate((x.width for x in xs), initial=0)
        groups: dict[Kind, list[tuple[Variable, int | None, int]]] = {}
        for x, spread, start in zip(xs, op.spread, starts, strict=False):
            groups.setdefault(self.kind(x) if spread is None else Kind.LOOP, []).append((x, spread, start))

        hoisted: list[Variable] = []
        for kind in (Kind.ROW, Kind.STATIC):
            if kind in groups:
                parts, spreads, places = zip(*groups[kind], strict=True)
                hoisted += self._program.apply(Linear(spreads, places), weight, bias, None, *parts)
                self._kinds[hoisted[-1]], bias = kind, None
        if Kind.LOOP not in groups:
            return [node._replace(op=Arithmetic("add"), inputs=tuple(hoisted))]
        remaining = []
        if len(hoisted) == 2:
            both = self._program.add_variable(self._program.unique_name("@hoisted"), hoisted[0].spec)
            remaining, hoisted = [Node(Arithmetic("add"), tuple(hoisted), (both,), node.layer)], [both]
        parts, spreads, places = zip(*groups[Kind.LOOP], strict=True)
        addend = hoisted[0] if hoisted else None
        return [*remaining, node._replace(op=Linear(spreads, places), inputs=(weight, bias, addend, *parts))]
