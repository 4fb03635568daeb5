"""Making parameters, under Fluid's names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, final

from numpy.typing import DTypeLike

from lodtrain.fluid import unique_name
from lodtrain.fluid.framework import Parameter, Variable, current_block, default_startup_program
from lodtrain.fluid.initializer import Constant, Initializer, Xavier
from lodtrain.fluid.regularizer import L2Decay


@final
@dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: L2Decay | None = None
    trainable: bool = True
    do_model_average: bool = True


Attr: TypeAlias = ParamAttr | Initializer | L2Decay | str | bool | None  # False: no parameter


def as_attr(attr: Attr) -> ParamAttr:
    if isinstance(attr, ParamAttr):
        return attr
    if isinstance(attr, Initializer):
        return ParamAttr(initializer=attr)
    if isinstance(attr, L2Decay):
        return ParamAttr(regularizer=attr)
    if attr is False or not isinstance(attr, str | bool | None):
        raise TypeError(f"expected a ParamAttr, a name, an initialiser or a regulariser, got {attr!r}")
    return ParamAttr(attr if isinstance(attr, str) else None)


def start_with(variable: Variable, initializer: Initializer) -> None:
    """Have the startup program set a variable. If two layers share it, the first one's initialiser holds."""
    startup = default_startup_program()
    block = startup.global_block()
    if variable.name not in startup.initializers:
        startup.initializers[variable.name] = initializer
        twin = block.vars[variable.name] = object.__new__(type(variable))
        vars(twin).update(vars(variable), block=block)


@final
class LayerHelper:
    """Makes one layer's parameters: fc_0.w_0, fc_0.w_1, fc_0.b_0."""

    def __init__(self, kind: str, dtype: DTypeLike, name: str | None = None) -> None:
        self.name, self._dtype = name or unique_name.generate(kind), dtype

    def weight(self, attr: Attr, shape: Sequence[int], default: Initializer | None = None) -> Parameter:
        return self._parameter("w", as_attr(attr), shape, default or Xavier())

    def bias(self, attr: Attr, shape: Sequence[int], default: Initializer | None = None) -> Any:
        return None if attr is False else self._parameter("b", as_attr(attr), shape, default or Constant())

    def _parameter(self, slot: str, attr: ParamAttr, shape: Sequence[int], default: Initializer) -> Parameter:
        block, name = current_block(), attr.name or unique_name.generate(f"{self.name}.{slot}")
        made = Parameter(block, name, shape, self._dtype, persistable=True)
        if not made.dtype.startswith("float"):
            raise TypeError(f"{self.name}: expected float32 or float64, got {made.dtype}")
        if min(made.shape, default=0) < 1:
            raise ValueError(f"{self.name}: a parameter cannot have the shape {tuple(shape)}")
        known = block.vars.setdefault(name, made)
        if not isinstance(known, Parameter) or known.spec != made.spec:
            raise ValueError(f"{self.name}: it needs {made}, and the program already has {known}")
        known.is_constant = True
        known.trainable, known.regularizer = attr.trainable, attr.regularizer
        known.optimize_attr = {"learning_rate": attr.learning_rate}
        start_with(known, attr.initializer or default)
        return known
