"""Programs: variables, and the ops that lead from some to others."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import ClassVar, NamedTuple, TypeAlias, final

import numpy as np

from lodtrain.errors import Where
from lodtrain.graph.op import Op, Spec
from lodtrain.lod import Array

Fill: TypeAlias = Callable[["np.random.Generator", tuple[int, ...]], Array]


class Learning(NamedTuple):
    """What makes a variable a parameter: how it starts, and how it learns."""

    fill: Fill
    learning_rate: float = 1.0  # a factor on the optimiser's
    weight_decay: float | None = None  # in place of the optimiser's


@final
class Variable:
    """A named value in a Program: fed, held in a Scope (a parameter), or computed.

    + - * and / with another variable or a number add that layer to the current Program.
    """

    # Takes "add", "sub", "mul" or "div", and the operands. `layers` sets it, since ops come after the graph.
    combine: ClassVar[Callable[[str, Variable | float, Variable | float], Variable]]

    def __init__(self, program: Program, name: str, spec: Spec, stop_gradient: bool = False) -> None:
        self.program = program
        self.name = name
        self.shape, self.dtype, self.lod_level = spec
        self.stop_gradient = stop_gradient
        self.learning: Learning | None = None
        self.is_constant = False  # whether it follows from parameters and constants alone

    @property
    def is_parameter(self) -> bool:
        return self.learning is not None

    @property
    def is_vector(self) -> bool:
        """Whether it is one row for all examples."""
        return self.is_constant and len(self.shape) == 1

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype, self.lod_level)

    @property
    def width(self) -> int:
        return self.shape[-1]

    def __add__(self, other: Variable | float) -> Variable:
        return Variable.combine("add", self, other)

    def __radd__(self, other: float) -> Variable:
        return Variable.combine("add", other, self)

    def __sub__(self, other: Variable | float) -> Variable:
        return Variable.combine("sub", self, other)

    def __rsub__(self, other: float) -> Variable:
        return Variable.combine("sub", other, self)

    def __mul__(self, other: Variable | float) -> Variable:
        return Variable.combine("mul", self, other)

    def __rmul__(self, other: float) -> Variable:
        return Variable.combine("mul", other, self)

    def __truediv__(self, other: Variable | float) -> Variable:
        return Variable.combine("div", self, other)

    def __rtruediv__(self, other: float) -> Variable:
        return Variable.combine("div", other, self)

    def __neg__(self) -> Variable:
        return self * -1

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, shape={self.shape}, dtype={self.dtype}, lod_level={self.lod_level})"


class Origin(NamedTuple):
    """A config's layer: the names from the outermost layer down to it, and where it is written."""

    path: tuple[str, ...] = ()
    where: Where = Where()


class Node(NamedTuple):
    """One use of an op."""

    op: Op
    inputs: tuple[Variable | None, ...]
    outputs: tuple[Variable, ...]
    layer: Origin  # the one that made it


class Probe(NamedTuple):
    """A value that a user can look at, by a name such as encoder.forget_gate."""

    name: str
    variable: Variable
    is_gate: bool  # between 0 and 1, so that it can saturate
    is_partial: bool = False  # only the examples that take a branch have it


@final
class Program:
    """A computation, built by calling the functions of `layers` inside `program_guard`.

    `seed` decides the initial parameters and the dropout masks.
    """

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed
        self.nodes: list[Node] = []
        self.variables: dict[str, Variable] = {}
        # Where backward starts: each target, and the variable that holds its gradient (None for ones).
        self.targets: list[tuple[Variable, Variable | None]] = []
        self.default_fill: Fill | None = None  # replaces every layer's own initialiser
        # An int64 for each example, which keys its dropout masks. Without it, the place in the batch does.
        self.example_keys: Variable | None = None
        # In a step each row has its own key. This leads from those to keys that a sequence's rows share.
        self.sequence_keys: dict[Variable | None, Variable] = {}
        self.probes: list[Probe] | None = None  # with a list, layers also give out what is inside them
        self.scope_name = ""
        self.layer = Origin()  # the one being built
        self._name_counts: Counter[str] = Counter()

    def parameters(self) -> list[Variable]:
        """The parameters, in the order of their creation."""
        return [variable for variable in self.variables.values() if variable.is_parameter]

    def unique_name(self, prefix: str) -> str:
        """prefix_0, then prefix_1, and so on."""
        self._name_counts[prefix] += 1
        return f"{prefix}_{self._name_counts[prefix] - 1}"

    @contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        """Name the parameters made inside after `name`, as in name_w. Scopes nest: outer_name_w."""
        outer = self.scope_name
        self.scope_name = f"{outer}_{name}" if outer else name
        try:
            yield
        finally:
            self.scope_name = outer

    def part_scope(self, part: str) -> AbstractContextManager[None]:
        """For a layer of several parts: key_part_w inside a name scope, and Fluid's numbering outside."""
        return self.name_scope(part) if self.scope_name else nullcontext()

    def add_variable(self, name: str, spec: Spec, stop_gradient: bool = False) -> Variable:
        if name in self.variables:
            raise ValueError(f"the program already has a variable named {name!r}")
        self.variables[name] = Variable(self, name, spec, stop_gradient)
        return self.variables[name]

    def rename(self, variable: Variable, name: str) -> None:
        if not name or "@" in name or name in self.variables:
            raise ValueError(f"the name {name!r} is empty or taken, or holds the reserved '@'")
        self.variables[name] = self.variables.pop(variable.name)
        variable.name = name

    def add_parameter(self, name: str, spec: Spec, learning: Learning, trainable: bool) -> Variable:
        """A new parameter, or the one that already has this name."""
        known = self.variables.get(name)
        if known is None or known.learning is None:
            known = self.add_variable(name, spec, stop_gradient=not trainable)
            known.learning, known.is_constant = learning, True
        elif known.spec != spec:
            raise ValueError(
                f"parameter {name!r} is {known.dtype} {known.shape} in one layer and "
                f"{spec.dtype} {spec.shape} in another. Give them different names, or the same sizes"
            )
        return known

    def apply(self, op: Op, *inputs: Variable | None) -> tuple[Variable, ...]:
        """Add a use of an op, and return its outputs."""
        for variable in inputs:
            if variable is not None and variable.program is not self:
                raise ValueError(f"{variable.name!r} belongs to another Program")
        kind = type(op).__name__.lower()
        outputs = tuple(self.add_variable(self.unique_name(f"@{kind}"), spec) for spec in op.infer(*inputs))
        for output in outputs:
            output.is_constant = all(variable.is_constant for variable in inputs if variable)
        self.nodes.append(Node(op, inputs, outputs, self.layer))
        return outputs


def with_inputs(program: Program, fed: Collection[Variable]) -> Program:
    """A view of the program, in which some results are inputs."""
    view = copy.copy(program)
    view.nodes = [node for node in program.nodes if not any(output in fed for output in node.outputs)]
    return view


_current: ContextVar[Program] = ContextVar("program")


@contextmanager
def program_guard(program: Program) -> Iterator[Program]:
    """Add the layers called inside to `program`."""
    token = _current.set(program)
    try:
        yield program
    finally:
        _current.reset(token)


def current_program() -> Program:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("layers must be called inside `with lodtrain.program_guard(program):`") from None


def append_backward(loss: Variable) -> None:
    """Make the gradient of `loss` (summed, if it has several entries) available as `name@GRAD`."""
    gradients(loss, [])


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
) -> list[str]:
    """Start backward from given gradients of `targets` (ones by default). Returns the names to fetch."""
    ends, sources = _listed(targets), _listed(inputs)
    starts = [None] * len(ends) if target_gradients is None else _listed(target_gradients)
    for variable in (*ends, *sources, *(start for start in starts if start is not None)):
        if not isinstance(variable, Variable):
            raise TypeError(f"gradients: expected a variable, got {type(variable).__name__}")
        if ends and variable.program is not ends[0].program:
            raise ValueError(f"gradients: {variable.name!r} belongs to another Program")
    if not ends or len(starts) != len(ends):
        raise ValueError(f"gradients: got {len(ends)} targets and {len(starts)} target_gradients")
    if ends[0].program.targets:
        raise ValueError("this program already has a backward pass. Give all targets in one call")
    for end, start in zip(ends, starts, strict=True):
        if not end.dtype.startswith("float") or (start and start.dtype != end.dtype):
            raise TypeError(f"gradients: {end.name!r} and its gradient must be floats of one dtype")
    ends[0].program.targets = list(zip(ends, starts, strict=True))
    return [f"{variable.name}@GRAD" for variable in sources]


def _listed(value: object) -> list[Variable]:
    return list(value) if isinstance(value, list | tuple) else [value]  # type: ignore[list-item]
