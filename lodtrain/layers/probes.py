"""Naming the values inside layers, in a Program that is built to be looked into. Any other has no probes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from lodtrain.backends import Activation
from lodtrain.graph import Node, Variable, current_program
from lodtrain.graph.program import Probe
from lodtrain.ops.elementwise import Activate
from lodtrain.ops.shape import Concat, Split


def is_probing() -> bool:
    return current_program().probes is not None


def _prefix() -> str:
    return ".".join((*current_program().layer.path, ""))


def _sigmoids(nodes: Sequence[Node]) -> list[Variable]:
    activations = ((node.op, node.outputs[0]) for node in nodes if isinstance(node.op, Activate))
    return [output for op, output in activations if op.activation is Activation.sigmoid]


def probe(name: str, variable: Variable, is_gate: bool = False) -> None:
    """Name a value of the layer being built; "" is its result. A sigmoid's output is always a gate."""
    program = current_program()
    if program.probes is None or variable.is_constant or not variable.dtype.startswith("float"):
        return
    is_gate |= variable in _sigmoids(program.nodes)
    program.probes.append(Probe((_prefix() + name).removesuffix("."), variable, is_gate))


def probe_cell(
    names: Sequence[str], values: Sequence[Variable], gate: str = "sigmoid", suffix: str = ""
) -> None:
    """Name a cell's inner values. Its gates can saturate only if their activation, `gate`, is the sigmoid."""
    for name, variable in zip(names, values, strict=False):
        probe(name + suffix, variable, name.endswith("_gate") and gate == "sigmoid")


@contextmanager
def probing_sigmoids() -> Iterator[None]:
    """Number the sigmoids that are computed inside and have no name, as a plug-in's have none."""
    program = current_program()
    start = len(program.nodes)
    yield
    named = {own.variable for own in program.probes or ()}
    for number, gate in enumerate(own for own in _sigmoids(program.nodes[start:]) if own not in named):
        probe(f"sigmoid_{number}", gate)


@contextmanager
def inner_probes() -> Iterator[list[Probe]]:
    """Take out the probes that this layer makes inside, but not those of an outer one built meanwhile."""
    program, taken = current_program(), list[Probe]()
    start, prefix = len(program.probes or ()), _prefix()
    yield taken
    if program.probes:
        taken += [own for own in program.probes[start:] if own.name.startswith(prefix)]
        program.probes[start:] = [own for own in program.probes[start:] if own not in taken]


@contextmanager
def probing_side(side: str) -> Iterator[None]:
    """For a side of a branch, whose name joins those of its probes, as in route.then.pool."""
    with inner_probes() as inner:
        yield
    program, prefix = current_program(), _prefix()
    if program.probes is not None:
        program.probes += [
            own._replace(name=f"{prefix}{side}.{own.name.removeprefix(prefix)}", is_partial=True)
            for own in inner
        ]


def with_probes(output: Variable, inner: Sequence[Probe]) -> tuple[Variable, Callable[[Variable], Variable]]:
    """A step's output with its probed rows beside it, and a function that parts them again after the loop."""
    rows = [own for own in inner if not (own.is_partial or own.variable.lod_level)]
    if not rows:
        return output, lambda out: out
    program, parts = current_program(), list(dict.fromkeys([output, *(own.variable for own in rows)]))

    def parted(out: Variable) -> Variable:
        assert program.probes is not None
        whole = program.apply(Split(tuple(part.width for part in parts)), out)
        program.probes += [own._replace(variable=whole[parts.index(own.variable)]) for own in rows]
        return whole[0]

    return program.apply(Concat(), *parts)[0], parted
