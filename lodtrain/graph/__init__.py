"""Programs, and how they are planned, differentiated and run."""

from lodtrain.graph.executor import Executor
from lodtrain.graph.gradient import Gradient, Products, SparseRows, dense
from lodtrain.graph.op import Context, Op, Reach, Result, Spec, Uploaded
from lodtrain.graph.program import (
    Node,
    Origin,
    Program,
    Variable,
    append_backward,
    current_program,
    gradients,
    program_guard,
)
from lodtrain.graph.runner import Runner
from lodtrain.graph.scope import Scope, derived, is_weight

__all__ = [
    "Context",
    "Executor",
    "Gradient",
    "Node",
    "Op",
    "Origin",
    "Products",
    "Program",
    "Reach",
    "Result",
    "Runner",
    "Scope",
    "SparseRows",
    "Spec",
    "Uploaded",
    "Variable",
    "append_backward",
    "current_program",
    "dense",
    "derived",
    "gradients",
    "is_weight",
    "program_guard",
]
