"""What differs between the tools whose weights can be imported."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator

from lodtrain.graph import Variable
from lodtrain.interop.weights.recipes import Recipe, Shape, roles
from lodtrain.lod import Array
from lodtrain.model import Network


class Tool(ABC):
    """How one tool would have saved this network."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.roles = roles(network.program)

    @abstractmethod
    def recipes(self, parameter: Variable, shape: Shape) -> list[Recipe]:
        """The ways to make a parameter that has a role, the preferred one first."""

    @abstractmethod
    def objections(self, parameter: Variable, names: Container[str]) -> Iterator[str]:
        """The options to change, so that the layer computes what the tensors of these names did."""

    def row_factors(self) -> dict[str, Array]:
        """For each weight that has to be rescaled, a factor on each of its rows."""
        return {}

    def advice_on_shape(self, parameter: Variable, shape: Shape) -> str:
        """What to change, if the tensor for this parameter has that shape in place of its own."""
        return ""

    def advice_on_unused(self, name: str) -> str:
        return "Use --rename or --ignore."

    def notes(self) -> Iterator[str]:
        """What the source does not record, and the user should compare with the script that wrote it."""
        yield from ()

    def is_optimizer_state(self, name: str) -> bool:
        return False
