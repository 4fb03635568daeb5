"""Plans: the ops that some outputs need, pruned and rewritten once, then run many times."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeAlias, final

from lodtrain.graph.gradient import Gradient, add, dense
from lodtrain.graph.op import Backward, Context
from lodtrain.graph.program import Node, Variable
from lodtrain.lod import LoDTensor

Values: TypeAlias = dict[Variable, LoDTensor]
Gradients: TypeAlias = dict[Variable, Gradient]
# A pass gets the nodes and the variables that must survive, and returns equivalent nodes.
Pass: TypeAlias = Callable[[list[Node], Collection[Variable]], list[Node]]

PASSES: list[Pass] = []
RUN_PASSES: list[Pass] = []  # after those, for plans that run: their ops have no form to export


def prune(nodes: Sequence[Node], outputs: Iterable[Variable]) -> list[Node]:
    """The nodes that the outputs depend on."""
    needed: set[Variable | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    return kept[::-1]


def optimize(
    nodes: Sequence[Node], outputs: Collection[Variable], passes: Sequence[Pass] = PASSES
) -> list[Node]:
    kept = prune(nodes, outputs)
    for rewrite in passes:
        kept = prune(rewrite(kept, outputs), outputs)
    return kept


def sources(nodes: Sequence[Node], outputs: Iterable[Variable]) -> list[Variable]:
    """The variables that the nodes read, or that are outputs, but that no node computes."""
    computed = {variable for node in nodes for variable in node.outputs}
    used = [*(variable for node in nodes for variable in node.inputs), *outputs]
    return [variable for variable in dict.fromkeys(used) if variable and variable not in computed]


@final
class Plan:
    """Computes `outputs`, and then, from their gradients, the gradients of the `wanted` variables."""

    def __init__(
        self, nodes: Sequence[Node], outputs: Iterable[Variable], wanted: Iterable[Variable] = ()
    ) -> None:
        self.wanted = dict.fromkeys(wanted)
        self.kept = kept = dict.fromkeys([*outputs, *self.wanted])
        self.nodes = optimize(nodes, kept, PASSES + RUN_PASSES)
        self.sources = sources(self.nodes, kept)

        self.flowing = flowing = set(filter(_differentiable, self.wanted))  # those that get a gradient
        self._needs = []
        for node in self.nodes:
            self._needs.append(tuple(variable in flowing for variable in node.inputs))
            if any(self._needs[-1]):
                flowing.update(filter(_differentiable, node.outputs))

        # Dropping each value after its last use lets the backend hand its memory out again.
        last_use = {
            variable: place
            for place, node in enumerate(self.nodes)
            for variable in (*node.inputs, *node.outputs)
        }
        self._spent: list[list[Variable]] = [[] for _ in self.nodes]
        for variable, place in last_use.items():
            if variable and variable not in kept:
                self._spent[place].append(variable)

    def forward(self, context: Context, values: Values) -> list[Backward | None]:
        """Turn `values` from the sources into the outputs. Returns the trail that `backward` follows."""
        trail = []
        for (op, inputs, outputs, _), needs, spent in zip(self.nodes, self._needs, self._spent, strict=True):
            results, backward = op.forward(context, *[variable and values[variable] for variable in inputs])
            values.update(zip(outputs, results, strict=True))
            trail.append(backward if True in needs else None)
            for variable in spent:
                del values[variable]
        return trail

    def backward(self, context: Context, trail: list[Backward | None], gradients: Gradients) -> Gradients:
        """Turn the outputs' `gradients` into the wanted ones. Those that nothing reaches are left out."""
        backend = context.backend
        for (_, inputs, outputs, _), needs in zip(self.nodes[::-1], self._needs[::-1], strict=True):
            backward = trail.pop()
            if backward is None or gradients.keys().isdisjoint(outputs):
                continue
            given = [
                gradients.get(output) if output in self.wanted else gradients.pop(output, None)
                for output in outputs
            ]
            results = backward(
                needs, *[None if gradient is None else dense(backend, gradient) for gradient in given]
            )
            for variable, needed, result in zip(inputs, needs, results, strict=False):
                if needed and variable and result is not None:
                    known = gradients.get(variable)
                    gradients[variable] = result if known is None else add(backend, known, result)
        return {variable: gradients[variable] for variable in self.wanted if variable in gradients}


def _differentiable(variable: Variable) -> bool:
    return variable.dtype.startswith("float") and not variable.stop_gradient
