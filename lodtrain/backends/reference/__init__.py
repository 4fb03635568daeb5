"""The NumPy twin of every kernel: its declaration, and the definition that faster ones are tested against.

A kernel is a public method of one of this package's classes. A twin that takes `self` is made of the
backend's other kernels, so it runs at their speed on a backend that does not replace it.

A kernel writes into arrays that its caller made. Matrices may be views of some of a wider array's columns.
"""

import inspect
from functools import cache

from lodtrain.backends.reference.attention import AttentionKernels
from lodtrain.backends.reference.crf import CrfKernels
from lodtrain.backends.reference.ctc import CtcKernels
from lodtrain.backends.reference.dilated import DilatedKernels
from lodtrain.backends.reference.gru import GruKernels
from lodtrain.backends.reference.lstm import LstmKernels
from lodtrain.backends.reference.roles import Role, declared_roles
from lodtrain.backends.reference.update import UpdateKernels
from lodtrain.backends.reference.wide_softmax import WideSoftmaxKernels


class Twins(
    AttentionKernels,
    CrfKernels,
    CtcKernels,
    DilatedKernels,
    GruKernels,
    LstmKernels,
    UpdateKernels,
    WideSoftmaxKernels,
):
    """Every kernel."""


KERNELS = [name for name in dir(Twins) if inspect.isroutine(getattr(Twins, name)) and name[0] != "_"]


@cache
def kernel_roles(kernel: str, count: int = 0) -> list[Role]:
    """Of its `count` arguments. A kernel without a twin writes its last one."""
    if twin := getattr(Twins, kernel, None):
        return list(declared_roles(twin).values())
    return [Role.READ] * (count - 1) + [Role.WRITTEN][:count]
