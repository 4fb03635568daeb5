"""Programs, as lists of calls that are made again on the engine once the feed is known.

In Fluid the fed tensor, not the declaration, decides a variable's type and LoD, and a program can be changed
after it is built. So a call is first made on stand-ins, only to check it and to describe its results.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, TypeAlias, final

import numpy as np
from numpy.typing import DTypeLike

from lodtrain import graph
from lodtrain.errors import suggest
from lodtrain.fluid import unique_name
from lodtrain.fluid.core import VarDesc
from lodtrain.fluid.refusal import refuse_others

__all__ = [
    "Block", "Parameter", "Program", "Variable", "default_main_program", "default_startup_program",
    "program_guard",
]  # fmt: skip
__getattr__ = refuse_others(__name__, __all__)

Value: TypeAlias = graph.Variable  # what stands for a Variable in the engine's program
_DTYPES = ("bool", "int32", "int64", "float32", "float64")
GRAD = "@GRAD"


def dtype_name(dtype: DTypeLike) -> str:
    if (name := np.dtype(dtype).name) not in _DTYPES:
        raise TypeError(f"lodtrain.fluid has no dtype {name}. It has: {', '.join(_DTYPES)}")
    return name


def _method(name: str) -> Callable[..., Any]:
    return lambda *arguments: Variable.methods[name](*arguments)


class Variable:
    """A named value in a Program."""

    methods: ClassVar[dict[str, Callable[..., Any]]] = {}  # `layers` fills this in, since it comes later
    type = VarDesc.VarType.LOD_TENSOR

    def __init__(
        self,
        block: Block,
        name: str,
        shape: Sequence[int | None] | None = None,
        dtype: DTypeLike = "float32",
        lod_level: int = 0,
        persistable: bool = False,
        stop_gradient: bool = False,
    ) -> None:
        self.block, self.name, self.dtype, self.lod_level = block, name, dtype_name(dtype), lod_level or 0
        self.shape = tuple(-1 if size is None or size < 0 else int(size) for size in shape or ())
        self.persistable, self.stop_gradient = bool(persistable), stop_gradient
        self.is_constant = False  # whether it follows from parameters and constants alone
        self.checks_feed = False
        self.belong_to_optimizer = False

    @property
    def spec(self) -> graph.Spec:
        return graph.Spec(self.shape, self.dtype, self.lod_level)

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, shape={self.shape}, dtype={self.dtype}, lod_level={self.lod_level})"

    __add__, __sub__, __mul__, __truediv__ = map(_method, ("add", "sub", "mul", "div"))
    __radd__, __rsub__, __rmul__, __rtruediv__ = map(_method, ("radd", "rsub", "rmul", "rdiv"))
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_method, ("lt", "le", "gt", "ge", "eq", "ne"))
    __neg__, __getitem__, astype = map(_method, ("neg", "getitem", "astype"))
    __hash__ = object.__hash__
    __array_ufunc__ = __iter__ = None  # so that NumPy's numbers leave the arithmetic to this class


@final
class Parameter(Variable):
    """A variable that optimisers change."""

    trainable: bool
    optimize_attr: dict[str, float]
    regularizer: Any
    gradient_clip_attr: Any = None
    is_sparse: bool | None = None  # whether every embedding that reads it says so


class Operator(NamedTuple):
    """`function` takes a Value for each input, and gives one for each output."""

    type: str
    function: Callable[..., Sequence[Value]]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@final
class Block:
    """A Program's variables and ops."""

    # `layers` sets it. It takes a type, and the inputs, outputs and attributes by name.
    append_by_type: ClassVar[Callable[..., None]]

    def __init__(self, program: Program) -> None:
        self.program = program
        self.vars: dict[str, Variable] = {}
        self.ops: list[Operator] = []

    def create_var(self, name: str | None = None, **description: Any) -> Variable:
        """A new variable, or the one that has this name already."""
        if description.pop("type", Variable.type) != Variable.type:
            raise NotImplementedError("create_var: lodtrain.fluid supports only the type LOD_TENSOR")
        name = name or unique_name.generate("_generated_var")
        return self.vars.setdefault(name, Variable(self, name, **description))

    def var(self, name: str) -> Variable:
        if name not in self.vars:
            raise ValueError(f"the program has no variable {name!r}. {suggest(name, self.vars)}")
        return self.vars[name]

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def all_parameters(self) -> list[Parameter]:
        return [variable for variable in self.vars.values() if isinstance(variable, Parameter)]

    def append_op(
        self,
        type: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        with program_guard(self.program):
            Block.append_by_type(type, inputs or {}, outputs or {}, attrs or {})


@final
class Program:
    """Ops to run, and what a run does after them. A startup program holds only `initializers`."""

    def __init__(self) -> None:
        self.random_seed = 0
        self.initializers: dict[str, Callable[[Variable, int], Any]] = {}
        self.is_test = False
        self.loss: str | None = None  # where the backward pass starts
        self.no_grad_set: frozenset[str] = frozenset()
        self.updates: tuple[Any, ...] = ()  # one for each call of `minimize`
        self._block = Block(self)

    def global_block(self) -> Block:
        return self._block

    current_block = global_block

    def block(self, index: int) -> Block:
        """There is one block: an RNN's step is a single op of it."""
        return [self._block][index]

    def list_vars(self) -> Iterator[Variable]:
        return iter(list(self._block.vars.values()))

    def all_parameters(self) -> list[Parameter]:
        return self._block.all_parameters()

    def clone(self, for_test: bool = False) -> Program:
        """A copy that later layers do not join. For a test it has no dropout, backward pass or optimiser."""
        twin = copy.copy(self)
        twin.initializers, twin._block = dict(self.initializers), Block(twin)
        twin._block.ops = list(self._block.ops)
        for name, variable in self._block.vars.items():
            if not (for_test and self.loss and (variable.belong_to_optimizer or name.endswith(GRAD))):
                twin._block.vars[name] = copy.copy(variable)
                twin._block.vars[name].block = twin._block
        if for_test:
            twin.is_test, twin.loss, twin.updates = True, None, ()
        return twin


_defaults = [(Program(), Program())]


def default_main_program() -> Program:
    return _defaults[-1][0]


def default_startup_program() -> Program:
    return _defaults[-1][1]


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Add the layers called inside to `main_program`, and their initialisers to `startup_program`."""
    programs = main_program, startup_program or default_startup_program()
    if not all(isinstance(program, Program) for program in programs):
        raise TypeError("program_guard takes a fluid.Program, or two")
    _defaults.append(programs)
    try:
        yield
    finally:
        _defaults.pop()


def current_block() -> Block:
    return default_main_program().global_block()


def name_of(variable: Variable | str) -> str:
    if not isinstance(variable, Variable | str):
        raise TypeError(f"expected a Variable or its name, got {type(variable).__name__}")
    return variable if isinstance(variable, str) else variable.name
