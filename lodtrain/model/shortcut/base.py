"""What a kind of features is."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from lodtrain.backends import Backend
from lodtrain.data import Batch, Dataset, Field
from lodtrain.graph import Variable
from lodtrain.graph.plan import Gradients
from lodtrain.layers.initializers import Constant
from lodtrain.layers.parameters import ParamAttr, named_parameter
from lodtrain.lod import Array
from lodtrain.model.build.assembly import Assembly
from lodtrain.options import Options, Size, option


class ShortcutOptions(Options):
    """A linear model beside the network. It is fitted first, and valid decides how much each counts."""

    input: str = option("The field whose features it reads.")
    size: Size | None = option(
        "How many features. Default for text: 524,288 hash buckets, or fewer with over 8 classes. "
        "For a series it is rounded up to a multiple of 64. Default: 20,480, or fewer with over 204 classes.",
        default=None,
    )


class Fit(NamedTuple):
    """What fitting a shortcut works with. All of it is on the CPU."""

    train: Dataset
    parameters: dict[Variable, Array]  # to change in place; frozen ones are absent
    gradients: Callable[[Batch], Gradients]  # of the head's own loss sum, on the shortcut's scores alone
    backend: Backend
    seed: int
    values: dict[Variable, Array]  # to read; of the frozen parameters too
    quantiles: Sequence[float | None]  # of each channel's columns, if the scores are numbers; None for a mean
    score_gradient: Callable[[Array, Array], Array]  # of the same loss, at the target's rows and any scores


class Features(ABC):
    """A subclass builds `scores` in `__init__`, from the field or from inputs that it derives from that."""

    kinds: ClassVar[list[type[Features]]] = []
    reads: ClassVar[str]  # completes "a shortcut reads ..."
    # Features that can fit train perfectly leave no error to learn from. The network then learns the
    # target itself, and else what the shortcut gets wrong.
    memorises: ClassVar[bool]
    # If so, the network counts only as far as valid shows that it helps, and without valid not at all.
    leads: ClassVar[bool] = False
    is_costly: ClassVar[bool] = False  # if so, valid's scores, one row an example, are computed only once

    scores: Variable

    def __init_subclass__(cls) -> None:
        Features.kinds.append(cls)

    def __init__(
        self, options: ShortcutOptions, assembly: Assembly, name: str, target: Field, width: int
    ) -> None:
        """`name` starts the names of the parameters, and `width` is that of the head's scores."""
        self.field = assembly.fields[options.input]
        self.where = options.where()
        self.parameters: list[Variable] = []  # the last axis of each runs along the scores
        self.settings: list[Variable] = []  # those that define the features, of any shape
        self._name = name

    @staticmethod
    @abstractmethod
    def suits(source: Field, target: Field) -> bool: ...

    @abstractmethod
    def fit(self, fit: Fit) -> None:
        """The parameters start at zero, or as `init_from` left them."""

    def parameter(self, suffix: str, *shape: int) -> Variable:
        self.parameters.append(constant_parameter(f"{self._name}_{suffix}", shape))
        return self.parameters[-1]

    def setting(self, suffix: str, *shape: int) -> Variable:
        self.settings.append(constant_parameter(f"{self._name}_{suffix}", shape))
        return self.settings[-1]


def constant_parameter(name: str, shape: tuple[int, ...], value: float = 0.0) -> Variable:
    """One that `train.initializer` leaves alone."""
    start = Constant(value=value)
    return named_parameter(name, ParamAttr(initializer=start), shape, "float32", start)
