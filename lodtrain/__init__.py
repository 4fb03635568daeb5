"""Train recurrent networks on sequences of unequal length."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lodtrain import layers
    from lodtrain.errors import UserError
    from lodtrain.graph import Executor, Program, Scope, append_backward, gradients, program_guard
    from lodtrain.inference import load
    from lodtrain.layers import initializers
    from lodtrain.layers.parameters import ParamAttr
    from lodtrain.lod import LoDTensor
    from lodtrain.training import train
else:
    # Each name is imported on first use. So a command starts at once, and loads only what it needs.
    _MODULES = {"layers": "layers", "initializers": "layers.initializers"}
    _HOMES = {
        "Executor": "graph",
        "LoDTensor": "lod",
        "ParamAttr": "layers.parameters",
        "Program": "graph",
        "Scope": "graph",
        "UserError": "errors",
        "append_backward": "graph",
        "gradients": "graph",
        "load": "inference",
        "program_guard": "graph",
        "train": "training",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f"lodtrain.{_MODULES[name]}")
        if name in _HOMES:
            return getattr(import_module(f"lodtrain.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'lodtrain' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Executor",
    "LoDTensor",
    "ParamAttr",
    "Program",
    "Scope",
    "UserError",
    "append_backward",
    "gradients",
    "initializers",
    "layers",
    "load",
    "program_guard",
    "train",
]
