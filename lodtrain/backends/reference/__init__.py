"""The NumPy twin of every kernel: its declaration, and the definition that faster ones are tested against.

A kernel is a public method of one of this package's classes. A twin that takes `self` is made of the
backend's other kernels, so it runs at their speed on a backend that does not replace it.

A kernel writes into arrays that its caller made. Matrices may be views of some of a wider array's columns.
"""

from lodtrain.backends.reference.crf import CrfKernels
from lodtrain.backends.reference.ctc import CtcKernels
from lodtrain.backends.reference.dense import DenseKernels
from lodtrain.backends.reference.gru import GruKernels
from lodtrain.backends.reference.lstm import LstmKernels
from lodtrain.backends.reference.pooling import PoolingKernels
from lodtrain.backends.reference.rowwise import RowwiseKernels
from lodtrain.backends.reference.update import UpdateKernels


class Twins(
    CrfKernels,
    CtcKernels,
    DenseKernels,
    GruKernels,
    LstmKernels,
    PoolingKernels,
    RowwiseKernels,
    UpdateKernels,
):
    """Every kernel."""


KERNELS = [name for name in dir(Twins) if not name.startswith("_")]
