"""How a layer's parameters are named, initialised and trained."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, TypeAlias

from lodtrain.graph import Spec, Variable, current_program
from lodtrain.graph.program import Fill, Learning
from lodtrain.layers.declare import check_options
from lodtrain.layers.initializers import Constant, Initializer, Xavier
from lodtrain.options import NonNegative, Options, TrainingOnly, option


class ParamAttr(Options):
    """Overrides for a layer's weights (`param_attr`) or biases (`bias_attr`)."""

    name: str | None = option("Layers that name the same parameter share it.", default=None)
    initializer: Initializer | None = option("Replaces the layer's own.", default=None)
    trainable: bool = option("Whether training changes it.", default=True)
    learning_rate: NonNegative = option("A factor on the optimiser's learning rate.", default=1.0)
    weight_decay: NonNegative | None = option("Replaces the optimiser's weight decay.", default=None)

    def __post_init__(self) -> None:
        check_options(self)

    def check(self) -> None:
        if self.name is not None and (not self.name or "@" in self.name):
            raise self.error("a parameter's name must not be empty, and '@' is reserved", "name")


WeightAttr: TypeAlias = TrainingOnly[ParamAttr | str | None]  # a string is short for ParamAttr(name=...)
BiasAttr: TypeAlias = TrainingOnly[Literal[False] | ParamAttr | str | None]  # False: no bias


def given_name(attr: BiasAttr) -> str | None:
    return attr.name if isinstance(attr, ParamAttr) else attr or None


def part_of(attr: WeightAttr, part: str) -> WeightAttr:
    """The attr for one of a layer's several weights: a given name P becomes P_part."""
    if name := given_name(attr):
        return replace(attr if isinstance(attr, ParamAttr) else ParamAttr(), name=f"{name}_{part}")
    return attr


def named_parameter(name: str, attr: WeightAttr, shape: tuple[int, ...], dtype: str, fill: Fill) -> Variable:
    """The parameter called `name`, whatever `attr` calls it."""
    if "@" in name:
        raise ValueError(f"parameter {name!r}: '@' in a name is reserved")
    program = current_program()
    attr = attr if isinstance(attr, ParamAttr) else ParamAttr()
    learning = Learning(
        attr.initializer or program.default_fill or fill, attr.learning_rate, attr.weight_decay
    )
    parameter = program.add_parameter(name, Spec(shape, dtype, 0), learning, attr.trainable)
    assert parameter.learning
    held = parameter.learning._asdict() | {"trainable": not parameter.stop_gradient}
    for key in ("trainable", "learning_rate", "weight_decay"):
        if getattr(attr, key) not in (getattr(ParamAttr(), key), held[key]):
            raise ValueError(
                f"parameter {name!r} is shared, and its first layer sets another {key}. Set it there"
            )
    return parameter


class Parameters:
    """Makes one layer's weight and bias: key_w and key_b in a config, Fluid's fc_0.w_0 and fc_0.b_0 else."""

    def __init__(self, kind: str, dtype: str, name: str | None = None) -> None:
        program = current_program()
        scoped = program.scope_name
        self._pattern = f"{scoped}_@" if scoped else f"{name or program.unique_name(kind)}.@_0"
        self._dtype = dtype

    def weight(self, attr: WeightAttr, shape: tuple[int, ...], fill: Fill | None = None) -> Variable:
        name = given_name(attr) or self._pattern.replace("@", "w")
        return named_parameter(name, attr, shape, self._dtype, fill or Xavier())

    def bias(self, attr: BiasAttr, size: int) -> Variable | None:
        if attr is False:
            return None
        name = given_name(attr) or self._pattern.replace("@", "b")
        return named_parameter(name, attr, (size,), self._dtype, Constant())
