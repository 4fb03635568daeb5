"""A layer function's signature is its one declaration: arguments are checked by it, and configs follow it."""

from __future__ import annotations

import functools
import inspect
import numbers
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import NoneType
from typing import Any, Literal, NamedTuple, ParamSpec, TypeVar, get_type_hints

from lodtrain.graph import Op, Variable, current_program
from lodtrain.options import UNBOUNDED, Form, Options, declarations, forms

P = ParamSpec("P")
R = TypeVar("R")
Operands = Literal[0, 1, 2, "all"]


class Declared(NamedTuple):
    """A function that a config can name as a layer's `type`.

    The leading arguments take the layer's `input`. The others are its options, but for those `hidden`;
    one typed as a Variable takes a layer's name. The docstring's `Args:` are the options' help.
    """

    function: Callable[..., Any]
    # How `input` is passed. 0: there is none.
    # 1: `joined` by columns. 2: `aligned`, as two arguments. all: `aligned`, listed.
    operands: Operands
    outputs: tuple[str, ...]  # the names of several results; the first is also the layer's own
    hidden: tuple[str, ...]


DECLARED: dict[str, Declared] = {}
# Each is called with the name of a function that is declared later, so that configs can follow.
ON_DECLARED: list[Callable[[str], None]] = []
_calls: ContextVar[Counter[str] | None] = ContextVar("calls", default=None)


@contextmanager
def numbering_parts() -> Iterator[None]:
    """Give each layer that is called inside a name scope of its own, as in gate_fc_0_w and gate_fc_1_w.

    A config's layer names its parameters after itself, so the parts of a plug-in's would else share theirs.
    """
    token = _calls.set(Counter())
    try:
        yield
    finally:
        _calls.reset(token)


def layer(
    config: bool = True, operands: Operands = 1, outputs: tuple[str, ...] = (), hidden: tuple[str, ...] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Check a function's arguments against its annotations and, with `config`, offer it to configs."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> R:
            signature, hints = _declaration(function)
            for name, value in signature.bind(*args, **kwargs).arguments.items():
                _check(value, hints[name], f"{function.__name__}: {name}")
            if (calls := _calls.get()) is None:
                return function(*args, **kwargs)
            kind = function.__name__
            calls[kind] += 1
            part = str(kwargs.get("name") or f"{kind}_{calls[kind] - 1}")
            with current_program().part_scope(part), numbering_parts():
                return function(*args, **kwargs)

        if config:
            DECLARED[function.__name__] = Declared(checked, operands, outputs, (*hidden, "name", "dtype"))
            for notify in ON_DECLARED:
                notify(function.__name__)
        return checked

    return decorate


def apply(op: Op, *inputs: Variable | None) -> Variable:
    """Add an op to the current program, and return its first output."""
    return current_program().apply(op, *inputs)[0]


def check_options(options: Options) -> None:
    """Hold options that were made in Python, where no config has converted them, to their declared types."""
    for key, option in declarations(type(options)).items():
        _check(getattr(options, option.attribute), option.hint, f"{type(options).__name__}: {key}")


@functools.cache
def _declaration(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(function), get_type_hints(function, include_extras=True)


def _check(value: object, hint: Any, what: str) -> None:
    refusals: list[Exception] = []
    for form in forms(hint):
        try:
            return _check_form(value, form, what)
        except (TypeError, ValueError) as refusal:
            refusals.append(refusal)
    # A ValueError comes from a form that has the value's type, so it says the most.
    raise next((refusal for refusal in refusals if isinstance(refusal, ValueError)), refusals[0])


def _check_form(value: Any, form: Form, what: str) -> None:
    if form.origin is Literal:
        if not any(isinstance(value, type(choice)) for choice in form.arguments):
            raise TypeError(f"{what} cannot be of type {type(value).__name__}")
        if value not in form.arguments:
            raise ValueError(f"{what} must be one of {', '.join(map(str, form.arguments))}, got {value!r}")
    elif form.origin is Sequence:
        if not isinstance(value, list | tuple):
            raise TypeError(f"{what} must be a list, got {type(value).__name__}")
        for entry in value:
            _check(entry, form.arguments[0], f"{what}: each entry")
    elif not isinstance(value, {int: numbers.Integral, float: numbers.Real}.get(form.origin, form.origin)):
        expected = "None" if form.origin is NoneType else f"a {form.origin.__name__}"
        raise TypeError(f"{what} must be {expected}, got {type(value).__name__}")
    elif form.bounds is not UNBOUNDED and value is not None and not form.bounds.admits(value):
        raise ValueError(f"{what} must be {form.bounds}, got {value}")
