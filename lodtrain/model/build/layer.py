"""What every entry under `model:` is."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, TypeAlias, final

from lodtrain.graph import Variable
from lodtrain.options import Choice, option

if TYPE_CHECKING:
    from lodtrain.model.build.block import LayerContext

# A layer's results by name, as in encoder.last. The layer's own is under "".
Outputs: TypeAlias = dict[str, Variable]


class LayerOptions(Choice):
    """A layer. A subclass joins the config's grammar by naming its type, and implements `build`."""

    is_head: ClassVar[bool] = False

    input: str | list[str] | None = option(
        "A field, a layer, layer.output, or a list of these. Default: the layer above.", default=None
    )

    @property
    def input_names(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input or []

    def check(self) -> None:
        if self.input == []:
            raise self.error("the list is empty. Name an input, or leave this out", "input")

    def build(self, context: LayerContext) -> Outputs:
        """Add the layer to the current Program. A TypeError or ValueError is reported as the user's."""
        raise NotImplementedError


@final
class Like(LayerOptions, type="like"):
    """Another layer again, with its parameters, on this input."""

    keyed = True

    like: str = option("The layer to apply again.")
