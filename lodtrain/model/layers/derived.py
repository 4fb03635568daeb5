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
from lodtrain.layers.declare import DECLARED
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
        if declared.operands == 1:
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
    parameters = [
        it
        for it in list(inspect.signature(function).parameters.values())[operands:]
        if it.name not in hidden and it.name not in own
    ]
    body = {
        "__module__": base.__module__,
        "__doc__": (function.__doc__ or "").partition("\n")[0],
        "__annotations__": {it.name: _config_hint(hints[it.name]) for it in parameters},
        "derived": {it.name: Variable in (hints[it.name], *get_args(hints[it.name])) for it in parameters},
    }
    for it in parameters:
        body[it.name] = option(helps[it.name], default=REQUIRED if it.default is it.empty else it.default)
    name = function.__name__
    types.new_class(name.title().replace("_", ""), (base,), {"type": name}, lambda it: it.update(body))


def derive_declared() -> None:
    """Add every declared function that has no layer type yet."""
    for name, declared in DECLARED.items():
        if name not in LayerOptions.members:
            derive(Function, declared.function, declared.hidden, 2 if declared.operands == 2 else 1)


def _argument_help(function: Callable[..., Any] | None) -> dict[str, str]:
    section = ((function and inspect.getdoc(function)) or "").partition("Args:\n")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def _config_hint(hint: Any) -> Any:
    """What a config writes for an argument: a name for a variable, and never a function."""
    origin = get_origin(hint)
    if origin in (Union, types.UnionType):
        kept = [_config_hint(it) for it in get_args(hint) if get_origin(it) is not Callable]
        return reduce(operator.or_, kept)
    if origin is Sequence:
        return types.GenericAlias(list, _config_hint(get_args(hint)[0]))
    return str if hint is Variable else hint
