"""Layer types whose options are read from a function in `layers`: its signature and its `Args:`."""

from __future__ import annotations

import inspect
import operator
import re
import types
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

from lodtrain.graph import Variable
from lodtrain.layers.arithmetic import aligned
from lodtrain.layers.declare import DECLARED, ON_DECLARED
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.options import REQUIRED, declarations, option

ATTR_HELP = {
    "param_attr": "The weights' name, initializer, trainable, learning_rate and weight_decay.",
    "bias_attr": "The same for the biases, or false for none.",
}


class Derived(LayerOptions):
    """The base of the classes that `derive` makes."""

    # Each option that came from the signature, and whether it names a layer.
    derived: ClassVar[dict[str, bool]]

    def arguments(self, context: LayerContext) -> dict[str, Any]:
        """The function's keyword arguments."""
        values = {name: getattr(self, name) for name in self.derived}
        return {
            name: context.resolve(value, self.where(name))
            if self.derived[name] and value is not None
            else value
            for name, value in values.items()
        }


class Function(Derived):
    """A layer that is one call of a declared function."""

    def build(self, context: LayerContext) -> Outputs:
        declared = DECLARED[self.type_name]
        operands: list[Any]
        if declared.operands == 0:
            operands = []
        elif declared.operands == 1:
            operands = [context.input()]
        elif declared.operands == "all":
            operands = [aligned(context.inputs())]
        elif len(operands := aligned(context.inputs())) != 2:
            raise self.error(f"{self.type_name} takes two inputs, as in input: [a, b]", "input")
        result = declared.function(*operands, **self.arguments(context))
        if not declared.outputs:
            return {"": result}
        return {"": result[0], **dict(zip(declared.outputs, result, strict=True))}


def derive(
    base: type[Derived],
    function: Callable[..., Any],
    hidden: Collection[str],
    operands: int = 1,
    borrowed_help: Callable[..., Any] | None = None,
) -> None:
    """Add the layer type of this function's name. Options that `base` declares itself stay as they are."""
    helps = ATTR_HELP | _argument_help(borrowed_help) | _argument_help(function)
    hints, own = get_type_hints(function, include_extras=True), declarations(base)
    arguments = list(inspect.signature(function).parameters.items())[operands:]
    defaults = {key: argument.default for key, argument in arguments if key not in hidden and key not in own}
    body = {
        "__module__": base.__module__,
        "__doc__": (function.__doc__ or "").partition("\n")[0],
        "__annotations__": {key: _config_hint(hints[key]) for key in defaults},
        "is_source": not operands,
        "derived": {key: Variable in (hints[key], *get_args(hints[key])) for key in defaults},
    }
    for key, default in defaults.items():
        body[key] = option(
            helps.get(key, ""), default=REQUIRED if default is inspect.Parameter.empty else default
        )
    name = function.__name__
    types.new_class(name.title().replace("_", ""), (base,), {"type": name}, lambda space: space.update(body))


def follow_declared() -> None:
    """Give a layer type to each declared function that has none, and to each that is declared from now on."""
    for name in DECLARED:
        if name not in LayerOptions.members:
            derive_declared(name)
    ON_DECLARED.append(derive_declared)


def derive_declared(name: str, base: type[Function] = Function) -> None:
    declared = DECLARED[name]
    derive(base, declared.function, declared.hidden, 1 if declared.operands == "all" else declared.operands)


def _argument_help(function: Callable[..., Any] | None) -> dict[str, str]:
    section = ((function and inspect.getdoc(function)) or "").partition("Args:\n")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _config_hint(hint: Any) -> Any:
    """What a config writes for an argument: a name for a variable, and never a function."""
    origin = get_origin(hint)
    if origin in (Union, types.UnionType):
        kept = [_config_hint(member) for member in get_args(hint) if get_origin(member) is not Callable]
        return reduce(operator.or_, kept)
    if origin is Sequence:
        return types.GenericAlias(list, _config_hint(get_args(hint)[0]))
    return str if hint is Variable else hint
