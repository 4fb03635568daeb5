"""What an op is, and what it may use while it runs."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeAlias, dataclass_transform, final

from lodtrain.backends import Backend
from lodtrain.frozen import Frozen
from lodtrain.graph.gradient import Gradient
from lodtrain.lod import Array, Levels, LoDTensor


class Spec(NamedTuple):
    """What is known of a variable before it has a value."""

    shape: tuple[int, ...]  # -1 where it depends on the batch
    dtype: str
    lod_level: int | None  # None where the feed decides


# Which rows of an input's innermost sequence an output row depends on: its own, those up to it, or any.
# A result with one row a sequence counts as standing at the sequence's end.
Reach: TypeAlias = Literal["row", "past", "whole"]

# backward(needs, *output_gradients) -> a gradient for each input; trailing Nones may be left out.
# `needs` says which are wanted. An output that nothing depends on has the gradient None.
# Gradients may be shared, so backward never writes to those it is given. It runs at most once.
Backward: TypeAlias = Callable[..., Sequence[Gradient | None]]
Result: TypeAlias = tuple[Sequence[LoDTensor], Backward | None]


@final
class Uploaded(LoDTensor):
    """A value that came from the host, which can then read it without waiting for a GPU."""

    __slots__ = ("host",)

    def __init__(self, backend: Backend, host: Array, levels: Levels = ()) -> None:
        self.rows, self.levels, self.host = backend.to_device(host), levels, host


class Context(NamedTuple):
    """The circumstances of one run."""

    backend: Backend
    training: bool = False
    seed: int = 0
    step: int = 0
    looping: bool = False  # inside a recurrent step, where each weight is used many times
    differentiating: bool = True  # False if no backward pass will follow, so nothing need be kept for one
    version: int = 0  # changes whenever a parameter does

    def on_host(self, value: LoDTensor) -> Array:
        return value.host if isinstance(value, Uploaded) else self.backend.to_host(value.rows)

    def salt(self, name: str) -> int:
        """32 bits that set a layer's random draws apart from other layers', steps' and seeds'."""
        salt: int = self.backend.tabulate(_salt, self.seed, self.step, name)
        return salt


def _salt(seed: int, step: int, name: str) -> int:
    return zlib.crc32(f"{seed} {step} {name}".encode())


@dataclass_transform(frozen_default=True)
class Op(Frozen):
    """A frozen dataclass of attributes, with two methods. An absent optional input is None.

    infer(*variables) -> [Spec] checks the inputs and describes the outputs.
    forward(context, *tensors) -> (outputs, backward); backward is a closure over just what it needs.
    """

    registry: ClassVar[list[type[Op]]] = []
    # Whether `forward` can be traced. It then only calls kernels, takes slices and does NumPy's arithmetic.
    # Row counts come from `shape`, and whatever else follows from lengths from `backend.tabulate`.
    lowers: ClassVar[bool] = False

    def obstacle(self, *inputs: Any) -> str:
        """Why the op runs in Python on these variables, or nothing if it lowers."""
        return "" if self.lowers else "it has no lowering"

    @property
    def reach(self) -> Reach:
        """Causality and streaming follow from this, so the default is the one that promises nothing."""
        return "whole"

    @property
    def reach_note(self) -> str:
        """Why the op reaches so far, for an error. It completes "this layer ..."."""
        return ""

    @property
    def attended(self) -> Collection[int]:
        """The places of inputs that the op reads as whole sequences, without following their rows."""
        return ()

    @property
    def rowwise(self) -> bool:
        """Whether the op maps each row to one row, so that a loop's steps can run it at once."""
        return self.reach == "row"

    if TYPE_CHECKING:

        def infer(self, *inputs: Any, **_: Any) -> Sequence[Spec]: ...
        def forward(self, context: Context, *inputs: Any, **_: Any) -> Result: ...

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hasattr(cls, "forward"):
            Op.registry.append(cls)
