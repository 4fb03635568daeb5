"""PaddlePaddle Fluid 1.8's static graph, for recurrent and LoD programs. docs/fluid.md lists what is here."""

from lodtrain.fluid import (
    backward,
    clip,
    contrib,
    core,
    executor,
    framework,
    initializer,
    io,
    layers,
    optimizer,
    regularizer,
    unique_name,
)
from lodtrain.fluid.core import CPUPlace, CUDAPlace, LoDTensor, Scope, Tensor
from lodtrain.fluid.data_feeder import DataFeeder, create_lod_tensor, create_random_int_lodtensor
from lodtrain.fluid.executor import Executor, global_scope, scope_guard
from lodtrain.fluid.framework import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)
from lodtrain.fluid.input import data, embedding
from lodtrain.fluid.io import load, load_program_state, save, set_program_state
from lodtrain.fluid.param_attr import ParamAttr
from lodtrain.fluid.refusal import refuse_others

__all__ = [
    "CPUPlace", "CUDAPlace", "DataFeeder", "Executor", "LoDTensor", "ParamAttr", "Program", "Scope", "Tensor",
    "Variable", "backward", "clip", "contrib", "core", "create_lod_tensor", "create_random_int_lodtensor",
    "data", "default_main_program", "default_startup_program", "embedding", "executor", "framework",
    "global_scope", "initializer", "io", "layers", "load", "load_program_state", "optimizer", "program_guard",
    "regularizer", "save", "scope_guard", "set_program_state", "unique_name",
]  # fmt: skip
__getattr__ = refuse_others(__name__, __all__)
