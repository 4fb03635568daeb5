"""A layer that is written as arithmetic on other layers. The text is parsed, and never run as Python."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, final

from lodtrain.errors import suggest
from lodtrain.graph import Variable
from lodtrain.layers.arithmetic import combined
from lodtrain.layers.declare import DECLARED
from lodtrain.layers.probes import probe
from lodtrain.model.build.block import LayerContext, LayerOptions, Outputs
from lodtrain.options import option

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}
_LARGEST = 3.4e38
_EXTREMES = ("max", "min")
_GRAMMAR = "A formula holds layers' names, numbers, + - * /, brackets, and functions such as tanh(x)"


@final
class Formula(LayerOptions, type="formula"):
    """Arithmetic on other layers, entry by entry. The text alone will do: `kept: f * c + i * z`."""

    keyed = True

    formula: str = option(
        "Layers' names, numbers, + - * /, max, min, and layers without options, as tanh(x)."
    )

    @classmethod
    def is_short_form(cls, text: str) -> bool:
        return any(sign in text for sign in "+-*/(")

    @cached_property
    def _tree(self) -> ast.expr:
        try:
            return ast.parse(f"({self.formula})", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error(f"cannot read {self.formula!r}. {_GRAMMAR}", "formula") from None

    @property
    def input_names(self) -> list[str]:
        return list(dict.fromkeys(self._names(self._tree)))

    def check(self) -> None:
        if self.input is not None:
            raise self.error("a formula names its own inputs. Remove this", "input")
        try:
            names = self.input_names
        except RecursionError:
            raise self.error("this is too long. Make its parts layers of their own", "formula") from None
        if not names:
            raise self.error("this names no layer. For a number, write {type: constant, value: 1}", "formula")

    def build(self, context: LayerContext) -> Outputs:
        inputs = context.inputs()
        if len(inputs) != len(self.input_names):
            raise ValueError(f"the formula has the inputs {', '.join(self.input_names)}. Name one for each")
        learned = context.assembly.parameter_count()
        result = self._value(self._tree, dict(zip(self.input_names, inputs, strict=True)))
        if context.assembly.parameter_count() > learned:
            raise ValueError("a function here has parameters. Give it a layer of its own, and name that here")
        assert isinstance(result, Variable)
        return {"": result}

    def _names(self, node: ast.expr) -> Iterator[str]:
        """The layers that a part of the formula reads. Whatever is not of the grammar is refused here."""
        match node:
            case ast.Name() | ast.Attribute(ast.Name()):
                yield ast.unparse(node)
            case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
                if number > _LARGEST:
                    raise self.error("a number here is too large for float32", "formula")
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                yield from self._names(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                yield from self._names(left)
                yield from self._names(right)
            case ast.Call(ast.Name(function), arguments, []):
                names = [name for argument in arguments for name in self._names(argument)]
                self._check_call(function, len(arguments), bool(names))
                yield from names
            case _:
                raise self.error(f"cannot read {ast.unparse(node)!r}. {_GRAMMAR}", "formula")

    def _check_call(self, function: str, count: int, reads_a_layer: bool) -> None:
        known = dict.fromkeys(_EXTREMES, 2) | {name: 1 for name in DECLARED if _is_plain(name)}
        if function not in known:
            hint = suggest(function, known)
            if function in LayerOptions.members:
                hint = f"Give it a layer of its own, as in {{type: {function}, ...}}, and name that here"
            raise self.error(f"a formula has no function {function!r}. {hint}", "formula")
        if count != known[function]:
            raise self.error(f"{function} takes {known[function]} in its brackets, not {count}", "formula")
        if not reads_a_layer:
            raise self.error(f"{function} takes a layer, not only numbers. Write its value", "formula")

    def _value(self, node: ast.expr, inputs: dict[str, Variable]) -> Any:
        """`inputs` gains each call by its text, so that one that is written twice is computed once."""
        match node:
            case ast.Constant(int(number) | float(number)):
                return float(number)
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](self._value(operand, inputs))
            case ast.BinOp(left, sign, right):
                try:
                    return _OPERATORS[type(sign)](self._value(left, inputs), self._value(right, inputs))
                except ZeroDivisionError:
                    raise ValueError(f"{ast.unparse(node)} divides by zero") from None
            case ast.Call(ast.Name(function), arguments) if (text := ast.unparse(node)) not in inputs:
                values = [self._value(argument, inputs) for argument in arguments]
                if function in _EXTREMES:
                    return combined(function, *values)
                inputs[text] = DECLARED[function].function(*values)
                if function == "sigmoid" and node is not self._tree:  # a gate that has no name but its text
                    probe(text, inputs[text])
        return inputs[ast.unparse(node)]


def _is_plain(name: str) -> bool:
    """Whether a layer has one input and one result, learns nothing, and needs no option."""
    declared = DECLARED[name]
    _, *options = inspect.signature(declared.function).parameters.values() or [None]
    return (declared.operands, declared.outputs) == (1, ()) and all(
        own and own.default is not own.empty and not own.name.endswith("_attr") for own in options
    )
